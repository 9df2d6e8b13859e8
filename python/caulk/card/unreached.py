"""Adds to a stopped simulation's notes the parts of the program that it did not reach: `python unreached.py NOTES`.

It has the user's lines that were seen at work on the card, and the stack of one of the last such moments.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

# Within a loop, a line that was not seen may only have had no work for the card. These would have had some.
HEAVY = re.compile("eval(?!$)|valid|test|generat|predict|infer|sampl(?!er)|no_grad", re.IGNORECASE)
# After the loop, nothing was run, and all but these is worth a mention.
TRIFLES = {"print", "destroy_process_group", "close", "finish", "info", "exit", "end_training"}
LOOPS = (ast.For, ast.AsyncFor, ast.While)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def lines_of(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def blocks_of(node: ast.AST) -> list[list[ast.stmt]]:
    return [block for name in ("body", "orelse", "finalbody") if (block := getattr(node, name, None))]


def called_names(node: ast.AST) -> Iterator[str]:
    """Leaves out what is called only to be printed."""
    name = getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else None
    if name not in TRIFLES or any(map(HEAVY.search, names_within(node))):
        yield from [name] if name else []
        yield from names_within(node)


def names_within(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, DEFINITIONS):
            yield from called_names(child)


def heavy_within(statement: ast.stmt, seen: set[int]) -> Iterator[ast.stmt]:
    if isinstance(statement, DEFINITIONS):
        return
    if seen.isdisjoint(lines_of(statement)) and any(map(HEAVY.search, called_names(statement))):
        yield statement
        return
    for block in blocks_of(statement):
        for inner in block:
            yield from heavy_within(inner, seen)


def path_to(node: ast.AST, line: int) -> list[tuple[ast.stmt, list[ast.stmt]]]:
    """The statements around a line, from the outermost, each with those that follow it."""
    for block in blocks_of(node):
        for position, statement in enumerate(block):
            if line in lines_of(statement):
                return [(statement, block[position + 1 :]), *path_to(statement, line)]
    return []


def unreached(stack: list[tuple[str, int]], seen: set[tuple[str, int]]) -> Iterator[tuple[str, str, int]]:
    """`stack` starts with the outermost frame. An empty file name stands for the frames of a library."""
    is_in_loop = False
    for file, line in stack:
        is_in_loop |= not file
        with suppress(OSError, SyntaxError, ValueError), open(file, "rb") as source:
            seen_here = {number for name, number in seen if name == file}
            path = path_to(ast.parse(source.read()), line)
            found: list[ast.stmt] = []
            for statement, following in path:
                if isinstance(statement, DEFINITIONS):
                    found.clear()
                    continue
                if not is_in_loop:
                    found += (
                        after for after in following if not isinstance(after, DEFINITIONS) and any(called_names(after))
                    )
                if isinstance(statement, LOOPS):
                    is_in_loop = True
                    found += heavy_within(statement, seen_here)
            for statement in sorted(set(found), key=lambda statement: statement.lineno):
                yield " ".join(ast.unparse(statement).split("\n")[:2]).replace("    ", "")[:100], file, statement.lineno


def main(path: str) -> None:
    with open(path, "rb") as file:
        fields = os.fsdecode(file.read()).split("\0")
    notes = list(zip(*[iter(fields)] * 4, strict=False))
    seen = {(file, int(line)) for kind, _, file, line in notes if kind == "frame"}
    last = next((what for kind, what, *_ in reversed(notes) if kind == "frame"), None)
    stack = [(file, int(line)) for kind, what, file, line in notes if kind == "frame" and what == last]
    parts = list(unreached(stack, seen))
    stages = {what for kind, what, *_ in notes if kind == "stage"}
    if "training" in stages and "evaluation" not in stages:
        parts.insert(0, ("the trainer's evaluation, if it has one", "", 0))
    with open(path, "ab") as end:
        end.writelines(os.fsencode(f"unreached\0{what}\0{name}\0{line}\0") for what, name, line in parts)


if __name__ == "__main__":
    main(sys.argv[1])
