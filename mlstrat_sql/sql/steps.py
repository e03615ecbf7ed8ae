"""Takes the WITH clause of a macro's Spark SQL apart, so that its steps can run one by one."""

import re
from collections.abc import Mapping
from typing import NamedTuple

MATERIALIZED = "/* materialized */"
_HEAD = re.compile(rf"\s*(?:with\b|,)\s*(\w+) as ({re.escape(MATERIALIZED)} )?\(")
# Text and quoted names are matched whole, so that brackets inside them do not count.
_TOKEN = re.compile(r"""[()]|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`""", re.DOTALL)


class Step(NamedTuple):
    name: str
    is_materialized: bool
    body: str


def split_steps(sql: str) -> tuple[list[Step], str]:
    """The named steps, and the query after them. SQL that no macro wrote is left whole."""
    steps, position = [], 0
    while MATERIALIZED in sql and (head := _HEAD.match(sql, position)):
        depth = 1
        for token in _TOKEN.finditer(sql, head.end()):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if depth == 0:
                break
        steps.append(Step(head[1], bool(head[2]), sql[head.end() : token.start()]))
        position = token.end()
    return steps, sql[position:]


def with_steps(definitions: Mapping[str, str], query: str) -> str:
    """The query, after those of the steps that it may need."""
    words = set(re.findall(r"\w+", query))
    needed: list[str] = []
    for name, body in reversed(list(definitions.items())):
        if name in words:
            words.update(re.findall(r"\w+", body))
            needed.insert(0, f"{name} as ({body})")
    return f"with {', '.join(needed)} {query}" if needed else query
