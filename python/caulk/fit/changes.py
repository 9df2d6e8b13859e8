"""A change to the program's files, arguments and environment, and how several are made together."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field

from caulk.fit.sources import Source, last_line


class Conflict(Exception):
    """Two changes cannot both be made, or one cannot be made in this code."""


@dataclass(frozen=True)
class Replacement:
    source: Source
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Lines:
    """They go before the line `first`. With `last`, they open a block around the lines up to that."""

    source: Source
    first: int
    indent: str
    lines: tuple[str, ...]
    last: int = 0


@dataclass(frozen=True)
class Import:
    source: Source
    module: str
    before: int


@dataclass(frozen=True)
class Flag:
    """`words` take the place of those that set it now."""

    spellings: tuple[str, ...]
    words: tuple[str, ...]
    takes_value: bool = True


@dataclass(frozen=True)
class Variable:
    assignment: str


Edit = Replacement | Lines | Import | Flag | Variable


@dataclass
class Change:
    label: str
    edits: list[Edit] = field(default_factory=list)

    def __add__(self, other: Change) -> Change:
        return Change(", ".join(filter(None, [self.label, other.label])), self.edits + other.edits)


def replace(source: Source, node: ast.expr | ast.keyword, text: str) -> Replacement:
    return Replacement(source, *source.span(node), text)


def indent_of(source: Source, statement: ast.stmt) -> str:
    indent = source.indent(statement)
    if indent is None or source.text[source.span(statement)[1] :].lstrip(" \t").startswith(";"):
        raise Conflict("the statement shares its line")
    return indent


def before(source: Source, statement: ast.stmt, *lines: str) -> Lines:
    return Lines(source, statement.lineno, indent_of(source, statement), lines)


def after(source: Source, statement: ast.stmt, *lines: str) -> Lines:
    return Lines(source, last_line(statement) + 1, indent_of(source, statement), lines)


def around(source: Source, statements: list[ast.stmt], *lines: str) -> Lines:
    indent_of(source, statements[-1])
    return Lines(source, statements[0].lineno, indent_of(source, statements[0]), lines, last_line(statements[-1]))


def remove(source: Source, statement: ast.stmt) -> Replacement:
    indent_of(source, statement)
    return Replacement(source, source.starts[statement.lineno - 1], source.starts[last_line(statement)], "")


def add_keyword(source: Source, call: ast.Call, text: str) -> Replacement:
    if call.keywords:
        end, indent = source.span(call.keywords[-1])[1], source.indent(call.keywords[-1])
        return Replacement(source, end, end, f", {text}" if indent is None else f",{source.newline}{indent}{text}")
    end = source.span(call)[1] - 1
    has_comma = not call.args or re.match(r"[\s)]*,", source.text[source.span(call.args[-1])[1] : end])
    return Replacement(source, end, end, text if has_comma else f", {text}")


def import_lines(edit: Import) -> list[Lines]:
    body = edit.source.tree.body
    imports = [node for node in body if isinstance(node, (ast.Import, ast.ImportFrom)) and node.lineno < edit.before]
    plain = (alias for node in imports if isinstance(node, ast.Import) for alias in node.names if not alias.asname)
    if any(f"{alias.name}.".startswith(f"{edit.module}.") for alias in plain):
        return []
    earlier = imports or body[: ast.get_docstring(edit.source.tree) is not None]
    # The lines that name the interpreter and the encoding count only at the top.
    top = min(node.lineno for node in (body[0], *getattr(body[0], "decorator_list", ())))
    return [Lines(edit.source, last_line(earlier[-1]) + 1 if earlier else top, "", (f"import {edit.module}",))]


def lay_out(source: Source, added: list[Lines], replacements: list[Replacement]) -> list[Replacement]:
    """What goes at the start of each line: new lines, the openings of blocks, and deeper indentation."""
    blocks = sorted((lines for lines in added if lines.last), key=lambda lines: (lines.first, -lines.last))
    unit, starts = source.indent_unit, []
    for number in range(1, len(source.starts) + 1):
        depth = sum(block.first < number <= block.last for block in blocks)
        here = [lines for lines in added if not lines.last] + blocks
        text = ""
        for lines in (lines for lines in here if lines.first == number):
            for line in lines.lines:
                spelled = re.sub(r"^\t+", lambda tabs: unit * len(tabs[0]), line)
                text += (unit * depth + lines.indent + spelled if line else "") + source.newline
            depth += bool(lines.last)
        start = source.starts[number - 1]
        if text and start == len(source.text) and not source.text.endswith(("\n", "\r")):
            text = source.newline + text
        is_gone = any(gone.start <= start < gone.end for gone in replacements)
        if depth and not is_gone and source.line(number).strip() and number not in source.lines_in_strings:
            text += unit * depth
        starts += [Replacement(source, start, start, text)] * bool(text)
    return starts


def new_text(source: Source, edits: list[Edit]) -> str:
    added = [lines for edit in edits if isinstance(edit, Import) for lines in import_lines(edit)]
    added = list(dict.fromkeys(added + [edit for edit in edits if isinstance(edit, Lines)]))
    replacements = [edit for edit in edits if isinstance(edit, Replacement)]
    text, done = "", 0
    for part in sorted(lay_out(source, added, replacements) + replacements, key=lambda part: (part.start, part.end)):
        if part.start < done:
            raise Conflict("two changes are to the same code")
        text, done = text + source.text[done : part.start] + part.text, part.end
    text += source.text[done:]
    if source.path.endswith(".py"):
        try:
            compile(text, source.path, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise Conflict(f"the changed code would not parse: {error.msg}") from None
    return text


def new_words(words: list[str], flag: Flag) -> list[str]:
    """In the place of its last mention, or else at the end."""
    for place in reversed(range(1, len(words))):
        name, equals, _ = words[place].partition("=")
        if name in flag.spellings:
            has_value = flag.takes_value and not equals and not "".join(words[place + 1 : place + 2]).startswith("--")
            return [
                *words[:place],
                *(["=".join(flag.words)] if equals else flag.words),
                *words[place + 1 + has_value :],
            ]
    return [*words, *flag.words]


def make(change: Change, words: list[str]) -> tuple[dict[str, bytes], list[str], list[str]]:
    """The changed files, the program's words, and the variables to add."""
    edits = list(dict.fromkeys(change.edits))
    by_file: dict[Source, list[Edit]] = {}
    for edit in edits:
        if isinstance(edit, Flag):
            words = new_words(words, edit)
        elif not isinstance(edit, Variable):
            by_file.setdefault(edit.source, []).append(edit)
    files = {source.path: new_text(source, own).encode(source.encoding) for source, own in by_file.items()}
    return files, words, [edit.assignment for edit in edits if isinstance(edit, Variable)]
