"""The user's files, and questions about their syntax."""

from __future__ import annotations

import ast
import io
import re
import tokenize
from collections.abc import Iterator
from functools import cached_property

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
NOT_A_LITERAL = object()


class Source:
    def __init__(self, path: str, data: bytes):
        self.path = path
        self.encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0] if path.endswith(".py") else "utf-8"
        self.text = data.decode(self.encoding)
        self.starts = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", self.text)), len(self.text)]
        self.newline = "\r\n" if "\r\n" in self.text else "\n"

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    @cached_property
    def indent_unit(self) -> str:
        found = re.search(r"(?m)^\S.*:\s*\n([ \t]+)\S", self.text)
        return found[1] if found else "    "

    @cached_property
    def lines_in_strings(self) -> set[int]:
        """Indenting one of these would change a value."""
        strings = (node for node in ast.walk(self.tree) if isinstance(node, (ast.Constant, ast.JoinedStr)))
        return {line for node in strings for line in range(node.lineno + 1, last_line(node) + 1)}

    def line(self, number: int) -> str:
        return self.text[self.starts[number - 1] : self.starts[min(number, len(self.starts) - 1)]]

    def offset(self, line: int, column: int) -> int:
        return self.starts[line - 1] + len(self.line(line).encode()[:column].decode())

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        return self.offset(node.lineno, node.col_offset), self.offset(last_line(node), node.end_col_offset or 0)

    def code(self, node: ast.expr | ast.stmt) -> str:
        return self.text[slice(*self.span(node))]

    def indent(self, node: ast.stmt | ast.keyword) -> str | None:
        """None if it does not begin its line."""
        before = self.text[self.starts[node.lineno - 1] : self.span(node)[0]]
        return None if before.strip() else before

    def path_to(self, line: int) -> list[tuple[list[ast.stmt], int]]:
        """The statements around a line, from the outermost, each as its block and its place in that."""
        path: list[tuple[list[ast.stmt], int]] = []
        node: ast.AST = self.tree
        while found := [
            (block, place)
            for block in blocks_of(node)
            for place, statement in enumerate(block)
            if statement.lineno <= line <= last_line(statement)
        ]:
            path.append(found[0])
            node = found[0][0][found[0][1]]
        return path

    def path_in_function(self, line: int) -> list[tuple[list[ast.stmt], int]]:
        """The same, from the body of the innermost definition."""
        path = self.path_to(line)
        definitions = [depth for depth, (block, place) in enumerate(path) if isinstance(block[place], DEFINITIONS)]
        return path[definitions[-1] + 1 :] if definitions else path

    def calls_at(self, line: int) -> list[ast.Call]:
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return [call for call in calls if call.lineno <= line <= last_line(call)]


def last_line(node: ast.expr | ast.stmt | ast.keyword) -> int:
    return node.end_lineno or node.lineno


def blocks_of(node: ast.AST) -> list[list[ast.stmt]]:
    own = [block for name in ("body", "orelse", "finalbody") if isinstance(block := getattr(node, name, None), list)]
    return own + [part.body for name in ("handlers", "cases") for part in getattr(node, name, ())]


def within(*nodes: ast.AST) -> Iterator[ast.AST]:
    """All that runs with them: not the bodies of definitions."""
    for node in nodes:
        yield node
        if not isinstance(node, DEFINITIONS):
            yield from within(*ast.iter_child_nodes(node))


def key_of(node: ast.AST) -> str:
    """`size` for `size`, `a.size`, `a["size"]` and `a.get("size")`; else ""."""
    if isinstance(node, ast.Call) and key_of(node.func) == "get" and node.args:
        return str(literal(node.args[0]))
    if isinstance(node, ast.Subscript):
        return str(literal(node.slice))
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def calls_of(name: str, *nodes: ast.AST) -> list[ast.Call]:
    return [node for node in within(*nodes) if isinstance(node, ast.Call) and key_of(node.func) == name]


def names(context: type, *nodes: ast.AST) -> set[str]:
    return {node.id for node in within(*nodes) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def literal(node: ast.AST) -> object:
    return node.value if isinstance(node, ast.Constant) else NOT_A_LITERAL
