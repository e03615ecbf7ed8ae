"""Local variables for a DuckDB expression, which has none: each is a lambda's parameter."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mlstrat_sql.sql.symbols import Sql, Text, code

_NAME = re.compile(r"\bv\d+_\b")


class Scope:
    """The values named in one loop body, or at the top, in the order of their definition."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def around(self, value: Any) -> Sql:
        """An expression for `value` that defines the names it needs."""
        body = code(value)
        uses = Counter(_NAME.findall(body))
        shared: dict[str, str] = {}
        inlined: dict[str, str] = {}
        for name, expression in reversed(self.values.items()):
            if uses[name]:
                uses.update(_NAME.findall(expression))
                (shared if uses[name] > 1 else inlined)[name] = expression

        # DuckDB binds nested lambdas slowly, so values that do not need each other share one.
        depths: dict[str, int] = {}
        layers: list[list[str]] = []
        references: dict[str, str] = {}

        def written(expression: str) -> str:
            return _NAME.sub(lambda match: references.get(match[0], match[0]), expression)

        for name, expression in self.values.items():
            depth = max((depths.get(used, 0) for used in _NAME.findall(expression)), default=0)
            if name in inlined:
                depths[name], references[name] = depth, written(expression)
            elif name in shared:
                if depth == len(layers):
                    layers.append([])
                layers[depth].append(name)
                shared[name] = written(expression)
                depths[name], references[name] = depth + 1, f"{layers[depth][0]}s['{name}s']"

        body = written(body)
        for layer in reversed(layers):
            fields = ", ".join(f"{name}s: {shared[name]}" for name in layer)
            body = f"list_transform([{{{fields}}}], lambda {layer[0]}s: {body})[1]"
        return Sql(body)


class Scopes:
    def __init__(self) -> None:
        self._open: list[Scope] = []
        self._numbers = itertools.count()

    @contextmanager
    def opened(self) -> Iterator[Scope]:
        self._open.append(Scope())
        yield self._open[-1]
        self._open.pop()

    def new_name(self) -> Sql:
        return Sql(f"v{next(self._numbers)}_")

    def bind(self, value: Any) -> Any:
        """The value under a name, so that using it twice does not write it out twice."""
        if isinstance(value, dict):
            return {key: self.bind(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.bind(item) for item in value]
        if not isinstance(value, Sql | Text) or _NAME.fullmatch(code(value)):
            return value
        name = self.new_name()
        self._open[-1].values[name.code] = code(value)
        return name
