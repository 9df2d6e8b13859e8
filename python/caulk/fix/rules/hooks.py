"""Hooks that are registered again and again: once, or with a removal to match."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

import libcst as cst

from caulk.fix.candidate import Candidate, assignment, expression, statement
from caulk.fix.exposure import is_only_looked_at
from caulk.fix.facts import Evidence
from caulk.fix.flow import FILLERS
from caulk.fix.syntax import calls, code, descendants, find, last_name, mentions, receiver, targets

ENDINGS = ("__exit__", "close", "remove", "stop", "detach", "release", "cleanup")
RISK = "earlier hooks no longer run"


def is_registration(call: cst.Call) -> bool:
    return last_name(call).startswith("register_") and last_name(call).endswith("hook") and bool(call.args)


def registration(evidence: Evidence) -> cst.Call | None:
    """On the keeping line, or failing that the only one in its file."""
    for region in (evidence.statement, evidence.project.module_of(evidence.statement)):
        found = list(filter(is_registration, find(region, cst.Call)))
        if len(found) == 1:
            return found[0]
    return None


def handle_of(evidence: Evidence, call: cst.Call) -> tuple[cst.BaseExpression, bool] | None:
    """Where the program already keeps the handle, and whether that is a list of them."""
    project = evidence.project
    parent = project.parents[call]
    above = project.parents[parent]
    if isinstance(parent, cst.Assign) and not isinstance(targets(parent)[0], cst.Subscript):
        return None if len(project.loops_around(call)) > 1 else (targets(parent)[0], False)
    if isinstance(parent, cst.ListComp) and isinstance(above, cst.Assign):
        return targets(above)[0], True
    if isinstance(above, cst.Call) and last_name(above) == "append" and (handles := receiver(above)):
        return handles, True
    return None


def keep_handle(candidate: Candidate, call: cst.Call, name: str, loop: cst.CSTNode | None) -> None:
    """In a list if the call is made in that loop."""
    if loop:
        candidate.insert_before(loop, statement(f"{name} = []")).wrap(call, f"{name}.append(X)")
    else:
        candidate.rewrite(candidate.project.parents[call], lambda old: assignment(name, old.value))


def removal(candidate: Candidate, near: cst.CSTNode, handle: str, is_list: bool) -> cst.BaseStatement:
    each = candidate.project.fresh_name(near, "handle")
    return statement(f"for {each} in {handle}:\n    {each}.remove()" if is_list else f"{handle}.remove()")


def loop_over_targets(evidence: Evidence, call: cst.Call) -> cst.For | None:
    """The loop that gives the call a new module or tensor in each turn."""
    loops = (loop for loop in evidence.project.loops_around(call) if isinstance(loop, cst.For))
    owner = receiver(call) or call
    return next((loop for loop in loops if mentions(owner, *map(code, targets(loop)))), None)


def register_once(evidence: Evidence) -> Iterator[Candidate]:
    """Moves the call, or that of the function which makes it, out of a loop that changes nothing in it."""
    project = evidence.project
    if not (call := registration(evidence)):
        return
    callers = [caller for caller in evidence.callers(project.line_of(call))[:1] if isinstance(caller, cst.Expr)]
    for moved in (loop_over_targets(evidence, call) or project.line_of(call), *map(project.line_of, callers)):
        loops = project.loops_around(moved)
        if not loops or project.parents[moved] is not loops[0].body:
            continue
        others = (node for node in descendants(loops[-1]) if not project.is_inside(node, moved))
        changing = {code(target) for node in others for target in targets(node)}
        changing |= {function.name.value for function in find(loops[-1], cst.FunctionDef)}
        if not mentions(moved, *changing):
            title = f"register the hook once, before the loop at {project.where(loops[-1])}"
            candidate = Candidate(project, title, risk=RISK).remove(moved)
            yield candidate.insert_before(loops[-1], cast(cst.BaseStatement, moved).with_changes(leading_lines=()))


def reads_of_its_work(evidence: Evidence, call: cst.Call) -> list[cst.BaseExpression]:
    """Where the program reads what the hook leaves outside itself."""
    project, given = evidence.project, call.args[0].value
    hooks = [given, *(found for name in find(given, cst.Name) for found in project.definitions_of(name.value))]
    inner = [node for hook in hooks for node in descendants(hook)]
    filled = (node for node in inner if isinstance(node, cst.Call) and last_name(node) in {*FILLERS, "__setitem__"})
    variables = filter(None, map(project.variable, (*filled, *(place for node in inner for place in targets(node)))))
    reads = (read for variable in dict.fromkeys(variables) for read in project.reads(variable))
    return [read for read in reads if not any(project.is_inside(read, hook) for hook in hooks)]


def remove_after_use(evidence: Evidence) -> Iterator[Candidate]:
    project = evidence.project
    if not (call := registration(evidence)):
        return
    function, loop = project.enclosing(call, cst.FunctionDef), loop_over_targets(evidence, call)
    later = project.lines_after(loop or call)
    known = handle_of(evidence, call)
    if not later or (function and function.name.value in ("__init__", "__enter__")):
        return
    if not known and not isinstance(project.parents[call], cst.Expr):
        return
    candidate = Candidate(project, f"remove the hook of {project.where(call)} once it has been used", risk=RISK)
    name, is_list = (
        (code(known[0]), known[1]) if known else (project.fresh_name(call, "hooks" if loop else "hook"), bool(loop))
    )
    if not known:
        keep_handle(candidate, call, name, loop)
    candidate.require_runs(reads_of_its_work(evidence, call), "it may count on a hook that is left over")
    yield candidate.insert_last(
        later[-1], removal(candidate, call, name, is_list), lambda ending: bool(find(ending, cst.Call))
    )


def remove_with_owner(evidence: Evidence) -> Iterator[Candidate]:
    """For an object that registers as it is made: at its own ending, or where its maker is done with it."""
    project = evidence.project
    call = registration(evidence)
    owner = project.enclosing(call, cst.ClassDef) if call else None
    if not call or not owner:
        return
    loop, known = loop_over_targets(evidence, call), handle_of(evidence, call)
    can_keep_handle = code(known[0]).startswith("self.") if known else isinstance(project.parents[call], cst.Expr)
    if not can_keep_handle:
        return
    fresh = next(
        f"self.{n}" for n in ("handles" if loop else "handle", "hook_handles") if not mentions(owner, f"self.{n}")
    )
    name, is_list = (code(known[0]), known[1]) if known else (fresh, bool(loop))

    def begin(title: str) -> Candidate:
        candidate = Candidate(project, title, risk=RISK)
        if not known:
            keep_handle(candidate, call, name, loop)
        return candidate

    for method in find(owner, cst.FunctionDef):
        if (
            method.name.value in ENDINGS
            and isinstance(method.body, cst.IndentedBlock)
            and "remove" not in code(method.body)
        ):
            candidate = begin(f"remove the hooks in `{owner.name.value}.{method.name.value}`")
            yield candidate.insert_last(
                method.body.body[-1], removal(candidate, method.body, name, is_list), lambda _: False
            )
    for maker in evidence.callers(project.line_of(call))[:2]:
        made = [t for t in targets(maker) if last_name(getattr(maker, "value", maker)) == owner.name.value]
        if made and (uses := [line for line in project.lines_after(maker) if mentions(line, code(made[0]))]):
            candidate = begin(f"remove the hook of `{code(made[0])}` after its last use")
            new = removal(candidate, maker, code(made[0]) + name.removeprefix("self"), is_list)
            yield candidate.insert_last(uses[-1], new, lambda _: True)


def replace_previous(evidence: Evidence) -> Iterator[Candidate]:
    """The handle is kept on the hooked module or tensor, which lasts as long as the hook does."""
    project = evidence.project
    call = registration(evidence)
    hooked = receiver(call) if call else None
    if (
        not call
        or not hooked
        or find(hooked, cst.Call)
        or not evidence.has_type(hooked, "Module", "Tensor", "Optimizer")
    ):
        return
    name = f"{last_name(call).removeprefix('register_')}_handle"
    candidate = Candidate(project, f"remove the earlier hook from `{code(hooked)}` before adding the next", risk=RISK)
    line, kept = project.parents[call], assignment(f"{code(hooked)}.{name}", call)
    if not isinstance(line, (cst.Expr, cst.Assign)):
        return
    candidate.replace(line, kept.with_changes(targets=[*getattr(line, "targets", ()), *kept.targets]))
    yield candidate.insert_before(call, statement(f'if hasattr(X, "{name}"):\n    X.{name}.remove()', X=hooked))


def remove_when_dropped(evidence: Evidence) -> Iterator[Candidate]:
    """An object whose methods are hooks lives as long as they do. Held weakly, it can take them along when it goes."""
    project = evidence.project
    owner = project.enclosing(evidence.statement, cst.ClassDef)
    methods = {f"self.{function.name.value}" for function in find(owner, cst.FunctionDef)} if owner else set()
    found = (
        [c for c in find(owner, cst.Call) if is_registration(c) and code(c.args[0].value) in methods] if owner else []
    )
    handles = {call: handle_of(evidence, call) for call in found if not isinstance(project.parents[call], cst.Expr)}
    if not owner or not found or not all(handle and not handle[1] for handle in handles.values()):
        return
    candidate = Candidate(
        project, f"remove the hooks of each `{owner.name.value}` once nothing else refers to it", risk=RISK
    )
    candidate.remark = f"each `{owner.name.value}` then has to be kept for as long as its hooks are wanted"
    weakref, functools = candidate.imported(owner, "weakref"), candidate.imported(owner, "functools")
    for call in found:
        method, known = call.args[0].value, handles.get(call)
        handle = code(known[0]) if known else project.fresh_name(call, "handle")
        candidate.replace(
            method, expression(f"{functools}.partial(type(self).{last_name(method)}, {weakref}.proxy(self))")
        )
        if not known:
            keep_handle(candidate, call, handle, None)
        candidate.insert_after(call, statement(f"{weakref}.finalize(self, {handle}.remove)"))
    yield candidate.require_calls(project.calls_of(owner.name.value), "it may count on hooks that outlive the object")


def drop_finished_group(evidence: Evidence) -> Iterator[Candidate]:
    """A parameter group of a module that is made for one stretch of training, and that only a local name has."""
    project, kept = evidence.project, evidence.statement
    added = project.calls_of("add_param_group")
    optimizer = receiver(added[0]) if len(added) == 1 and evidence.is_at(added[0]) else None
    owners = [owner for call in calls(kept, "parameters") if isinstance(owner := receiver(call), cst.Name)]
    variable = project.variable(owners[0]) if len(owners) == 1 else None
    setters = project.assignments(variable) if variable else []
    is_made_here = len(setters) == 1 and project.line_of(setters[0]) in project.block_of(kept)
    if not optimizer or find(optimizer, cst.Call) or not is_made_here or not (later := project.lines_after(kept)):
        return
    if not variable or not all(is_only_looked_at(project, read) for read in project.reads(variable)):
        return
    each = project.fresh_name(kept, "parameter")
    loop = statement(f'for {each} in X.param_groups.pop()["params"]:\n    X.state.pop({each}, None)', X=optimizer)
    candidate = Candidate(project, f"take the group of `{code(owners[0])}` out of the optimizer once it is trained")
    candidate.risk = f"`{code(owners[0])}` is then no longer trained afterwards"
    candidate.needs_whole_run = f"the run was cut short, and `{code(owners[0])}` may be trained again later"
    whole = (call for name in ("state_dict", "step") for call in project.calls_of(name))
    candidate.require_runs((*whole, *project.references("param_groups")), "it may need every group")
    yield candidate.insert_last(later[-1], loop, lambda ending: bool(calls(ending, "step")))
