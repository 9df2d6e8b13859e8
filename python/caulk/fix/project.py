"""The user's source files as syntax trees, and where each name in them is read and written."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import libcst as cst
from libcst import metadata

from caulk._start import boot
from caulk.fix.syntax import Node, code, descendants, find, last_name, receiver

Line = cst.SimpleStatementLine | cst.SimpleStatementSuite | cst.BaseCompoundStatement
LOOPS = (cst.For, cst.While)
MAX_SOURCE_SIZE = 2_000_000


class Unpatchable(Exception):
    """Says why caulk will not change a file."""


def is_users(path: str) -> bool:
    """Under its real name too, because a patch goes through a link."""
    return os.path.isfile(path) and all(map(is_users_name, {os.path.abspath(path), os.path.realpath(path)}))


@cache
def is_users_name(path: str) -> bool:
    return bool(boot.capture_module().is_user_file(path))


def identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


@dataclass(frozen=True)
class Variable:
    """A name in a scope, or an attribute. An attribute is known by its name, and by its class where `self` tells it."""

    name: str
    scope: metadata.Scope | None = None  # None for a global, which other modules reach as an attribute
    is_attribute: bool = False
    owner: cst.ClassDef | None = None


class Project:
    def __init__(self, folder: str, patched: dict[str, str]) -> None:
        self.folder, self.patched = folder, patched
        self.paths: dict[tuple[int, int], str] = {}  # the first name by which each file was met
        self.texts: dict[str, bytes] = {}
        self.modules: dict[str, cst.Module] = {}
        self.names: dict[str, list[cst.Name]] = defaultdict(list)
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self.positions: dict[cst.CSTNode, metadata.CodeRange] = {}
        self.scopes: dict[cst.CSTNode, metadata.Scope | None] = {}
        self.contexts: dict[cst.CSTNode, metadata.ExpressionContext] = {}

    def add_files(self, paths: Iterable[str]) -> None:
        """With what they import, since a module that no trial reached may still use a value."""
        waiting = [os.path.normpath(path) for path in paths]
        while waiting:
            path = waiting.pop()
            if not os.path.isfile(path) or identity(path) in self.paths or not is_users(path):
                continue
            self.paths[identity(path)] = path
            text = self.texts[path] = Path(self.patched.get(path, path)).read_bytes()
            for line in re.findall(r"^[ \t]*(?:from|import) (.+)", text.decode(errors="replace"), re.MULTILINE):
                words = [word.strip(".").replace(".", "/") for word in re.findall(r"[\w.]+", line)]
                for root in {os.path.dirname(path), self.folder}:
                    for name in words + [f"{words[0]}/{word}" for word in words]:
                        waiting += [os.path.normpath(f"{root}/{name}{end}") for end in (".py", "/__init__.py")]

    def module(self, path: str) -> cst.Module:
        self.add_files([path])
        if not is_users(path):
            raise Unpatchable("the line is in an installed package, and caulk changes only your own files")
        path = self.paths[identity(path)]
        if path not in self.modules:
            self.parse(path)
        return self.modules[path]

    def parse(self, path: str) -> None:
        text = self.texts[path]
        if len(text) > MAX_SOURCE_SIZE:
            raise Unpatchable(f"{self.short(path)} is over 2 MB, the most that caulk patches")
        try:
            module = cst.parse_module(text)
        except (cst.ParserSyntaxError, SyntaxError, UnicodeError) as error:
            raise Unpatchable(f"LibCST cannot read {self.short(path)}: {str(error).splitlines()[0]}") from None
        wrapper = metadata.MetadataWrapper(module, unsafe_skip_copy=True)
        self.parents.update(wrapper.resolve(metadata.ParentNodeProvider))
        self.positions.update(wrapper.resolve(metadata.PositionProvider))
        self.scopes.update(wrapper.resolve(metadata.ScopeProvider))
        self.contexts.update(wrapper.resolve(metadata.ExpressionContextProvider))
        self.modules[path] = module
        for name in find(module, cst.Name):
            self.names[name.value].append(name)

    def named(self, word: str) -> list[cst.Name]:
        """Every occurrence, as a variable, an attribute or a keyword. Only files that may have it are parsed."""
        for path, text in list(self.texts.items()):
            if path not in self.modules and (word.encode() in text or not word.isascii()):
                self.parse(path)
        return self.names[word]

    def calls_of(self, word: str) -> list[cst.Call]:
        found = (self.enclosing(name, cst.Call) for name in self.named(word))
        return list(dict.fromkeys(call for call in found if call and last_name(call) == word))

    def definitions_of(self, word: str) -> list[cst.FunctionDef | cst.ClassDef]:
        parents = ((name, self.parents[name]) for name in self.named(word))
        return [p for name, p in parents if isinstance(p, (cst.FunctionDef, cst.ClassDef)) and p.name is name]

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def enclosing(self, node: cst.CSTNode, kind: type[Node]) -> Node | None:
        return next((above for above in self.ancestors(node) if isinstance(above, kind)), None)

    def loops_around(self, node: cst.CSTNode) -> list[cst.For | cst.While]:
        """In its own function, the innermost first."""
        function = self.enclosing(node, cst.FunctionDef)
        loops = [above for above in self.ancestors(node) if isinstance(above, LOOPS)]
        return [loop for loop in loops if self.enclosing(loop, cst.FunctionDef) is function]

    def outermost_loop(self, node: cst.CSTNode) -> cst.CSTNode:
        """In its own function; the node itself if it is in none."""
        loops = self.loops_around(node)
        return loops[-1] if loops else node

    def is_inside(self, node: cst.CSTNode, outer: cst.CSTNode) -> bool:
        return node is outer or outer in self.ancestors(node)

    def line_of(self, node: cst.CSTNode) -> Line:
        """The statement that others can be put before or after."""
        kinds = (cst.SimpleStatementLine, cst.SimpleStatementSuite, cst.BaseCompoundStatement)
        return next(above for above in (node, *self.ancestors(node)) if isinstance(above, kinds))

    def block_of(self, node: cst.CSTNode) -> list[Line]:
        line = self.line_of(node)
        parent = self.parents[line]
        if isinstance(parent, (cst.IndentedBlock, cst.Module)):
            return [other for other in parent.body if isinstance(other, Line)]
        return [line]

    def lines_after(self, node: cst.CSTNode) -> list[Line]:
        block = self.block_of(node)
        return block[block.index(self.line_of(node)) + 1 :]

    def last_use(self, start: cst.CSTNode, is_use: Callable[[Line], bool]) -> Line:
        """Among the statement and those that follow it in its block."""
        return [self.line_of(start), *filter(is_use, self.lines_after(start))][-1]

    def small_statement_of(self, node: cst.CSTNode) -> cst.CSTNode:
        """Or the compound one in whose header it stands."""
        kinds = (cst.BaseSmallStatement, cst.BaseCompoundStatement)
        return next(above for above in self.ancestors(node) if isinstance(above, kinds))

    def unit_of(self, node: cst.CSTNode) -> cst.CSTNode:
        """Its function, or at the top of a module its outermost statement."""
        return self.enclosing(node, cst.FunctionDef) or [node, *self.ancestors(node)][-2]

    def module_of(self, node: cst.CSTNode) -> cst.Module:
        return cst.ensure_type([node, *self.ancestors(node)][-1], cst.Module)

    def path_of(self, node: cst.CSTNode) -> str:
        return next(path for path, module in self.modules.items() if module is self.module_of(node))

    def short(self, path: str) -> str:
        return path.removeprefix(self.folder + "/")

    def number_of(self, node: cst.CSTNode) -> int:
        return self.positions[node].start.line

    def where(self, node: cst.CSTNode) -> str:
        return f"{self.short(self.path_of(node))}:{self.number_of(node)}"

    def statement_at(self, path: str, line: int, hint: Collection[str] = ()) -> cst.CSTNode | None:
        """The innermost that covers the line. Between semicolons, one that has a word of the hint."""
        kinds = (cst.BaseSmallStatement, cst.BaseCompoundStatement)
        found = [node for node in descendants(self.module(path)) if isinstance(node, kinds)]
        found = [node for node in found if self.positions[node].start.line <= line <= self.positions[node].end.line]
        small = (node for node in found if isinstance(node, cst.BaseSmallStatement))
        hinted = [node for node in small if any(name.value in hint for name in find(node, cst.Name))]
        return (hinted or found)[-1] if found else None

    def is_read(self, node: cst.CSTNode) -> bool:
        parent = self.parents.get(node)
        is_label = isinstance(parent, cst.Attribute) and parent.attr is node
        is_label |= isinstance(parent, cst.Arg) and parent.keyword is node
        in_import = isinstance(parent, (cst.ImportAlias, cst.ImportFrom, cst.NameItem))
        context = self.contexts.get(node, metadata.ExpressionContext.LOAD)
        return context == metadata.ExpressionContext.LOAD and not is_label and not in_import

    def variable(self, node: cst.CSTNode) -> Variable | None:
        """The one that an expression names, or that it is an item of."""
        while isinstance(node, cst.Subscript) or (isinstance(node, cst.Call) and receiver(node)):
            node = node.value if isinstance(node, cst.Subscript) else cst.ensure_type(node.func, cst.Attribute).value
        if isinstance(node, cst.Attribute):
            owner = self.enclosing(node, cst.ClassDef) if code(node.value) == "self" else None
            return Variable(node.attr.value, is_attribute=True, owner=owner)
        if not isinstance(node, cst.Name):
            return None
        scope = self.scopes.get(node)
        home = next((assignment.scope for assignment in scope[node.value]), None) if scope else None
        is_local = isinstance(home, (metadata.FunctionScope, metadata.ComprehensionScope))
        return Variable(node.value, home if is_local else None)

    def may_be_related(self, a: cst.ClassDef | None, b: cst.ClassDef | None) -> bool:
        def has_own_base(kind: cst.ClassDef) -> bool:
            return any(self.definitions_of(last_name(base.value)) for base in kind.bases)

        return not a or not b or a is b or has_own_base(a) or has_own_base(b)

    def occurrences(self, variable: Variable) -> list[cst.BaseExpression]:
        found: list[cst.BaseExpression] = []
        for name in self.named(variable.name):
            parent = self.parents[name]
            if isinstance(parent, cst.Attribute) and parent.attr is name:
                other = self.variable(parent)
                is_of_a_module = not variable.scope and other and not other.owner
                if other and (
                    self.may_be_related(variable.owner, other.owner) if variable.is_attribute else is_of_a_module
                ):
                    found.append(parent)
            elif name in self.contexts and not (isinstance(parent, cst.Arg) and parent.keyword is name):
                is_in_class = isinstance(self.scopes.get(name), metadata.ClassScope)
                if is_in_class if variable.is_attribute else self.variable(name) == variable:
                    found.append(name)
        return found

    def reads(self, variable: Variable) -> list[cst.BaseExpression]:
        return [node for node in self.occurrences(variable) if self.is_read(node)]

    def assignments(self, variable: Variable) -> list[cst.Assign | cst.AnnAssign]:
        """Those that set it alone, and as a whole."""
        found = (self.parents[node] for node in self.occurrences(variable) if not self.is_read(node))
        statements = (self.parents[above] if isinstance(above, cst.AssignTarget) else above for above in found)
        return [s for s in statements if isinstance(s, (cst.Assign, cst.AnnAssign)) and s.value]

    def is_named_in_a_string(self, word: str) -> bool:
        """As getattr and state_dict do."""
        return any(re.search(rb"""["']%s["']""" % re.escape(word.encode()), text) for text in self.texts.values())

    def fresh_name(self, near: cst.CSTNode, wanted: str) -> str:
        """One that no variable of this function, or of this module if it is in none, has."""
        region = self.enclosing(near, cst.FunctionDef) or self.module_of(near)
        taken = {name.value for name in find(region, cst.Name) if not isinstance(self.parents[name], cst.Attribute)}
        taken |= {code(attribute.value) for attribute in find(region, cst.Attribute)}
        return next(name for n in range(1, len(taken) + 2) if (name := wanted + (str(n) if n > 1 else "")) not in taken)
