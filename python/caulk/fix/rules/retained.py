"""Graphs that a backward call was told to keep, with retain_graph or create_graph."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import libcst as cst

from caulk.fix.candidate import Candidate, assignment, expression, statement
from caulk.fix.facts import Evidence
from caulk.fix.flow import backward_calls
from caulk.fix.rules.recording import values_leaving
from caulk.fix.rules.stored import conversion, has
from caulk.fix.syntax import calls, code, descendants, find, last_name, receiver, targets
from caulk.fix.uses import NoHistory


def keywords(call: cst.Call) -> list[str]:
    named = [arg.keyword.value for arg in call.args if arg.keyword and code(arg.value) != "False"]
    return [name for name in named if name in ("retain_graph", "create_graph")]


def are_alternatives(evidence: Evidence, a: cst.CSTNode, b: cst.CSTNode) -> bool:
    inside = evidence.project.is_inside
    choices = (node for node in evidence.project.ancestors(a) if isinstance(node, cst.If) and node.orelse)
    return any(inside(b, choice) and inside(a, choice.body) != inside(b, choice.body) for choice in choices)


def drop_keyword(evidence: Evidence) -> Iterator[Candidate]:
    project = evidence.project
    around = backward_calls(project.unit_of(evidence.statement))
    chosen = [call for call in backward_calls(evidence.statement) if keywords(call)]
    for call in chosen or [call for call in around if keywords(call)][-1:]:
        dropped = keywords(call)
        candidate = Candidate(project, f"drop {' and '.join(dropped)} at {project.where(call)}")
        candidate.drop_arguments(call, *dropped)
        # Another pass may share a part of this graph through any value that is made beside it.
        reached = NoHistory(project, values_leaving(project.unit_of(call))).doubtful
        others = [o for o in (*around, *reached) if o is not call and not are_alternatives(evidence, call, o)]
        candidate.require_runs((o for o in others if not project.is_outside(o)), "it may go through this graph again")
        yield candidate.require_calls(
            project.callers(call) if is_given_graph(evidence) else (), "it may go through this graph again"
        )


def is_given_graph(evidence: Evidence) -> bool:
    """Whether the function may get a part of its graph from its caller, who could pass that again."""
    function = evidence.project.enclosing(evidence.statement, cst.FunctionDef)
    names = [parameter.name.value for parameter in find(function.params, cst.Param)] if function else []
    return any(has(evidence.facts_of_name(name), lambda f: f.has_history and not f.is_leaf) for name in names)


def ask_for_gradient(evidence: Evidence, call: cst.Call, reads: list[cst.Attribute]) -> Iterator[Candidate]:
    """`loss.backward(create_graph=True)` for the sake of `x.grad` becomes torch.autograd.grad."""
    project, loss = evidence.project, receiver(call)
    line = project.parents[call]
    if not loss or not isinstance(line, cst.Expr) or len({code(read) for read in reads}) != 1 or len(call.args) != 1:
        return
    is_for_each = any(isinstance(above, cst.BaseComp) for above in project.ancestors(reads[0]))
    if is_for_each or project.loops_around(reads[0]) != project.loops_around(call):
        return
    name = project.fresh_name(call, f"{last_name(reads[0].value) or 'input'}_grad")
    candidate = Candidate(project, f"get `{code(reads[0])}` from torch.autograd.grad, which leaves no .grad behind")
    torch = candidate.imported(call, "torch")
    value = expression(f"{torch}.autograd.grad(L, X, create_graph=True)", L=loss, X=reads[0].value)
    candidate.replace(line, assignment(f"({name},)", value))
    for read in reads:
        candidate.replace(read, cst.Name(name))
    yield candidate


def release_gradients(evidence: Evidence) -> Iterator[Candidate]:
    """With create_graph, a .grad has a history that leads back to its own tensor."""
    project = evidence.project
    unit = project.unit_of(evidence.statement)
    creating = [call for call in backward_calls(unit) if "create_graph" in keywords(call) and last_name(call) != "grad"]
    if not creating:
        return
    grads = [node for node in find(unit, cst.Attribute) if node.attr.value == "grad" and project.is_read(node)]
    grads = [node for node in grads if "autograd" not in code(node)]
    yield from ask_for_gradient(evidence, creating[0], grads)

    candidate = Candidate(project, "set gradients to None, since zeroing one keeps its history")
    for call in calls(project.module_of(unit), "zero_grad"):
        if "set_to_none=False" in code(call):
            candidate.drop_arguments(call, "set_to_none")
    for call in calls(unit, "zero_"):
        grad, line = receiver(call), project.parents[call]
        grad = grad.value if isinstance(grad, cst.Attribute) and grad.attr.value == "data" else grad
        if grad and last_name(grad) == "grad" and isinstance(line, cst.Expr):
            candidate.replace(line, assignment(code(grad), cst.Name("None")))
    if candidate.rewrites:
        yield candidate

    owners = [grad.value for grad in grads] + [o for call in calls(unit, "requires_grad_") if (o := receiver(call))]
    owners += [t for s in find(unit, cst.Assign) if "requires_grad" in code(s.value) for t in targets(s)]
    names = sorted({code(o) for o in owners if isinstance(o, cst.Name) and not evidence.has_type(o, "Parameter")})
    modules = sorted({code(n) for n in evidence.seen if isinstance(n, cst.Name) and evidence.has_type(n, "Optimizer")})
    modules = modules or sorted({code(o) for call in calls(unit, "zero_grad") if (o := receiver(call))})
    # An optimizer clears only the parameters that it was given.
    roots = (word for word in evidence.holder_words[:1] if word not in modules)
    models = [word for word in roots if any("Module" in fact.types for fact in evidence.facts_of_name(word))]
    last = project.block_of(creating[0])[-1]
    zeroings = ([f"{name}.zero_grad()" for name in found] for found in (modules, models))
    for released in ([f"{name}.grad = None" for name in names], *zeroings):
        candidate = Candidate(project, f"add `{'; '.join(released)}` once the gradients are used")
        for text in released:
            candidate.insert_last(last, statement(text), lambda ending: ".grad" in code(ending))
        if released:
            yield candidate


def let_go(evidence: Evidence) -> Iterator[Candidate]:
    """Where the graph must be retained within the step, its names drop it before the next."""
    project = evidence.project
    loops = [loop for loop in project.loops_around(evidence.statement) if calls(loop, "step")]
    if evidence.is_leak or not loops or not isinstance(body := loops[0].body, cst.IndentedBlock):
        return
    assigned = dict.fromkeys(code(t) for node in descendants(body) for t in targets(node) if isinstance(t, cst.Name))
    held = [n for n in assigned if has(evidence.facts_of_name(n), lambda fact: fact.has_history and not fact.is_leaf)]
    candidate = Candidate(project, f"let go of {', '.join(f'`{name}`' for name in held)} at the end of each step")
    deleted = []
    for name in held:
        variable = project.variable(
            next(node for node in find(body, cst.Name) if node.value == name and node in project.contexts)
        )
        if variable and all(project.is_inside(read, body) for read in project.reads(variable)):
            deleted.append(name)
        else:
            facts = evidence.facts_of_name(name)
            value = conversion(
                facts, lambda f: f.has_history, lambda _: ".detach()", name, partial(candidate.imported, body)
            )
            candidate.insert_after(body.body[-1], statement(f"{name} = {value}"))
    if deleted:
        candidate.insert_after(body.body[-1], statement(f"{' = '.join(deleted)} = None"))
    if held:
        yield candidate
