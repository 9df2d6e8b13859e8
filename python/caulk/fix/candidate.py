"""One change to the user's files, and what its trial has to show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, cast

import libcst as cst

from caulk.fix.project import Project, Unpatchable
from caulk.fix.syntax import code, descendants, find

Rewrite = Callable[[Any], Any]
ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.BaseList, cst.BaseDict, cst.BaseSet, cst.BaseString)


def parenthesized(node: cst.BaseExpression) -> cst.BaseExpression:
    return node if node.lpar else node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def operand(node: cst.BaseExpression) -> cst.BaseExpression:
    """In parentheses, unless it binds tighter than any operator."""
    return node if isinstance(node, (*ATOMS, cst.BaseNumber)) else parenthesized(node)


class _Fill(cst.CSTTransformer):
    def __init__(self, parts: dict[str, cst.BaseExpression]) -> None:
        self.parts = parts

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.BaseExpression:
        return self.parts.get(original_node.value, updated_node)

    def leave_Attribute(self, original_node: cst.Attribute, updated_node: cst.Attribute) -> cst.Attribute:
        value = updated_node.value
        return updated_node if isinstance(value, ATOMS) else updated_node.with_changes(value=parenthesized(value))

    def leave_Arg(self, original_node: cst.Arg, updated_node: cst.Arg) -> cst.Arg:
        needs_them = isinstance(updated_node.value, (cst.Tuple, cst.Yield))
        needs_them |= isinstance(updated_node.value, cst.GeneratorExp) and isinstance(original_node.value, cst.Name)
        return updated_node.with_changes(value=parenthesized(updated_node.value)) if needs_them else updated_node


def expression(template: str, **parts: cst.BaseExpression) -> cst.BaseExpression:
    """Each name in the template that is a keyword here gives way to that node, which keeps its own layout."""
    return cast(cst.BaseExpression, cst.parse_expression(template).visit(_Fill(parts)))


def statement(template: str, **parts: cst.BaseExpression) -> cst.BaseStatement:
    return cast(cst.BaseStatement, cst.parse_statement(template).visit(_Fill(parts)))


def assignment(target: str, value: cst.BaseExpression) -> cst.Assign:
    return find(statement(f"{target} = __value__", __value__=value), cst.Assign)[0]


def _without_arguments(call: cst.Call, *keywords: str) -> cst.Call:
    kept = [arg for arg in call.args if not (arg.keyword and arg.keyword.value in keywords)]
    if not kept:
        return call.with_changes(args=[], whitespace_before_args=cst.SimpleWhitespace(""))
    last = call.args[-1]
    kept[-1] = kept[-1].with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    return call.with_changes(args=kept)


def _enclosed(header: str, line: Any) -> cst.BaseStatement:
    """The comments above the line move above the header."""
    body = cst.IndentedBlock([line.with_changes(leading_lines=())])
    return statement(header).with_changes(body=body, leading_lines=line.leading_lines)


@dataclass
class Candidate:
    project: Project
    title: str
    changes: str | None = None  # what it alters of the program's meaning; it is then only suggested
    risk: str | None = None  # what it may alter, to be said if its trial differs
    remark: str | None = None
    needs_whole_run: str | None = None
    reorders: bool = False
    suits_any_caller: bool = False  # as far as reading the source can show
    is_callers_duty: bool = False  # it uses a library as it is meant to be used, so the library needs no patch
    rewrites: dict[cst.CSTNode, list[Rewrite]] = field(default_factory=lambda: defaultdict(list))
    before: dict[cst.CSTNode, list[cst.BaseStatement]] = field(default_factory=lambda: defaultdict(list))
    after: dict[cst.CSTNode, list[cst.BaseStatement]] = field(default_factory=lambda: defaultdict(list))
    marks: dict[cst.CSTNode, str] = field(default_factory=dict)
    repeats: set[cst.CSTNode] = field(default_factory=set)  # the marks that have to run more than once
    recorded_reads: list[cst.CSTNode] = field(default_factory=list)
    imports: set[tuple[cst.Module, str]] = field(default_factory=set)

    def rewrite(self, node: cst.CSTNode, how: Rewrite) -> Candidate:
        self.rewrites[node].append(how)
        return self

    def replace(self, node: cst.CSTNode, new: cst.CSTNode) -> Candidate:
        return self.rewrite(node, lambda _: new)

    def add_argument(self, call: cst.Call, keyword: str, value: str) -> Candidate:
        [new] = cst.ensure_type(expression(f"f({keyword}={value})"), cst.Call).args
        return self.rewrite(call, lambda old: old.with_changes(args=[*old.args, new]))

    def drop_arguments(self, call: cst.Call, *keywords: str) -> Candidate:
        return self.rewrite(call, lambda old: _without_arguments(old, *keywords))

    def wrap(self, node: cst.CSTNode, template: str) -> Candidate:
        """X in the template is the node."""
        return self.rewrite(node, lambda new: expression(template, X=new))

    def insert_before(self, node: cst.CSTNode, *new: cst.BaseStatement) -> Candidate:
        self.before[self.project.line_of(node)] += new
        return self

    def insert_after(self, node: cst.CSTNode, *new: cst.BaseStatement) -> Candidate:
        self.after[self.project.line_of(node)] += new
        return self

    def insert_apart(self, top: cst.CSTNode, new: cst.BaseStatement) -> Candidate:
        """A definition, with two blank lines on either side, before a statement at the top of its module."""
        module, blanks = self.project.module_of(top), [cst.EmptyLine(indent=False)] * 2
        from_end = len(module.body) - list(module.body).index(top)  # type: ignore[arg-type]

        def insert(old: cst.Module) -> cst.Module:
            following, *rest = old.body[-from_end:]
            comments = [line for line in following.leading_lines if line.comment]
            both = new.with_changes(leading_lines=blanks), following.with_changes(leading_lines=[*blanks, *comments])
            return old.with_changes(body=[*old.body[:-from_end], *both, *rest])

        return self.rewrite(module, insert)

    def remove(self, small_statement: cst.CSTNode) -> Candidate:
        return self.rewrite(small_statement, lambda _: cst.RemoveFromParent())

    def insert_last(self, node: cst.CSTNode, new: cst.BaseStatement, needs: Callable[[cst.CSTNode], bool]) -> Candidate:
        """After the statement, or if that returns, before it; or around it, where what it returns `needs` that."""
        line = self.project.line_of(node)
        last = line.body[-1] if isinstance(line, (cst.SimpleStatementLine, cst.SimpleStatementSuite)) else None
        if not isinstance(last, (cst.Return, cst.Continue, cst.Break)):
            return self.insert_after(line, new)
        if not needs(last) or not isinstance(line, cst.SimpleStatementLine):
            return self.insert_before(line, new)
        ending = cst.Finally(cst.IndentedBlock([new]))
        return self.rewrite(line, lambda old: _enclosed("try: pass\nfinally: pass", old).with_changes(finalbody=ending))

    def enclose(self, node: cst.CSTNode, header: str) -> Candidate:
        """Puts a statement under a `with`."""
        line = self.project.line_of(node)
        if isinstance(line, cst.SimpleStatementSuite):
            return self.rewrite(line, lambda old: cst.IndentedBlock([_enclosed(header, _as_line(old))]))
        return self.rewrite(line, lambda old: _enclosed(header, old))

    def imported(self, near: cst.CSTNode, name: str, alias: str | None = None) -> str:
        """What this file calls the module, which is imported if it is not yet."""
        module = self.project.module_of(near)
        lines = [line for line in module.body if isinstance(line, cst.SimpleStatementLine)]
        imports = [line for line in lines if isinstance(line.body[0], (cst.Import, cst.ImportFrom))]
        for found in (a for line in imports for i in find(line, cst.Import) for a in i.names):
            if found.evaluated_name == name or (found.evaluated_name.startswith(name + ".") and not found.asname):
                return found.evaluated_alias or name
        for source in (i for line in imports for i in find(line, cst.ImportFrom) if i.module):
            for found in find(source, cst.ImportAlias):
                if f"{code(source.module or source)}.{found.evaluated_name}" == name:
                    return found.evaluated_alias or found.evaluated_name
        if (module, name) in self.imports:
            return alias or name
        self.imports.add((module, name))
        new = statement(f"import {name} as {alias}" if alias else f"import {name}")
        earlier = [line for line in imports if self.project.number_of(line) < self.project.number_of(near)]
        usual = [line for line in earlier if "__future__" not in code(line)]
        if usual:
            self.insert_before(usual[0], new)
        else:
            position = len(earlier) + (module.get_docstring() is not None)
            self.rewrite(module, lambda old: _with_first_import(old, new, position))
        return alias or name

    def require_runs(self, nodes: Iterable[cst.CSTNode], because: str) -> Candidate:
        """The patch is proven only by a trial in which each of these expressions ran."""
        for node in nodes:
            place = f"`{code(node)[:80]}` at {self.project.where(node)}"
            if self.project.is_outside(node):
                self.changes = self.changes or f"{place} is in no trial, and {because}"
            else:
                self.marks.setdefault(node, f"{place} did not run{' twice' * (node in self.repeats)}, and {because}")
        return self

    def require_calls(self, found: Iterable[cst.Call], because: str) -> Candidate:
        """Each must have begun. A trial may be stopped inside one."""
        return self.require_runs((call.func for call in found), because)

    def paths(self) -> set[str]:
        return {self.project.path_of(node) for node in (*self.rewrites, *self.before, *self.after)}

    def check_outside_callers(self) -> Candidate:
        """What a trial shows of one caller's results says nothing of another script's."""
        for node in () if self.suits_any_caller else (*self.rewrites, *self.before, *self.after):
            with self.project.changing(node):
                outside = filter(self.project.is_outside, self.project.callers(node))
                self.require_calls(outside, "it reaches the changed code")
        return self

    def render(self) -> dict[str, Any]:
        """The texts of the changed files in each version, and why each mark must run."""
        reasons: list[str] = []
        versions: dict[str, Any] = {"patch": {}, "marked": {}, "control": {}, "marks": reasons, "package_marks": []}

        def mark(node: cst.CSTNode) -> Rewrite:
            reasons.append(self.marks[node])
            is_installed = self.project.path_of(node) in self.project.sources.installed
            versions["package_marks"].append(self.project.where(node) if is_installed else "")
            number = len(reasons) - 1
            return lambda new: expression(f"__caulk_ran__({number}, X, {1 + (node in self.repeats)})", X=new)

        def record_read(new: cst.BaseExpression) -> cst.BaseExpression:
            return expression("__caulk_record_read__(X)", X=new)

        if self.changes:
            self.marks, self.recorded_reads = {}, []
        edited = self.paths()
        touched = (*self.rewrites, *self.before, *self.after, *self.marks, *self.recorded_reads)
        on_the_way = {above for node in touched for above in (node, *self.project.ancestors(node))}

        def is_closed(node: cst.CSTNode) -> bool:
            """A walk through all of a large file takes seconds."""
            return isinstance(node, cst.FunctionDef) and node in self.project.parents and node not in on_the_way

        for path in sorted(edited | {self.project.path_of(node) for node in (*self.marks, *self.recorded_reads)}):
            module = self.project.modules[path]
            if self.project.text_of(path, module) != self.project.sources.texts[path]:
                raise Unpatchable(f"LibCST would not keep the layout of {self.project.short(path)}")
            # Marks go in afterwards, so that a rewrite meets the nodes that it expects.
            applier = _Apply(self.rewrites, self.before, self.after, is_closed)
            patched = module.visit(applier)
            left = set(descendants(patched, is_closed))
            extras: dict[cst.CSTNode, list[Rewrite]] = defaultdict(list)
            for node in (*self.marks, *self.recorded_reads):
                if (new := applier.successors.get(node)) in left and not extras[new]:
                    extras[new] += [mark(node)] if node in self.marks else []
                    extras[new] += [record_read] if node in self.recorded_reads else []
            if path in edited:
                versions["patch"][path] = self.project.text_of(path, patched)
            versions["marked"][path] = self.project.text_of(path, patched.visit(_Apply(extras, {}, {}, is_closed)))
            if self.recorded_reads:
                recorder = _Apply({read: [record_read] for read in self.recorded_reads}, {}, {}, is_closed)
                versions["control"][path] = self.project.text_of(path, module.visit(recorder))
        return versions


def _with_first_import(module: cst.Module, new: cst.BaseStatement, position: int) -> cst.Module:
    blank = cst.EmptyLine(indent=False)
    following, *rest = module.body[position:]
    if isinstance(following, cst.SimpleStatementLine) and isinstance(following.body[0], cst.Import):
        following = following.with_changes(leading_lines=[line for line in following.leading_lines if line.comment])
    elif not following.leading_lines:
        following = following.with_changes(leading_lines=[blank, blank])
    new = new.with_changes(leading_lines=[blank] if position else [])
    return module.with_changes(body=[*module.body[:position], new, following, *rest])


def _as_line(suite: cst.SimpleStatementSuite) -> cst.SimpleStatementLine:
    return cst.SimpleStatementLine(suite.body, trailing_whitespace=suite.trailing_whitespace)


class _Apply(cst.CSTTransformer):
    def __init__(
        self,
        rewrites: dict[cst.CSTNode, list[Rewrite]],
        before: dict[cst.CSTNode, list[cst.BaseStatement]],
        after: dict[cst.CSTNode, list[cst.BaseStatement]],
        is_closed: Callable[[cst.CSTNode], bool],
    ) -> None:
        self.rewrites, self.before, self.after, self.is_closed = rewrites, before, after, is_closed
        self.successors: dict[cst.CSTNode, Any] = {}
        # The comments and blank lines above a statement that is removed go to the next one.
        self.orphans: list[cst.EmptyLine] = []
        self.heirs: dict[cst.CSTNode, list[cst.EmptyLine]] = {}

    def on_visit(self, node: cst.CSTNode) -> bool:
        if self.orphans and isinstance(node, cst.BaseStatement):
            self.heirs[node], self.orphans = self.orphans, []
        return not self.is_closed(node)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        new = self.successors[original_node] = updated_node
        if inherited := self.heirs.get(original_node):
            kept = inherited if any(line.comment for line in inherited) or not new.leading_lines else []
            new = new.with_changes(leading_lines=[*kept, *new.leading_lines])
        leading = getattr(new, "leading_lines", ())
        for rewrite in self.rewrites.get(original_node, ()):
            new = rewrite(new)
        is_suite = isinstance(new, cst.SimpleStatementSuite)
        is_gone = new is cst.RemovalSentinel.REMOVE or (isinstance(new, cst.SimpleStatementLine) and not new.body)
        before, after = self.before.get(original_node, []), self.after.get(original_node, [])
        if not before and not after:
            self.orphans += leading if is_gone else ()
            return new
        own = [] if is_gone else [(_as_line(new) if is_suite else new).with_changes(leading_lines=())]
        lines = [*before, *own, *after]
        lines[0] = lines[0].with_changes(leading_lines=leading)
        return cst.IndentedBlock(lines) if is_suite else cst.FlattenSentinel(lines)
