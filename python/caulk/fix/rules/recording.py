"""Turns the recording of gradients off around a forward pass or an update that no backward pass follows."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import filterfalse, islice

import libcst as cst

from caulk.fix.candidate import Candidate, expression
from caulk.fix.facts import Evidence
from caulk.fix.flow import FILLERS, backward_calls
from caulk.fix.project import Project
from caulk.fix.syntax import calls, descendants, find, last_name, targets
from caulk.fix.uses import live_backward_calls, require_gradients_checked

# Training runs these too.
MODEL_METHODS = ("forward", "__call__", "__init__")
TRAINING_METHODS = ("training_step", "compute_loss")
MAX_REGIONS = 2


def trains(project: Project, node: cst.CSTNode, depth: int = 3) -> bool:
    """Whether it runs a backward pass or an optimizer, itself or through the user's functions."""
    if backward_calls(node) or calls(node, "zero_grad") or any(not call.args for call in calls(node, "step")):
        return True
    if isinstance(node, cst.FunctionDef) and node.name.value in TRAINING_METHODS:
        return True
    names = {last_name(call) for call in find(node, cst.Call)} - {"", "train"} if depth else set()
    callees = (found for name in names for found in project.definitions_of(name) if isinstance(found, cst.FunctionDef))
    return any(trains(project, callee, depth - 1) for callee in callees)


def values_leaving(node: cst.CSTNode) -> list[cst.CSTNode]:
    kinds = (cst.Assign, cst.AugAssign, cst.AnnAssign, cst.Return, cst.Yield, cst.Arg)
    return [inner.value for inner in descendants(node) if isinstance(inner, kinds) and inner.value]


def callees(project: Project, region: cst.CSTNode) -> list[cst.FunctionDef]:
    """The user's functions that it may run, however deep, and those of any model."""
    found: list[cst.FunctionDef] = []
    names, waiting = {"", "train"}, ["forward", "__call__", *map(last_name, find(region, cst.Call))]
    while waiting:
        if (name := waiting.pop()) not in names:
            names.add(name)
            functions = [f for f in project.definitions_of(name) if isinstance(f, cst.FunctionDef)]
            found += functions
            waiting += (last_name(call) for function in functions for call in find(function, cst.Call))
    return found


def is_in_function_that_is_handed_on(project: Project, node: cst.CSTNode) -> bool:
    """Through a table or an argument, any code may call it."""
    function = project.function_of(node)
    named = project.references(function.name.value) if function else []
    values = (project.variable(name) for name in named if isinstance(name, cst.Name) and not project.call_of(name))
    return any(value and not value.scope for value in values)


def values_left_behind(project: Project, function: cst.FunctionDef) -> Iterator[cst.CSTNode]:
    """What it keeps in attributes, globals and their containers."""
    for node in descendants(function):
        is_adding = isinstance(node, cst.Call) and last_name(node) in FILLERS
        changed = map(project.variable, [node] if is_adding else targets(node))
        if any(variable and not variable.scope for variable in changed):
            yield from values_leaving(node)


def without_recording(project: Project, region: cst.CSTNode) -> Candidate:
    candidate = Candidate(project, "")
    call = f"{candidate.imported(region, 'torch')}.no_grad()"
    if isinstance(region, cst.FunctionDef):
        candidate.title = f"run `{region.name.value}` under torch.no_grad()"
        candidate.rewrite(
            region, lambda old: old.with_changes(decorators=[*old.decorators, cst.Decorator(expression(call))])
        )
    else:
        what = "loop" if isinstance(region, (cst.For, cst.While)) else "line"
        candidate.title = f"run the {what} at {project.where(region)} under torch.no_grad()"
        candidate.enclose(region, f"with {call}: pass")
    with project.changing(region):
        inner = callees(project, region)
        passes = [call for function in inner for call in backward_calls(function)]
        passes += (call for call in live_backward_calls(project) if is_in_function_that_is_handed_on(project, call))
        candidate.require_runs(filterfalse(project.is_outside, passes), "it would find nothing recorded")
        left = [value for function in inner for value in values_left_behind(project, function)]
        return require_gradients_checked(candidate, [*values_leaving(region), *left], region)


def regions(evidence: Evidence, start: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """A function, loop or line in each frame on the way out from the statement, as far as the code that trains."""
    project = evidence.project
    for statement in (start, *evidence.callers(start)):
        function = project.enclosing(statement, cst.FunctionDef)
        if function and function.name.value in MODEL_METHODS:
            continue
        is_last = trains(project, project.unit_of(statement))
        around = [project.line_of(statement), *project.loops_around(statement)]
        # A `with` that a generator leaves open would turn recording off for its consumer.
        around = [node for node in around if not trains(project, node) and not find(node, cst.Yield)]
        if function and not is_last:
            yield function
        elif around:
            yield around[-1]
        if is_last:
            return


def forward_passes(evidence: Evidence) -> list[cst.CSTNode]:
    made = evidence.allocation or evidence.statement
    if backward_calls(made):
        return []
    # The allocating line may first have run for another caller, such as the training of a teacher.
    starts = [made] if backward_calls(evidence.statement) else [made, evidence.statement]
    return list(dict.fromkeys(region for start in starts for region in islice(regions(evidence, start), MAX_REGIONS)))


def no_grad_evaluation(evidence: Evidence) -> Iterator[Candidate]:
    """Around the whole function or loop that made the graph."""
    for region in forward_passes(evidence):
        if isinstance(region, (cst.FunctionDef, cst.For, cst.While)):
            yield without_recording(evidence.project, region)


def no_grad_call(evidence: Evidence) -> Iterator[Candidate]:
    """Around the one line in a training loop that made it."""
    for region in forward_passes(evidence):
        if not isinstance(region, (cst.FunctionDef, cst.For, cst.While)):
            yield without_recording(evidence.project, region)


def no_grad_update(evidence: Evidence) -> Iterator[Candidate]:
    """Around the line that chains each step to the last."""
    project, kept = evidence.project, evidence.statement
    if evidence.is_leak and not trains(project, kept) and not find(kept, cst.Yield):
        yield without_recording(project, project.line_of(kept))
