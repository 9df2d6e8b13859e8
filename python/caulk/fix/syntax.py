"""Questions about one syntax tree that need no knowledge of the rest of the program."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeVar

import libcst as cst

Node = TypeVar("Node", bound=cst.CSTNode)


def descendants(node: cst.CSTNode, is_closed: Callable[[cst.CSTNode], bool] = lambda _: False) -> Iterator[cst.CSTNode]:
    """In the order of the source, beginning with the node itself."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(() if is_closed(node) else reversed(node.children))


def find(node: cst.CSTNode, kind: type[Node]) -> list[Node]:
    return [found for found in descendants(node) if isinstance(found, kind)]


@cache
def code(node: cst.CSTNode) -> str:
    """On one line, for comparing and for sentences."""
    return " ".join(re.sub(r"#[^\n'\"]*\n", "\n", cst.Module([]).code_for_node(node)).split())


def last_name(node: cst.CSTNode) -> str:
    """`c` for `a.b.c`, and for a call of it."""
    if isinstance(node, cst.Call):
        node = node.func
    return node.attr.value if isinstance(node, cst.Attribute) else node.value if isinstance(node, cst.Name) else ""


def receiver(call: cst.Call) -> cst.BaseExpression | None:
    return call.func.value if isinstance(call.func, cst.Attribute) else None


def key_of(node: cst.CSTNode) -> cst.BaseExpression | None:
    """`k` for `x[k]` and `x.get(k)`."""
    if isinstance(node, cst.Call):
        return node.args[0].value if last_name(node) == "get" and node.args else None
    index = node.slice[0].slice if isinstance(node, cst.Subscript) and len(node.slice) == 1 else None
    return index.value if isinstance(index, cst.Index) else None


def calls(node: cst.CSTNode, *names: str) -> list[cst.Call]:
    return [call for call in find(node, cst.Call) if last_name(call) in names]


def mentions(node: cst.CSTNode, *parts: str) -> bool:
    kinds = (cst.Name, cst.Attribute, cst.Subscript)
    return any(isinstance(inner, kinds) and code(inner) in parts for inner in descendants(node))


def targets(statement: cst.CSTNode) -> list[cst.BaseExpression]:
    """What a statement assigns to, with tuples taken apart."""
    found: list[cst.BaseExpression] = []
    if isinstance(statement, cst.Assign):
        found = [target.target for target in statement.targets]
    elif isinstance(statement, (cst.AugAssign, cst.AnnAssign, cst.For, cst.CompFor, cst.NamedExpr)):
        found = [statement.target]
    while any(isinstance(target, (cst.Tuple, cst.List)) for target in found):
        groups = ([e.value for e in t.elements] if isinstance(t, (cst.Tuple, cst.List)) else [t] for t in found)
        found = [target for group in groups for target in group]
    return found


def pairs(assignment: cst.Assign) -> list[tuple[cst.BaseExpression, cst.BaseExpression]]:
    """Each target with its value, where the statement spells that out."""
    places, value = targets(assignment), assignment.value
    values = [element.value for element in value.elements] if isinstance(value, cst.Tuple) else [value]
    return list(zip(places, values, strict=True)) if len(places) == len(values) else []
