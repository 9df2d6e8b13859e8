"""Reference cycles: through a custom function's ctx, a tensor's own hook, or plain Python objects."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import libcst as cst

from caulk.fix.candidate import Candidate, expression, statement
from caulk.fix.exposure import exposure_of
from caulk.fix.facts import Evidence, Fact
from caulk.fix.project import Project
from caulk.fix.rules.stored import convert, leaves
from caulk.fix.syntax import calls, code, descendants, find, last_name, mentions, pairs, targets
from caulk.fix.uses import live_backward_calls


def is_tensor(fact: Fact) -> bool:
    return fact.is_tensor


def context_of(function: cst.FunctionDef) -> str:
    return function.params.params[0].name.value if function.params.params else ""


def read_saved(candidate: Candidate, backward: cst.FunctionDef, attributes: list[str]) -> None:
    project, context = candidate.project, context_of(backward)
    wanted = [f"{context}.{attribute}" for attribute in attributes]
    for assignment in find(backward, cst.Assign):
        if [code(value) for _, value in pairs(assignment)] == wanted and len(wanted) > 1:
            candidate.replace(assignment.value, expression(f"{context}.saved_tensors"))
            return
    names = {}
    for assignment in find(backward, cst.Assign):
        taken = pairs(assignment)
        if taken and all(code(value) in wanted and isinstance(place, cst.Name) for place, value in taken):
            names.update({code(value): code(place) for place, value in taken})
            candidate.remove(assignment)
    for attribute, text in zip(attributes, wanted, strict=True):
        names.setdefault(text, project.fresh_name(backward.body, attribute))
    for node in find(backward, cst.Attribute):
        if code(node) in names:
            candidate.replace(node, cst.Name(names[code(node)]))
    unpacked = ", ".join(names[text] for text in wanted) if len(wanted) > 1 else f"({names[wanted[0]]},)"
    first = backward.body.body[backward.get_docstring() is not None]
    candidate.insert_before(first, statement(f"{unpacked} = {context}.saved_tensors"))


def save_for_backward(evidence: Evidence) -> Iterator[Candidate]:
    project = evidence.project
    forward = project.enclosing(evidence.statement, cst.FunctionDef)
    owner = project.enclosing(evidence.statement, cst.ClassDef)
    backwards = [f for f in find(owner, cst.FunctionDef) if f.name.value == "backward"] if owner else []
    if not forward or not backwards:
        return
    context = context_of(forward)
    saved: dict[cst.Assign, list[tuple[str, cst.BaseExpression]]] = {}
    for assignment in find(forward, cst.Assign):
        on_context = [(p, v) for p, v in pairs(assignment) if isinstance(p, cst.Attribute) and code(p.value) == context]
        if tensors := [(p.attr.value, v) for p, v in on_context if evidence.has_type(v, "Tensor")]:
            saved[assignment] = tensors
    everything = [pair for tensors in saved.values() for pair in tensors]
    is_simple = all(len(tensors) == len(targets(assignment)) for assignment, tensors in saved.items())
    is_read_here = any(
        mentions(a.value, f"{context}.{name}") for a in find(forward, cst.Assign) for name, _ in everything
    )
    if saved and is_simple and not is_read_here and not calls(forward, "save_for_backward"):
        listed = " and ".join(f"`{context}.{name}`" for name, _ in everything)
        candidate = Candidate(project, f"keep {listed} with save_for_backward")
        for assignment in saved:
            candidate.remove(assignment)
        parts = {f"X{n}": value for n, (_, value) in enumerate(everything)}
        candidate.insert_after([*saved][-1], statement(f"{context}.save_for_backward({', '.join(parts)})", **parts))
        read_saved(candidate, backwards[0], [name for name, _ in everything])
        yield candidate
    stores = [a for a in find(forward, cst.Assign) if any(code(t).startswith(f"{context}.") for t in targets(a))]
    if nodes := [node for store in stores for node in leaves(evidence, is_tensor, store)]:
        yield convert(evidence, nodes, is_tensor, lambda _: ".detach()")


def is_computed(evidence: Evidence, name: str) -> bool:
    return any(fact.has_history and not fact.is_leaf for fact in evidence.facts_of_name(name))


def default_parameter(name: str, value: str) -> cst.Param:
    tight = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
    return cst.Param(cst.Name(name), equal=tight, default=expression(value))


def with_more_parameters(new: list[cst.Param], old: cst.Parameters) -> cst.Parameters:
    # Before a `*args`, they would take its values.
    if isinstance(old.star_arg, cst.Param):
        return old.with_changes(kwonly_params=[*old.kwonly_params, *new])
    return old.with_changes(params=[*old.params, *new])


def assigned(statement: cst.CSTNode) -> cst.CSTNode:
    return getattr(statement, "iter", None) or getattr(statement, "value", None) or statement


def detach_in_hook(evidence: Evidence) -> Iterator[Candidate]:
    """A hook that uses the tensor that it is on, or one computed from that, gets a detached one as a default."""
    project = evidence.project
    unit = project.unit_of(evidence.statement)
    for call in calls(evidence.statement, "register_hook", "register_prehook", "register_multi_grad_hook"):
        position = int(last_name(call) == "register_multi_grad_hook")
        given = call.args[position].value if len(call.args) > position else call
        local = [f for f in find(unit, cst.FunctionDef) if f.name.value == code(given)]
        hook = given if isinstance(given, cst.Lambda) else local[0] if local else None
        if not hook:
            continue
        used = dict.fromkeys(
            n.value for n in find(hook.body, cst.Name) if project.is_read(n) and not mentions(hook.params, n.value)
        )
        names = [n for n in used if is_computed(evidence, n)]
        defaults = [default_parameter(n, f"{n}.detach()") for n in names]
        bound = [p for p in hook.params.params if p.default and is_computed(evidence, code(p.default))]
        if names or bound:
            listed = [*names, *(code(p.default or p) for p in bound)]
            candidate = Candidate(project, f"give the hook {' and '.join(f'`{n}.detach()`' for n in listed)}")
            for parameter in bound:
                candidate.wrap(parameter.default or parameter, "X.detach()")
            # A closure sees what its variable is given later, and a default does not.
            later = (
                node
                for node in descendants(unit)
                if targets(node) and project.number_of(node) > project.number_of(hook)
            )
            candidate.require_runs(
                (assigned(node) for node in later if set(map(code, targets(node))) & set(names)),
                "the hook would see its value",
            )
            twice = (call for call in live_backward_calls(project) if mentions(call, "create_graph"))
            candidate.require_runs(twice, "it may differentiate the hook")
            yield candidate.rewrite(hook.params, partial(with_more_parameters, defaults))


def remove_hook_of_last_pass(evidence: Evidence) -> Iterator[Candidate]:
    """A hook that differentiates its own tensor needs that one's history, but only until the next forward pass."""
    project, kept = evidence.project, evidence.statement
    function, owner = project.function_of(kept), project.enclosing(kept, cst.ClassDef)
    if not function or not owner or context_of(function) != "self" or mentions(owner, "self.last_hook"):
        return
    if isinstance(kept, cst.Expr) and last_name(kept.value) == "register_hook" and not project.loops_around(kept):
        candidate = Candidate(project, "remove the last pass's hook before adding the next")
        candidate.risk = "of several forward passes before one backward pass, only the last keeps its hook"
        candidate.needs_whole_run = "the run was cut short, and a later backward pass may follow two forward passes"
        candidate.replace(kept, find(statement("self.last_hook = X", X=kept.value), cst.Assign)[0])
        candidate.insert_before(kept, statement('if hasattr(self, "last_hook"):\n    self.last_hook.remove()'))
        yield candidate.require_runs(live_backward_calls(project), "it may follow two forward passes")


def recursive_functions(project: Project, statements: list[cst.CSTNode]) -> list[cst.FunctionDef]:
    """Nested ones, which reach themselves through their own closure."""
    near = [f for statement in statements for f in find(project.module_of(statement), cst.FunctionDef)]
    nested = (
        f for f in dict.fromkeys(near) if project.enclosing(f, cst.FunctionDef) and mentions(f.body, f.name.value)
    )
    return list(nested)


def forget_recursive_function(evidence: Evidence) -> Iterator[Candidate]:
    project = evidence.project
    for function in recursive_functions(project, [evidence.statement])[:2] if "cell" in evidence.holder_words else ():
        name = function.name.value
        if uses := [line for line in project.lines_after(function) if mentions(line, name)]:
            candidate = Candidate(project, f"delete `{name}` after its last call, since it refers to itself")
            yield candidate.insert_last(uses[-1], statement(f"del {name}"), lambda _: True)


def hold_owner_weakly(evidence: Evidence) -> Iterator[Candidate]:
    """A lambda that is kept on `self` and uses it."""
    project, kept = evidence.project, evidence.statement
    target = next(iter(targets(kept)), None)
    variable = project.variable(target) if isinstance(target, cst.Attribute) and code(target.value) == "self" else None
    found = [f for f in find(kept, cst.Lambda) if mentions(f.body, "self") and not mentions(f.params, "self")]
    # A copy of the owner would share the lambda, and outlive what that refers to.
    if not variable or not found or exposure_of(project, variable).places:
        return
    candidate = Candidate(project, f"let the lambda at {project.where(kept)} refer to `self` weakly")
    candidate.remark = f"`{variable.name}` then works only for as long as its owner lives"
    candidate.needs_whole_run = f"the run was cut short, and `{variable.name}` may outlive its owner later"
    proxy = default_parameter("self", f"{candidate.imported(kept, 'weakref')}.proxy(self)")
    for function in found:
        candidate.rewrite(function.params, partial(with_more_parameters, [proxy]))
    yield candidate.require_runs(project.reads(variable), "it may outlive its owner there")


def collect(evidence: Evidence) -> Iterator[Candidate]:
    """In the outermost function's loop, which is cheapest, and else in the next."""
    statements = [*reversed(evidence.callers(evidence.statement)), evidence.statement]
    nests = (evidence.project.loops_around(statement) for statement in statements)
    for loops in [nest for nest in nests if nest and not calls(nest[0], "collect")][:2]:
        yield from collect_in(evidence.project, loops)


def collect_in(project: Project, loops: list[cst.For | cst.While]) -> Iterator[Candidate]:
    if not isinstance(body := loops[0].body, cst.IndentedBlock):
        return
    title = f"collect garbage in each turn of the loop at {project.where(loops[0])}"
    remark = "this leaves the cycle in place; if it is one of yours, breaking it would be faster still"
    candidate = Candidate(project, f"{title}, among new objects only", remark=remark)
    yield candidate.insert_after(body.body[-1], statement(f"{candidate.imported(body, 'gc')}.collect(1)"))
    candidate = Candidate(project, title, remark=remark)
    gc = candidate.imported(body, "gc")
    candidate.insert_before(
        loops[-1], statement(f"{gc}.freeze()  # so that each collection looks only at what is newer")
    )
    yield candidate.insert_after(body.body[-1], statement(f"{gc}.collect()"))


def stop_remembering(evidence: Evidence) -> Iterator[Candidate]:
    """An object that remembers one of its own methods refers to itself. It can look the method up each time."""
    project, kept = evidence.project, evidence.statement
    function, target = project.enclosing(kept, cst.FunctionDef), next(iter(targets(kept)), None)
    variable = project.variable(target) if isinstance(target, cst.Attribute) else None
    if (
        not function
        or not variable
        or not evidence.has_type(getattr(kept, "value", kept), "method", "partial", "function")
    ):
        return
    places = project.occurrences(variable)
    writes = [node for node in places if not project.is_read(node) and project.is_inside(node, function)]
    reads = project.reads(variable)
    if not reads or function.name.value == "__init__" or not all(project.is_inside(read, function) for read in reads):
        return
    local = cst.Name(project.fresh_name(kept, variable.name.strip("_")))
    candidate = Candidate(project, f"keep `{variable.name}` in a local, since it refers to its own object")
    candidate.remark = f"`{function.name.value}` then does its work at each call"
    first = min(map(project.number_of, writes))
    for node in places:
        if project.is_inside(node, function) and project.number_of(node) >= first:
            candidate.replace(node, local)
    yield candidate
