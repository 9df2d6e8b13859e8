"""Records that keep more than the program wants of them: a field that nothing reads, or a sample's loaded data."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from caulk.fix.candidate import Candidate
from caulk.fix.exposure import exposure_of
from caulk.fix.facts import Evidence
from caulk.fix.project import Project, Variable
from caulk.fix.rules.containers import record_reads
from caulk.fix.syntax import code, find, last_name, mentions, targets

SMALL = ("int", "float", "bool", "str", "NoneType")


def fields_of(project: Project, call: cst.Call) -> tuple[cst.ClassDef, list[str]] | None:
    """If it makes one of the user's dataclasses that has no base."""
    found = project.definitions_of(last_name(call))
    if len(found) != 1 or not isinstance(kind := found[0], cst.ClassDef) or kind.bases:
        return None
    lines = (line.body[0] for line in kind.body.body if isinstance(line, cst.SimpleStatementLine))
    names = [code(line.target) for line in lines if isinstance(line, cst.AnnAssign)]
    return (kind, names) if [last_name(each.decorator) for each in kind.decorators] == ["dataclass"] else None


def is_unread(project: Project, kind: cst.ClassDef, name: str) -> bool:
    variable = Variable(name, is_attribute=True, owner=kind)
    return not (project.reads(variable) or project.is_named_in_a_string(name) or exposure_of(project, variable).places)


def leave_out_field(evidence: Evidence) -> Iterator[Candidate]:
    project = evidence.project
    for call in find(evidence.statement, cst.Call):
        if not (found := fields_of(project, call)) or any(arg.star for arg in call.args):
            continue
        kind, names = found
        given = {arg.keyword.value if arg.keyword else name: arg for arg, name in zip(call.args, names, strict=False)}
        large = (name for name, arg in given.items() if not evidence.has_type(arg.value, *SMALL))
        if unread := [name for name in large if not find(given[name], cst.Call) and is_unread(project, kind, name)]:
            listed = " and ".join(f"`{name}`" for name in unread)
            candidate = Candidate(project, f"leave {listed} out of each `{kind.name.value}`, since nothing reads that")
            for name in unread:
                candidate.replace(given[name].value, cst.Name("None"))
            yield candidate


def copying(project: Project, title: str, risk: str) -> Candidate:
    """A write to a copy no longer reaches the data set, which only a run through all its epochs can vouch for."""
    reason = "the run was cut short, and a later epoch may depend on the change"
    return Candidate(project, title, risk=risk, needs_whole_run=reason)


def copy_sample(evidence: Evidence) -> Iterator[Candidate]:
    kept = evidence.statement
    for row in find(kept.value, cst.Subscript) if isinstance(kept, cst.Assign) else ():
        if last_name(row.value) in evidence.holder_words and evidence.has_type(row, "Tensor", "ndarray"):
            method = "clone" if evidence.has_type(row, "Tensor") else "copy"
            risk = "a change to a sample is then no longer there in the next epoch"
            yield copying(evidence.project, f"use `{code(row)}.{method}()`", risk).wrap(row, f"X.{method}()")


def fill_a_copy(evidence: Evidence) -> Iterator[Candidate]:
    """`item = self.items[i]` and then `item["audio"] = load(...)` leaves all that was loaded in the data set."""
    project, kept = evidence.project, evidence.statement
    target = next(iter(targets(kept)), None)
    item = target.value if isinstance(target, (cst.Subscript, cst.Attribute)) else None
    variable = project.variable(item) if isinstance(item, cst.Name) else None
    rows = [setter.value for setter in project.assignments(variable)] if variable else []
    # Under a condition, it is a cache.
    if not item or len(rows) != 1 or not isinstance(row := rows[0], cst.Subscript) or project.enclosing(kept, cst.If):
        return
    table = project.variable(row)
    if (
        not table
        or table.name not in evidence.holder_words
        or mentions(getattr(kept, "value", kept), code(target or kept))
    ):
        return
    candidate = copying(
        project, f"fill a copy of `{code(row)}`", f"`{code(row.value)}` then no longer has what was added"
    )
    is_dict = all(fact.types[0] == "dict" for fact in evidence.facts(row))
    candidate.wrap(row, "dict(X)" if is_dict else f"{candidate.imported(row, 'copy')}.copy(X)")
    others = (read for read in project.reads(table) if not project.is_inside(read, row))
    yield record_reads(candidate, [r for r in others if last_name(project.enclosing(r, cst.Call) or r) != "len"])
