"""The user's source files as syntax trees, and where each name in them is read and written."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

import libcst as cst
from libcst import metadata

from caulk.fix.excerpts import Excerpt, Interest
from caulk.fix.package import root_of
from caulk.fix.sources import Sources
from caulk.fix.syntax import Node, code, descendants, find, key_of, last_name, receiver

Line = cst.SimpleStatementLine | cst.SimpleStatementSuite | cst.BaseCompoundStatement
LOOPS = (cst.For, cst.While)
MAX_SOURCE_SIZE = 2_000_000


Method = TypeVar("Method", bound=Callable[..., Any])


class Unpatchable(Exception):
    """Says why caulk will not change a file."""


@dataclass(frozen=True)
class Variable:
    """A name in a scope, or an attribute. An attribute is known by its name, and by its class where `self` tells it."""

    name: str
    scope: metadata.Scope | None = None  # None for a global, which other modules reach as an attribute
    is_attribute: bool = False
    owner: cst.ClassDef | None = None
    home: cst.Module | None = field(default=None, compare=False)  # of a global, unless it is imported
    may_be_global: bool = False  # an attribute of something imported, which may be a module


def remembered(method: Method) -> Method:
    """For a question about the whole project, whose answer holds while the same files count."""

    @wraps(method)
    def ask(project: Project, *subject: object) -> Any:
        homes = [each.home for each in subject if isinstance(each, Variable)]
        key = (method, project.focus, len(project.sources.program), *subject, *homes)
        if key not in project.answers:
            project.answers[key] = method(project, *subject)
        return project.answers[key]

    return cast(Method, ask)


class Project:
    def __init__(self, folder: str, patched: dict[str, str]) -> None:
        self.folder = folder
        self.sources = Sources(folder, patched)
        self.focus: str | None = None  # the file to be changed; those that import it count beside the program's
        self.interest: Interest | None = None  # which functions of a package's long files are read
        self.unweighted: set[cst.CSTNode] = set()  # values that a backward pass reached with a gradient of zero
        self.excerpts: dict[str, Excerpt] = {}
        self.answers: dict[object, Any] = {}
        self.modules: dict[str, cst.Module] = {}
        self.names: dict[tuple[str, str], list[cst.Name]] = defaultdict(list)
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self.positions: dict[cst.CSTNode, metadata.CodeRange] = {}
        self.scopes: dict[cst.CSTNode, metadata.Scope | None] = {}
        self.contexts: dict[cst.CSTNode, metadata.ExpressionContext] = {}

    @contextmanager
    def changing(self, node: cst.CSTNode) -> Iterator[None]:
        """Meanwhile, names are also looked for in the files that can run this node."""
        before, self.focus = self.focus, self.path_of(node)
        try:
            yield
        finally:
            self.focus = before

    @remembered
    def files(self) -> list[str]:
        return sorted(self.sources.program | (self.sources.users_of(self.focus) if self.focus else set()))

    def is_outside(self, node: cst.CSTNode) -> bool:
        """In another script or a notebook, where no trial goes."""
        return self.path_of(node) not in self.sources.program

    def module(self, name: str) -> cst.Module:
        if not (path := self.sources.read(name)):
            raise Unpatchable("the line is in an installed package, and caulk changes only your own files")
        self.sources.add_to_program([path])
        if path not in self.modules:
            self.parse(path)
        return self.modules[path]

    def parse(self, path: str) -> None:
        text = self.sources.decoded[path] if path.endswith(".ipynb") else self.sources.texts[path]
        if self.interest and path in self.sources.installed:
            self.excerpts[path] = Excerpt(path, self.sources.texts[path], self.interest)
            text = self.excerpts[path].text
        if len(text) > MAX_SOURCE_SIZE:
            raise Unpatchable(f"{self.short(path)} is over 2 MB, the most that caulk patches")
        try:
            module = cst.parse_module(text)
        except (cst.ParserSyntaxError, SyntaxError, UnicodeError) as error:
            raise Unpatchable(f"LibCST cannot read {self.short(path)}: {str(error).splitlines()[0]}") from None
        wrapper = metadata.MetadataWrapper(module, unsafe_skip_copy=True)
        self.parents.update(wrapper.resolve(metadata.ParentNodeProvider))
        self.positions.update(positions := wrapper.resolve(metadata.PositionProvider))
        self.scopes.update(wrapper.resolve(metadata.ScopeProvider))
        self.contexts.update(wrapper.resolve(metadata.ExpressionContextProvider))
        self.modules[path] = module
        for name in (node for node in positions if isinstance(node, cst.Name)):
            self.names[path, name.value].append(name)

    def text_of(self, path: str, module: cst.Module) -> bytes:
        """The whole file, for a version of its tree."""
        return self.excerpts[path].restore(module.bytes) if path in self.excerpts else module.bytes

    @remembered
    def named(self, word: str) -> list[cst.Name]:
        """Every occurrence, as a variable, an attribute or a keyword. Only files that may have it are parsed."""
        paths = [path for path in self.files() if word in self.sources.decoded[path]]
        for path in paths:
            if path not in self.modules:
                self.parse(path)
        return [name for path in paths for name in self.names[path, word]]

    @remembered
    def aliases(self, word: str) -> list[cst.Name]:
        """The `b` of each `from m import a as b`."""
        found = (self.parents[name] for name in self.named(word))
        new = (alias.asname.name for alias in found if isinstance(alias, cst.ImportAlias) and alias.asname)
        return [name for name in new if isinstance(name, cst.Name)]

    @remembered
    def references(self, word: str) -> list[cst.BaseExpression]:
        """Where a function or class of that name may be meant, called or not."""
        found: list[cst.BaseExpression] = []
        renamed = (name for new in self.aliases(word) for name in self.names[self.path_of(new), new.value])
        for name in (*self.named(word), *renamed):
            parent = self.parents[name]
            node = parent if isinstance(parent, cst.Attribute) and parent.attr is name else name
            is_definition = isinstance(parent, (cst.FunctionDef, cst.ClassDef, cst.AsName, cst.Param))
            if self.is_read(node) and (not is_definition or getattr(parent, "name", None) is not name):
                found.append(node)
        return found

    def call_of(self, callee: cst.CSTNode) -> cst.Call | None:
        parent = self.parents[callee]
        return parent if isinstance(parent, cst.Call) and parent.func is callee else None

    def look_up_in(self, container: cst.CSTNode) -> cst.BaseExpression | None:
        """`x[k]` or `x.get(k)`, for that `x`."""
        parent = self.parents[container]
        use = self.call_of(parent) if isinstance(parent, cst.Attribute) else parent
        is_look_up = isinstance(parent, (cst.Attribute, cst.Subscript)) and use and key_of(use) and self.is_read(use)
        return cast(cst.BaseExpression, use) if is_look_up else None

    def function_of(self, node: cst.CSTNode) -> cst.FunctionDef | None:
        return self.enclosing(node, cst.FunctionDef)

    def calls_of(self, word: str) -> list[cst.Call]:
        return [call for node in self.references(word) if (call := self.call_of(node))]

    @remembered
    def origin(self, node: cst.CSTNode) -> str:
        """`torch.nn.Linear` for `nn.Linear` or a call of it, and nothing for what is not imported."""
        scope = self.scopes.get(node)
        names = scope.get_qualified_names_for(node) if scope else ()
        return min((name.name for name in names if name.source is metadata.QualifiedNameSource.IMPORT), default="")

    def callers(self, node: cst.CSTNode) -> list[cst.Call]:
        """The calls through which the node may be reached, however far out. An object is called where it is made."""
        found: dict[cst.Call, None] = {}
        waiting = [node]
        while waiting:
            node = waiting.pop()
            if not (function := node if isinstance(node, cst.FunctionDef) else self.enclosing(node, cst.FunctionDef)):
                continue
            name, owner = function.name.value, self.enclosing(function, cst.ClassDef)
            name = owner.name.value if owner and (name == "forward" or name.startswith("__")) else name
            waiting += [call for call in self.calls_of(name) if call not in found]
            found.update(dict.fromkeys(self.calls_of(name)))
        return list(found)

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
        own = self.module_of(node)
        return next(path for path, module in self.modules.items() if module is own)

    def short(self, path: str) -> str:
        return path.removeprefix((root_of(path) if path in self.sources.installed else self.folder) + "/")

    def number_of(self, node: cst.CSTNode) -> int:
        return self.positions[node].start.line

    def where(self, node: cst.CSTNode) -> str:
        name = self.short(self.path_of(node))
        return name if name.endswith(".ipynb") else f"{name}:{self.number_of(node)}"

    def statement_at(self, path: str, line: int, hint: Collection[str] = ()) -> cst.CSTNode | None:
        """The innermost that covers the line. Between semicolons, one that has a word of the hint."""
        kinds = (cst.BaseSmallStatement, cst.BaseCompoundStatement)

        def covers(node: cst.CSTNode) -> bool:
            first = next(iter(getattr(node, "decorators", ())), node)
            return self.positions[first].start.line <= line <= self.positions[node].end.line

        near = descendants(self.module(path), lambda node: isinstance(node, cst.FunctionDef) and not covers(node))
        found = [node for node in near if isinstance(node, kinds) and covers(node)]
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

    @remembered
    def variable(self, node: cst.CSTNode) -> Variable | None:
        """The one that an expression names, or that it is an item of."""
        while isinstance(node, cst.Subscript) or (isinstance(node, cst.Call) and receiver(node)):
            node = node.value if isinstance(node, cst.Subscript) else cst.ensure_type(node.func, cst.Attribute).value
        if isinstance(node, cst.Attribute):
            owner = self.enclosing(node, cst.ClassDef) if code(node.value) == "self" else None
            return Variable(node.attr.value, is_attribute=True, owner=owner, may_be_global=bool(self.origin(node)))
        if not isinstance(node, cst.Name):
            return None
        scope = self.scopes.get(node)
        bindings = list(scope[node.value]) if scope else []
        if origin := self.origin(node):
            return Variable(origin.rpartition(".")[2])
        if bindings and isinstance(bindings[0].scope, (metadata.FunctionScope, metadata.ComprehensionScope)):
            return Variable(node.value, bindings[0].scope)
        is_own = any(isinstance(binding, metadata.Assignment) for binding in bindings)
        return Variable(node.value, home=self.module_of(node) if is_own else None)

    def variable_at(self, statement: cst.CSTNode, text: str) -> Variable | None:
        """The one that this name, or attribute of `self`, would be there."""
        kinds = (cst.Name, cst.Attribute)
        for region in (self.unit_of(statement), self.enclosing(statement, cst.ClassDef), self.module_of(statement)):
            for node in descendants(region) if region else ():
                if isinstance(node, kinds) and node in self.contexts and code(node) == text:
                    return self.variable(node)
        return None

    def is_same(self, variable: Variable, name: cst.Name) -> bool:
        other = self.variable(name)
        if variable.is_attribute:
            is_in_class = isinstance(self.scopes.get(name), metadata.ClassScope)
            return is_in_class or (variable.may_be_global and other == Variable(variable.name))
        return bool(other and other == variable and (other.home is variable.home or not (other.home and variable.home)))

    def may_be_related(self, a: cst.ClassDef | None, b: cst.ClassDef | None) -> bool:
        def has_own_base(kind: cst.ClassDef) -> bool:
            return any(self.definitions_of(last_name(base.value)) for base in kind.bases)

        return not a or not b or a is b or has_own_base(a) or has_own_base(b)

    @remembered
    def occurrences(self, variable: Variable) -> list[cst.BaseExpression]:
        found: list[cst.BaseExpression] = []
        renamed = (name for new in self.aliases(variable.name) for name in self.names[self.path_of(new), new.value])
        for name in (*self.named(variable.name), *renamed):
            parent = self.parents[name]
            if isinstance(parent, cst.Attribute) and parent.attr is name:
                other = self.variable(parent)
                is_imported = self.enclosing(name, cst.ImportFrom) or self.enclosing(name, cst.Import)
                is_of_a_module = not variable.scope and other and not other.owner and not is_imported
                if other and (
                    self.may_be_related(variable.owner, other.owner) if variable.is_attribute else is_of_a_module
                ):
                    found.append(parent)
            elif (
                name in self.contexts and getattr(parent, "keyword", None) is not name and self.is_same(variable, name)
            ):
                found.append(name)
        return found

    def reads(self, variable: Variable) -> list[cst.BaseExpression]:
        return [node for node in self.occurrences(variable) if self.is_read(node)]

    def assignments(self, variable: Variable) -> list[cst.Assign | cst.AnnAssign]:
        """Those that set it alone, and as a whole."""
        found = (self.parents[node] for node in self.occurrences(variable) if not self.is_read(node))
        statements = (self.parents[above] if isinstance(above, cst.AssignTarget) else above for above in found)
        return [s for s in statements if isinstance(s, (cst.Assign, cst.AnnAssign)) and s.value]

    @remembered
    def is_named_in_a_string(self, word: str) -> bool:
        """As getattr and state_dict do."""
        return any(re.search(f"""["']{word}["']""", self.sources.decoded[path]) for path in self.files())

    def fresh_name(self, near: cst.CSTNode, wanted: str) -> str:
        """One that no variable of this function, or of this module if it is in none, has."""
        region = self.enclosing(near, cst.FunctionDef) or self.module_of(near)
        taken = {name.value for name in find(region, cst.Name) if not isinstance(self.parents[name], cst.Attribute)}
        taken |= {code(attribute.value) for attribute in find(region, cst.Attribute)}
        return next(name for n in range(1, len(taken) + 2) if (name := wanted + (str(n) if n > 1 else "")) not in taken)
