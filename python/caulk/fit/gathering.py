"""Moves to the host what an evaluation of the user's own collects from each batch."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from caulk.fit.changes import Change, Edit, replace
from caulk.fit.program import Move, Program, where
from caulk.fit.sources import Source, calls_of, key_of

ON_HOST = ("cpu", "item", "tolist", "numpy", "float", "int", "len", "str")
NEED_NO_BRACKETS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)


def rest_of_turn(source: Source, line: int) -> list[ast.stmt]:
    """From that line to the end of its loop's body, or of its function."""
    statements: list[ast.stmt] = []
    for block, place in reversed(source.path_in_function(line)):
        if statements and isinstance(block[place], (ast.For, ast.While)):
            break
        statements += block[place + bool(statements) :]
    return statements


def parts_of(item: ast.expr) -> list[ast.expr]:
    if isinstance(item, (ast.Tuple, ast.List, ast.Dict)):
        return [
            part for inner in (item.values if isinstance(item, ast.Dict) else item.elts) for part in parts_of(inner)
        ]
    is_a_method = isinstance(item, ast.Call) and isinstance(item.func, ast.Attribute)
    name = key_of(item.func) if isinstance(item, ast.Call) else ""
    is_on_host = name in ON_HOST and not (is_a_method and name in ("float", "int"))
    return [] if is_on_host or isinstance(item, (ast.Constant, ast.JoinedStr, ast.Starred)) else [item]


def to_host(source: Source, part: ast.expr) -> Edit:
    code = source.code(part)
    return replace(source, part, f"{code}.cpu()" if isinstance(part, NEED_NO_BRACKETS) else f"({code}).cpu()")


def moves(program: Program) -> Iterator[Move]:
    """A part that is no tensor makes the trial fail, and the move is dropped."""
    idle = program.evaluations
    shared = [place for call in program.calls if call not in idle for place in call["stack"]]
    for file, line in (place for call in idle if call["is_on_card"] for place in call["stack"] if place not in shared):
        source = program.source(file)
        appends = [call for call in calls_of("append", *rest_of_turn(source, line)) if len(call.args) == 1]
        if edits := [to_host(source, part) for call in appends for part in parts_of(call.args[0])]:
            label = f"each batch's outputs to the CPU ({where(source, appends[0])})"
            yield Move("gathering", Change(label, edits), "rounding")
