"""Containers that only grow. What the program can never read again may go; dropping more is only suggested."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst

from caulk.fix.candidate import Candidate, expression, operand, statement
from caulk.fix.exposure import exposure_of, is_only_looked_at
from caulk.fix.facts import Evidence
from caulk.fix.flow import FILLERS, changes_of
from caulk.fix.project import Project, Variable
from caulk.fix.syntax import calls, code, find, last_name, mentions, pairs, receiver, targets

MAKERS = {"list", "dict", "set", "deque", "defaultdict", "OrderedDict", "field"}
SUGGESTED_BYTES = 1e9  # the most that a suggested bound lets a container keep, at one item a step


@dataclass
class Container:
    node: cst.BaseExpression  # on the keeping line
    variable: Variable
    reads: list[cst.BaseExpression]  # of its contents, anywhere but on that line
    clears: list[cst.CSTNode]
    is_rebuilt: bool  # by an assignment, such as of torch.cat's result
    is_shared: bool  # it may be read under another name, or with its owner
    exposed_at: list[cst.CSTNode]
    is_cache: bool  # it is filled where a test has found a key missing


def is_new(project: Project, value: cst.BaseExpression | None) -> bool:
    if isinstance(value, cst.Call):
        return last_name(value) in MAKERS or project.origin(value).startswith(("torch.", "numpy."))
    is_copy = isinstance(value, cst.Subscript) and isinstance(value.slice[0].slice, cst.Slice)
    kinds = (cst.BaseList, cst.BaseDict, cst.BaseSet, cst.BinaryOperation)
    return is_copy or isinstance(value, kinds) or bool(value and code(value) == "None")


def values_set(setter: cst.CSTNode, name: str) -> list[cst.BaseExpression]:
    if isinstance(setter, cst.Assign):
        return [value for target, value in pairs(setter) if last_name(target) == name]
    return [setter.value] if isinstance(setter, cst.AnnAssign) and setter.value else []


def makes_its_own(project: Project, setter: cst.CSTNode, name: str) -> bool:
    values = values_set(setter, name)
    return bool(values) and all(is_new(project, value) for value in values)


def is_its_own_past(project: Project, read: cst.CSTNode, kept: cst.CSTNode) -> bool:
    """As in `x = torch.cat([x, new])`, or a test for None there."""
    kinds = (cst.Element, cst.StarredElement, cst.BinaryOperation, cst.Comparison)
    is_rebuilt = project.is_inside(read, kept) and code(read) in map(code, targets(kept))
    return is_rebuilt and isinstance(project.parents[read], kinds)


def container_of(evidence: Evidence) -> Container | None:
    project, kept = evidence.project, evidence.statement
    added = [owner for call in calls(kept, *FILLERS) if (owner := receiver(call))]
    assigned = [t.value if isinstance(t, cst.Subscript) else t for t in targets(kept)]
    # What a call into a library is assigned to is not its holder, whatever name the two may share.
    for node in (*added, *([] if evidence.calls_library else assigned)):
        variable = project.variable(node) if isinstance(node, (cst.Name, cst.Attribute)) else None
        if not variable or project.is_named_in_a_string(variable.name):
            continue
        if node not in added and variable.name not in evidence.holder_words:
            continue
        return describe(evidence, node, variable, kept)
    return None


def holding_container(evidence: Evidence) -> Container | None:
    """By the holder's path. What a future keeps is made on one line, and put among the futures on another."""
    project = evidence.project
    for word in dict.fromkeys(evidence.holder_words):
        parents = ((name, project.parents[name]) for name in project.named(word))
        for node in (parent if getattr(parent, "attr", None) is name else name for name, parent in parents):
            is_set = (
                isinstance(node, (cst.Name, cst.Attribute)) and node in project.contexts and not project.is_read(node)
            )
            variable = project.variable(node) if is_set and not project.is_outside(node) else None
            if variable and makes_its_own(project, project.small_statement_of(node), word):
                is_hidden = project.is_named_in_a_string(word)
                return None if is_hidden else describe(evidence, node, variable, node)
    return None


def describe(evidence: Evidence, node: Any, variable: Variable, kept: cst.CSTNode) -> Container:
    project = evidence.project
    setters = [project.small_statement_of(o) for o in project.occurrences(variable) if not project.is_read(o)]
    setters = [setter for setter in setters if setter is not kept and not isinstance(setter, cst.AugAssign)]
    made = [value for setter in setters for value in values_set(setter, variable.name)]
    # A list's item can be set only while it is there, so that counts as a read.
    is_dict = bool(made) and all(isinstance(v, cst.BaseDict) or "dict" in last_name(v).lower() for v in made)
    reads, is_cache = [], False
    cleared: list[cst.CSTNode] = [s for s in setters[1:] if isinstance(s, cst.Assign) and len(targets(s)) == 1]
    for read in project.reads(variable):
        parent = project.parents[read]
        method = parent.attr.value if isinstance(parent, cst.Attribute) else ""
        if method in ("clear", "reset") or isinstance(project.parents[parent], cst.Del):
            cleared.append(project.small_statement_of(read))
        elif is_dict and is_only_set(project, parent):
            choice = project.enclosing(read, cst.If)
            is_cache |= bool(choice and mentions(choice.test, code(read)))
        elif method not in FILLERS - {"setdefault"} and not is_its_own_past(project, read, kept):
            reads.append(read)
    is_shared = not setters or not all(makes_its_own(project, setter, variable.name) for setter in setters)
    exposed = [*exposure_of(project, variable).places, *(r for r in reads if not is_only_looked_at(project, r))]
    is_shared |= bool(exposed) or evidence.has_unread_files
    return Container(node, variable, reads, cleared, node in targets(kept), is_shared, exposed, is_cache)


def is_only_set(project: Project, item: cst.CSTNode) -> bool:
    is_updated = isinstance(project.parents[item], cst.AugAssign)
    return isinstance(item, cst.Subscript) and not project.is_read(item) and not is_updated


def picks_among(project: Project, reads: Sequence[cst.CSTNode]) -> bool:
    """The best item may be the newest all through one run, and not in the next."""
    return any(calls(project.line_of(read), "min", "max", "any", "all", "sorted") for read in reads)


def consumed(project: Project, read: cst.CSTNode) -> cst.CSTNode:
    """The widest expression around the read that is sure to be a value: what the statement makes of it."""
    for above in project.ancestors(read):
        if not isinstance(
            above, (cst.BaseExpression, cst.Arg, cst.BaseElement, cst.CompFor, cst.BaseFormattedStringContent)
        ):
            break
        is_used = not isinstance(project.parents[above], cst.Expr)
        if (
            isinstance(above, (cst.Call, cst.Subscript, cst.BinaryOperation, cst.ListComp))
            and is_used
            and project.is_read(above)
        ):
            read = above
    return read


def record_reads(candidate: Candidate, reads: Sequence[cst.CSTNode], times: int = 1) -> Candidate:
    """What a read sees depends on when it runs and with what, so each call that leads to one has to run too."""
    project = candidate.project
    values = list(dict.fromkeys(consumed(project, read) for read in reads))
    candidate.recorded_reads += values
    # The first read may come before anything was dropped.
    candidate.repeats.update(
        value
        for value in values
        if times > 1 and project.unit_of(value) in map(project.unit_of, (*candidate.rewrites, *candidate.before))
    )
    for read in () if candidate.suits_any_caller else reads:
        candidate.require_calls(project.callers(read), "it may need what is dropped")
    return candidate.require_runs(values, "it may need what is dropped")


def clear_where_skipped(evidence: Evidence) -> Iterator[Candidate]:
    """The program empties it, but not on every path: not on every rank, or only when it logs."""
    project = evidence.project
    if not (container := container_of(evidence)) or container.is_shared:
        return
    for clear in container.clears:
        copy = cst.SimpleStatementLine([clear.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)])  # type: ignore[list-item]
        title = f"run `{code(clear)}` on the paths that skip it"
        earlier = project.block_of(clear)[: project.block_of(clear).index(project.line_of(clear))]
        exits = [node for line in earlier for node in (*find(line, cst.Return), *find(line, cst.Continue))]
        if exits := [node for node in exits if not mentions(node, code(container.node))]:
            candidate = Candidate(project, title)
            for node in exits:
                candidate.insert_before(node, copy)
            yield record_reads(candidate, container.reads, times=2)
        choice = project.parents[project.parents[project.line_of(clear)]]
        if isinstance(choice, cst.If) and isinstance(project.parents[choice], (cst.IndentedBlock, cst.Module)):
            # A condition that has two parts is usually one of time and one of rank, and only the second must go.
            if isinstance(test := choice.test, cst.BooleanOperation) and isinstance(test.operator, cst.And):
                for part in (test.left, test.right):
                    new = cst.If(part, cst.IndentedBlock([copy]))
                    yield record_reads(
                        Candidate(project, title).remove(clear).insert_after(choice, new), container.reads, times=2
                    )
            else:
                yield record_reads(
                    Candidate(project, title).remove(clear).insert_after(choice, copy), container.reads, times=2
                )


def tail_length(project: Project, read: cst.CSTNode) -> cst.BaseExpression | None:
    """`n` for `x[-n:]` and `x[-n]`, and 1 for a test of whether it is empty."""
    parent = project.parents[read]
    if isinstance(parent, (cst.If, cst.While)) or (isinstance(parent, cst.IfExp) and parent.test is read):
        return cst.Integer("1")
    if not isinstance(parent, cst.Subscript) or parent.value is not read:
        return None
    index = parent.slice[0].slice
    start = index.lower if isinstance(index, cst.Slice) and not index.step else getattr(index, "value", None)
    return start.expression if isinstance(start, cst.UnaryOperation) and isinstance(start.operator, cst.Minus) else None


def is_constant(length: cst.CSTNode) -> bool:
    return all(word.value.isupper() or word.value == "max" for word in find(length, cst.Name))


def changes_to(project: Project, length: cst.CSTNode) -> list[cst.CSTNode]:
    """Where one of its names may get another value: at one of several places, in a loop, or by a call."""
    found: list[cst.CSTNode] = []
    for node in (*find(length, cst.Name), *find(length, cst.Attribute)):
        variable = project.variable(node) if project.is_read(node) and code(node) != "self" else None
        writes = changes_of(project, variable) if variable else []
        is_base = isinstance(project.parents[node], cst.Attribute)
        is_given = not is_base and any(isinstance(project.parents[write], cst.Param) for write in writes)
        found += writes if len(writes) > 1 or is_given or any(map(project.loops_around, writes)) else []
    return found


def is_fixed(project: Project, length: cst.CSTNode) -> bool:
    return not changes_to(project, length)


def trimming(project: Project, title: str, lengths: list[cst.BaseExpression]) -> Candidate:
    candidate = Candidate(project, title)
    setters = (project.small_statement_of(write) for length in lengths for write in changes_to(project, length))
    values = (setter.value for setter in setters if isinstance(setter, (cst.Assign, cst.AugAssign, cst.Expr)))
    candidate.require_runs(values, "it may ask for more than is kept")
    if varying := [length for length in lengths if not is_fixed(project, length)]:
        candidate.needs_whole_run = f"the run was cut short, and `{code(varying[0])}` may be larger later"
    else:
        candidate.suits_any_caller = all(map(is_constant, lengths))
    return candidate


def keep_what_is_read(evidence: Evidence) -> Iterator[Candidate]:
    project, kept = evidence.project, evidence.statement
    container = container_of(evidence)
    found = [tail_length(project, read) for read in container.reads] if container else []
    lengths = [length for length in found if length]
    if not container or container.is_shared or not lengths or len(lengths) < len(found):
        return
    name = code(container.node)
    numbers = [length for length in lengths if isinstance(length, cst.Integer)]
    others = {code(length): length for length in lengths if length not in numbers}
    bounds = [*others.values(), *sorted(numbers, key=lambda n: n.evaluated_value)[-1:]]
    bounds = [bound for bound in bounds if code(bound) != "1"] or bounds
    bound = bounds[0] if len(bounds) == 1 else expression(f"max({', '.join(map(code, bounds))})")
    last = max(container.reads, key=project.number_of)
    title = f"keep only the last {code(bound)} of `{name}`, which is all that is ever read"
    if container.is_rebuilt and isinstance(kept, cst.Assign):
        candidate = trimming(project, title, lengths).rewrite(
            kept.value, lambda old: expression("X[-N:]", X=operand(old), N=bound)
        )
        yield record_reads(candidate, container.reads)
        return
    places = [(kept, container.node), *([] if is_constant(bound) else [(last, last)])]
    for place, node in places:
        candidate = trimming(project, title, lengths).insert_last(
            place, statement("del X[:-N]", X=node, N=bound), lambda _: True
        )
        yield record_reads(candidate, container.reads)


def clear_where_consumed(evidence: Evidence) -> Iterator[Candidate]:
    """Where one place reads it, again and again. That is right only if old items never count, as the trial shows."""
    project = evidence.project
    container = container_of(evidence)
    if not container or container.is_shared or not container.reads or container.is_rebuilt or container.clears:
        return
    last = max(container.reads, key=project.number_of)
    is_called = project.enclosing(last, cst.FunctionDef) not in (None, project.unit_of(evidence.statement))
    is_repeated = is_called or bool(project.loops_around(last))
    lengths = [tail_length(project, read) for read in container.reads]
    is_one_place = all(project.line_of(read) in project.block_of(last) for read in container.reads)
    if not is_repeated or not is_one_place or all(length and is_constant(length) for length in lengths):
        return
    # A look-up consumes one entry, and others may be waiting for theirs.
    if not any(lengths) and all(map(project.look_up_in, container.reads)):
        return
    candidate = Candidate(project, f"clear `{code(last)}` where it is consumed")
    candidate.risk = f"{project.where(last)} then sees only what was added since it last ran"
    if not all(length and is_fixed(project, length) for length in lengths):
        candidate.needs_whole_run = "the run was cut short, so it does not show that old items never count"
    if picks_among(project, container.reads):
        candidate.changes = None if all(lengths) else candidate.risk
    candidate.insert_last(last, statement("X.clear()", X=last), lambda _: True)
    yield record_reads(candidate, container.reads)


def renew_default(evidence: Evidence) -> Iterator[Candidate]:
    """A default of `[]` is made once, and so gathers what every call adds."""
    project, container = evidence.project, container_of(evidence)
    function = project.enclosing(evidence.statement, cst.FunctionDef)
    if not container or not function or not isinstance(function.body, cst.IndentedBlock):
        return
    name, first = code(container.node), function.body.body[function.get_docstring() is not None]
    for parameter in find(function.params, cst.Param):
        if parameter.name.value != name or not parameter.default or code(parameter.default) not in ("[]", "list()"):
            continue
        candidate = Candidate(project, f"make `{name}` a new list in each call that is given none")
        candidate.risk = "a call then sees only what it has added"
        candidate.needs_whole_run = "the run was cut short, so it does not show that old items never count"
        if picks_among(project, container.reads):
            candidate.changes = candidate.risk
        candidate.replace(parameter.default, cst.Name("None"))
        candidate.insert_before(first, statement(f"{name} = [] if {name} is None else {name}"))
        yield record_reads(candidate, container.reads)


def suggest_bound(evidence: Evidence) -> Iterator[Candidate]:
    project, kept = evidence.project, evidence.statement
    if not (container := container_of(evidence)):
        return
    name = code(container.node)
    # A model takes many steps to make.
    lengths = () if evidence.cause == "models-kept" else (1000, 100, 10)
    length = next((n for n in lengths if n * evidence.bytes_per_step <= SUGGESTED_BYTES), 2)
    places = list(dict.fromkeys(project.where(read) for read in (*container.exposed_at, *container.reads)))
    changes = f"{', '.join(places[:3])} then see{'s' * (len(places) == 1)} only those" if places else "the rest is lost"
    candidate = Candidate(project, f"keep only the last {length:,} items of `{name}`", changes=changes)
    if evidence.has_type(container.node, "list"):
        yield candidate.insert_after(kept, statement(f"del X[:-{length}]", X=container.node))
    elif evidence.has_type(container.node, "dict"):
        evict = f"if len(X) > {length}:\n    del X[next(iter(X))]"
        yield candidate.insert_after(kept, statement(evict, X=container.node))
    elif evidence.has_type(container.node, "deque"):
        yield candidate.insert_after(kept, statement(f"if len(X) > {length}:\n    X.popleft()", X=container.node))
    elif evidence.is_leak and container.is_rebuilt and isinstance(kept, cst.Assign):
        can_be_sliced = evidence.has_type(kept.value, "Tensor", "ndarray", "DataFrame")
        if can_be_sliced and isinstance(kept.value, cst.Call):
            yield candidate.wrap(kept.value, f"X[-{length}:]")
