"""State that outlives its step: an attribute that could be a local, a carried state, a parameter updated by hand."""

from __future__ import annotations

import keyword
from collections.abc import Iterator
from functools import partial

import libcst as cst

from caulk.fix.candidate import Candidate, statement
from caulk.fix.exposure import exposure_of
from caulk.fix.facts import Evidence
from caulk.fix.flow import backward_calls
from caulk.fix.rules.stored import conversion, has, has_history
from caulk.fix.syntax import code, mentions, targets
from caulk.fix.uses import require_gradients_checked


def make_local(evidence: Evidence) -> Iterator[Candidate]:
    project, kept = evidence.project, evidence.statement
    function = project.enclosing(kept, cst.FunctionDef)
    for target in targets(kept) if function and not isinstance(kept, cst.AugAssign) else ():
        variable = project.variable(target)
        if not isinstance(target, cst.Attribute) or not variable or variable.name not in evidence.holder_words:
            continue
        reads = project.reads(variable)
        later = project.lines_after(kept)
        own = [
            read
            for read in reads
            if code(read) == code(target) and any(project.is_inside(read, line) for line in later)
        ]
        name = variable.name.lstrip("_")
        name = project.fresh_name(kept, name if name.isidentifier() and not keyword.iskeyword(name) else "value")
        candidate = Candidate(project, f"make `{code(target)}` a local, since nothing else reads it")
        for node in (target, *own):
            candidate.replace(node, cst.Name(name))
        is_private = not project.is_named_in_a_string(variable.name) and not exposure_of(project, variable).places
        if len(own) == len(reads) and is_private:
            candidate.suits_any_caller = True
            if own or len(targets(kept)) > 1 or not isinstance(getattr(kept, "value", None), cst.Name):
                yield candidate
            else:
                yield Candidate(project, f"drop `{code(kept)}`, since nothing reads it", suits_any_caller=True).remove(
                    kept
                )
        elif own:
            candidate.title = f"compute with a local, and keep `{name}.detach()` in `{code(target)}`"
            candidate.insert_after(kept, statement(f"X = {name}.detach()", X=target))
            yield require_gradients_checked(
                candidate, [*(r for r in reads if r not in own), *exposure_of(project, variable).views], kept
            )


def carried_names(evidence: Evidence) -> list[cst.BaseExpression]:
    """What the keeping line assigns, and the holder's path names or the line itself reads."""
    kept = evidence.statement
    value = getattr(kept, "value", None)
    places = [t for t in targets(kept) if has(evidence.facts_of_name(code(t)), has_history)]
    fed_back = [t for t in places if value and mentions(value, code(t))]
    return fed_back or [t for t in places if code(t).split(".")[-1] in evidence.holder_words]


def detach_carried(evidence: Evidence) -> Iterator[Candidate]:
    project, kept = evidence.project, evidence.statement
    if not (names := carried_names(evidence)):
        return
    passes = backward_calls(project.unit_of(kept))
    function = project.enclosing(kept, cst.FunctionDef)
    places: list[tuple[cst.CSTNode, bool]] = [(passes[-1], True)] if passes else []
    if function and not passes and all(isinstance(name, cst.Attribute) for name in names):
        places.append((project.outermost_loop(kept), False))
    for place, comes_after in [*places, (kept, True)]:
        listed = " and ".join(f"`{code(name)}`" for name in names)
        candidate = Candidate(project, f"detach {listed} at each step")
        candidate.risk = "gradients no longer reach back into earlier steps (truncated backpropagation)"
        for name in names:
            facts = {f for f in evidence.facts_of_name(code(name)) if not comes_after or "NoneType" not in f.types}
            value = conversion(facts, has_history, lambda _: ".detach()", "X", partial(candidate.imported, kept))
            (candidate.insert_after if comes_after else candidate.insert_before)(
                place, statement(f"X = {value}", X=name)
            )
        if len(passes) == 1 and "retain_graph" in code(passes[0]):
            candidate.drop_arguments(passes[0], "retain_graph")
            candidate.title += ", and drop retain_graph"
        reads = [read for name in names if (v := project.variable(name)) for read in project.reads(v)]
        yield require_gradients_checked(candidate, reads, kept)


def restart_parameter(evidence: Evidence) -> Iterator[Candidate]:
    """`w = w - rate * gradient`, where the next step differentiates by `w` again."""
    kept = evidence.statement
    if not isinstance(kept, cst.Assign) or not isinstance(kept.targets[0].target, (cst.Name, cst.Attribute)):
        return
    name = code(kept.targets[0].target)
    began_as_leaf = any(fact.is_leaf and fact.has_history for fact in evidence.facts_of_name(name))
    if began_as_leaf and mentions(kept.value, name) and evidence.has_type(kept.value, "Tensor"):
        candidate = Candidate(evidence.project, f"make each new `{name}` a leaf without history")
        yield require_gradients_checked(candidate.wrap(kept.value, "X.detach().requires_grad_()"), [kept.value])
