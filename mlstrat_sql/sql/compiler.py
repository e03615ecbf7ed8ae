"""Compiles a Jinja macro to one DuckDB expression that writes the same SQL.

The macro is run with its arguments unknown. What does not depend on them is computed now; an
`if` on them becomes CASE, a `for` becomes list_transform, and a `set` becomes a lambda's
parameter. docs/architecture.md lists the subset of Jinja that this allows.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from jinja2 import nodes

from mlstrat_sql.sql import symbols
from mlstrat_sql.sql.package import ENVIRONMENT, dispatch, macro_sources
from mlstrat_sql.sql.scopes import Scopes
from mlstrat_sql.sql.symbols import Sql, call, choose, concatenate, extend, is_known

# Two variables that no template can name: the text written so far, and the errors raised so far.
OUTPUT, ERRORS = "<output>", "<errors>"

Variables = dict[str, Any]


@cache
def definition(macro: str) -> nodes.Macro:
    return next(ENVIRONMENT.parse(macro_sources()[macro]).find_all(nodes.Macro))


def compile_macro(macro: str, arguments: list[Sql]) -> str:
    """An expression for the macro's text, which raises the first error that the macro would."""
    compiler = _Compiler()
    variables: Variables = {ERRORS: ""}
    with compiler.scopes.opened() as scope:
        text = compiler.invoke(macro, arguments, variables)
    return scope.around(call("CASE WHEN {} = '' THEN {} END", variables[ERRORS], text)).code


@dataclass
class _Compiler:
    scopes: Scopes = field(default_factory=Scopes)

    def invoke(self, macro: str, arguments: list[Any], caller: Variables) -> Any:
        node = definition(macro)
        variables = {OUTPUT: "", ERRORS: caller[ERRORS]}
        for parameter, value in zip(node.args, arguments, strict=True):
            variables[parameter.name] = self.scopes.bind(value)
        self.run(node.body, variables)
        caller[ERRORS] = variables[ERRORS]
        return variables.get("return", variables[OUTPUT])

    def run(self, body: list[nodes.Node], variables: Variables) -> None:
        for node in body:
            match node:
                case nodes.Output():
                    pieces = [self.value(piece, variables) for piece in node.nodes]
                    variables[OUTPUT] = concatenate([variables[OUTPUT], *pieces])
                case nodes.Assign(target=nodes.Name(name=name)):
                    variables[name] = self.scopes.bind(self.value(node.node, variables))
                case nodes.AssignBlock(target=nodes.Name(name=name)):
                    written, variables[OUTPUT] = variables[OUTPUT], ""
                    self.run(node.body, variables)
                    variables[name], variables[OUTPUT] = variables[OUTPUT], written
                case nodes.ExprStmt():
                    self.value(node.node, variables)
                case nodes.If():
                    otherwise: list[nodes.Node] = node.else_
                    for later in reversed(node.elif_):
                        otherwise = [nodes.If(later.test, later.body, [], otherwise)]
                    self.branch(node.test, node.body, otherwise, variables)
                case nodes.For(test=None, else_=[]):
                    self.loop(node, variables)
                case _:
                    raise _unsupported(node)

    def branch(
        self,
        test: nodes.Node,
        then: list[nodes.Node],
        otherwise: list[nodes.Node],
        outer: Variables,
    ) -> None:
        condition = self.scopes.bind(self.value(test, outer))
        if is_known(condition):
            self.run(then if condition else otherwise, outer)
            return
        taken, skipped = ({**outer, OUTPUT: "", ERRORS: ""} for _ in range(2))
        self.run(then, taken)
        self.run(otherwise, skipped)
        for name in {**taken, **skipped}:
            merged = choose(condition, taken.get(name), skipped.get(name))
            if name == "return":
                raise NotImplementedError("return() must come last, outside any if or for.")
            is_text = name in (OUTPUT, ERRORS)
            outer[name] = (
                concatenate([outer[name], merged]) if is_text else self.scopes.bind(merged)
            )

    def loop(self, node: nodes.For, outer: Variables) -> None:
        """Each pass starts with empty text and lists; what it adds is joined on afterwards."""
        items = self.scopes.bind(self.value(node.iter, outer))
        empty = {OUTPUT: "", ERRORS: "", **{name: [] for name in _grown_lists(node, outer)}}

        def one_pass(item: Any, index: Any, count: Any) -> Variables:
            inner = {**outer, **empty, "loop": symbols.loop_position(index, count)}
            if isinstance(node.target, nodes.Name):
                inner[node.target.name] = item
            else:
                names = node.target.find_all(nodes.Name)
                inner.update(zip((name.name for name in names), item, strict=True))
            self.run(node.body, inner)
            return inner

        if isinstance(items, Sql):
            item, index = self.scopes.new_name(), self.scopes.new_name()
            with self.scopes.opened() as scope:
                added = one_pass(item, index, call("len({})", items))
            for name, nothing in empty.items():
                if added[name] != nothing:
                    body = scope.around(added[name])
                    each = call("list_transform({}, lambda {}, {}: {})", items, item, index, body)
                    joined = "array_to_string({}, '')" if nothing == "" else "flatten({})"
                    added[name] = call(joined, each)
            passes = [added]
        else:
            passes = [one_pass(item, index, len(items)) for index, item in enumerate(items, 1)]
        for added in passes:
            for name, nothing in empty.items():
                if nothing == "":
                    outer[name] = concatenate([outer[name], added[name]])
                else:
                    outer[name] = self.scopes.bind(extend(outer[name], added[name]))

    def value(self, node: nodes.Node, variables: Variables) -> Any:
        def values(*children: nodes.Node) -> list[Any]:
            return [self.value(child, variables) for child in children]

        match node:
            case nodes.Const():
                return node.value
            case nodes.TemplateData():
                return node.data
            case nodes.Name():
                return variables[node.name]
            case nodes.List():
                return values(*node.items)
            case nodes.Dict():
                return dict(values(pair.key, pair.value) for pair in node.items)
            case nodes.Concat():
                return concatenate(values(*node.nodes))
            case nodes.Getattr():
                return symbols.attribute(self.value(node.node, variables), node.attr)
            case nodes.Getitem():
                return symbols.item(*values(node.node, node.arg))
            case nodes.Not():
                return symbols.operate("not", *values(node.node))
            case nodes.BinExpr():
                return symbols.operate(node.operator, *values(node.left, node.right))
            case nodes.Compare(ops=[right]):
                return symbols.operate(right.op, *values(node.expr, right.expr))
            case nodes.Filter(node=nodes.Node() as subject, kwargs=[]):
                return symbols.apply_filter(node.name, *values(subject, *node.args))
            case nodes.Test(name="defined", node=nodes.Name(name=name)):
                return name in variables
            case nodes.Test(args=[]):
                return symbols.apply_test(node.name, *values(node.node))
            case nodes.CondExpr(expr2=nodes.Node() as otherwise):
                chosen = nodes.Name("<chosen>", "store")
                sides = nodes.Assign(chosen, node.expr1), nodes.Assign(chosen, otherwise)
                self.branch(node.test, [sides[0]], [sides[1]], variables)
                return variables.pop(chosen.name)
            case nodes.Call(kwargs=[]):
                return self.call(node, values(*node.args), variables)
        raise _unsupported(node)

    def call(self, node: nodes.Call, arguments: list[Any], variables: Variables) -> Any:
        match node.node:
            case nodes.Name(name="return"):
                variables["return"] = arguments[0]
            case nodes.Name(name="range"):
                return symbols.operate("range", *[0, *arguments][-2:])
            case nodes.Getattr(node=nodes.Name(name="mlstrat"), attr=macro):
                return self.invoke(macro, arguments, variables)
            case nodes.Call(node=nodes.Getattr(attr="dispatch"), args=[nodes.Const(value=name), _]):
                return self.invoke(dispatch(name, "duckdb"), arguments, variables)
            case nodes.Getattr(attr="raise_compiler_error"):
                variables[ERRORS] = concatenate([variables[ERRORS], call("error({})", *arguments)])
            case nodes.Getattr(node=nodes.Name(name=name), attr="append" | "extend" as method):
                more = arguments if method == "append" else arguments[0]
                variables[name] = extend(variables[name], more)
            case nodes.Getattr(node=subject, attr=method):
                return call(symbols.METHODS[method], self.value(subject, variables), *arguments)
            case _:
                raise _unsupported(node)
        return ""


def _grown_lists(loop: nodes.For, outer: Variables) -> list[str]:
    """The lists from outside a loop that it appends to. It must not also read them."""
    inside = nodes.Template(loop.body)
    names = list(inside.find_all(nodes.Name))
    local = {name.name for name in names if name.ctx == "store"}
    grown = [
        access.node.name
        for access in inside.find_all(nodes.Getattr)
        if access.attr in ("append", "extend")
        and isinstance(access.node, nodes.Name)
        and access.node.name in outer.keys() - local
    ]
    if sum(name.name in grown for name in names) > len(grown):
        raise NotImplementedError(f"The loop on line {loop.lineno} reads a list that it grows.")
    return grown


def _unsupported(node: nodes.Node) -> NotImplementedError:
    return NotImplementedError(f"This Jinja cannot be compiled for DuckDB: {node!r:.200}")
