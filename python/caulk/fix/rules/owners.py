"""Holders inside an object that the keeping line only calls, often a library's. The caller empties or detaches them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

import libcst as cst

from caulk.fix.candidate import Candidate, statement
from caulk.fix.facts import Evidence, Fact
from caulk.fix.flow import backward_calls
from caulk.fix.holders import Holder, import_roots, uses_of
from caulk.fix.project import Project
from caulk.fix.rules.containers import container_of, picks_among, record_reads
from caulk.fix.rules.recording import MODEL_METHODS
from caulk.fix.rules.stored import conversion, has
from caulk.fix.syntax import calls, code, find, last_name, mentions, receiver, targets
from caulk.fix.uses import live_backward_calls, require_gradients_checked

EMPTYING = re.compile(r"\.(reset|clear|empty|flush|free)\w*$")
DETACHING = re.compile(r"\.(detach|reset)\w*$")
TRUNCATION = "gradients no longer reach back into earlier steps (truncated backpropagation)"
MAX_WAYS = 2


def is_computed(fact: Fact) -> bool:
    return fact.has_history and not fact.is_leaf


def frames(evidence: Evidence) -> Iterator[tuple[cst.CSTNode, list[Holder]]]:
    """From the keeping line outwards, those that reach the holder without naming it. A model's own are too early."""
    project = evidence.project
    for caller in (evidence.statement, *evidence.callers(evidence.statement)):
        holders = list(evidence.reached[caller].values())
        function = project.enclosing(caller, cst.FunctionDef)
        is_named = any(last_name(node) in {h.name for h in holders} for node in find(caller, cst.Attribute))
        if holders and not is_named and not (function and function.name.value in MODEL_METHODS):
            yield caller, holders


def end_of_turn(project: Project, caller: cst.CSTNode) -> cst.CSTNode:
    """The last statement of the loop around it, or else of its block."""
    loops = project.loops_around(caller)
    return loops[0].body.body[-1] if loops else project.block_of(caller)[-1]


def on_each(project: Project, near: cst.CSTNode, holders: list[Holder], actions: list[str]) -> list[str]:
    """Statements that do each action, in which @ is the owner. A network's modules get one loop between them."""
    module = project.fresh_name(near, "module")
    lines: dict[str, dict[str, None]] = {}
    for holder, action in zip(holders, actions, strict=True):
        if holder.network and sum((h.network, h.name) == (holder.network, holder.name) for h in holders) > 1:
            test = f'if hasattr({module}, "{holder.name}"):\n        {action.replace("@", module)}'
            lines.setdefault(f"for {module} in {holder.network}.modules():", {})[test] = None
        else:
            lines[action.replace("@", holder.trail[-1])] = {}
    return ["\n    ".join([head, *body]) for head, body in lines.items()]


def methods(holders: list[Holder], kind: re.Pattern[str]) -> list[str]:
    """Those that lie on the way to all of them."""
    return [m for m in holders[0].emptiers if kind.search(m) and all(m in other.emptiers for other in holders)]


def adding(project: Project, title: str, place: cst.CSTNode, lines: list[str], holders: list[Holder]) -> Candidate:
    candidate = import_roots(Candidate(project, title), place, holders)
    for line in lines:
        candidate.insert_last(place, statement(line), lambda ending: bool(find(ending, cst.Call)))
    return candidate


def detach_held(evidence: Evidence) -> Iterator[Candidate]:
    project, kept = evidence.project, evidence.statement
    # Where the user's own line sets the holder, that line is the place to change.
    own = {last_name(node) for node in (*targets(kept), *find(kept, cst.Attribute))}
    if any(holder.name in own for reached in evidence.reached.values() for holder in reached.values()):
        return
    for caller, reached in frames(evidence):
        growing = {holder.text for holder in reached if holder.grows}
        lasting = (h for h in reached if not growing.intersection([*h.trail, h.text]))
        if not (holders := [h for h in lasting if has(h.facts, is_computed)]):
            continue
        place, names = end_of_turn(project, caller), " and ".join(dict.fromkeys(f"`{h.name}`" for h in holders))
        title = f"detach {names} after each step"
        candidates = [Candidate(project, title)]
        imported = partial(candidates[0].imported, place)
        values = (conversion(h.facts, is_computed, lambda _: ".detach()", f"@.{h.name}", imported) for h in holders)
        lines = on_each(project, place, holders, [f"@.{h.name} = {v}" for h, v in zip(holders, values, strict=True)])
        for line in lines:
            import_roots(candidates[0], place, holders).insert_last(place, statement(line), lambda _: True)
        if all(h.is_buffer and h.network == holders[0].network for h in holders):
            each = project.fresh_name(place, "buffer")
            loop = f"for {each} in {holders[0].network}.buffers():\n    {each}.detach_()"
            candidates.insert(0, adding(project, f"{title}, with the other buffers", place, [loop], holders))
        for method in methods(holders, DETACHING)[:1]:
            call = adding(project, f"call `{method}()` after each step", place, [f"{method}()"], holders)
            call.is_callers_duty = True
            candidates.insert(0 if "detach" in method else len(candidates), call)
        for candidate in candidates:
            candidate.risk = TRUNCATION
            yield candidate.require_runs(live_backward_calls(project), "it may need the history that is cut")
        return


def is_handed_over(project: Project, node: cst.CSTNode) -> bool:
    """Returned, or given to a call whose result is dropped: by itself, or in a tuple, list or dict."""
    wrappers = (cst.Element, cst.DictElement, cst.Tuple, cst.List, cst.Dict)
    taker = next(above for above in project.ancestors(node) if not isinstance(above, wrappers))
    if not isinstance(taker, cst.Arg):
        return isinstance(taker, cst.Return)
    call = project.parents[taker]
    return isinstance(project.parents[call], cst.Expr) and not backward_calls(call)


def hand_over_detached(evidence: Evidence) -> Iterator[Candidate]:
    """A library that runs the loop gets the loss away from the keeping line: from a callback, or by way of a logger."""
    project = evidence.project
    if not evidence.calls_library or not evidence.allocation:
        return
    unit = project.unit_of(evidence.allocation)
    losses = dict.fromkeys(
        project.variable(loss) for call in calls(unit, "backward") if isinstance(loss := receiver(call), cst.Name)
    )
    reads = [read for loss in losses if loss for read in project.reads(loss) if project.is_inside(read, unit)]
    if given := [
        read
        for read in reads
        if is_handed_over(project, read) and project.small_statement_of(read) is not evidence.statement
    ]:
        candidate = Candidate(project, f"hand over `{code(given[0])}.detach()` at {project.where(given[0])}")
        for read in given:
            candidate.wrap(read, "X.detach()")
        yield require_gradients_checked(candidate, given)


def places_to_empty(project: Project, caller: cst.CSTNode, uses: list[cst.CSTNode]) -> list[tuple[cst.CSTNode, bool]]:
    """After the last other use that is repeated beside it, which reads it; and at the end of each turn."""
    outer = project.outermost_loop(caller)
    others = [use for use in uses if project.is_inside(use, outer) and not project.is_inside(use, caller)]
    if owner := project.enclosing(caller, cst.ClassDef):
        unit = project.unit_of(caller)
        in_class = (use for use in uses if project.is_inside(use, owner) and project.unit_of(use) is not unit)
        others += [use for use in in_class if code(use).startswith("self.")]
    turn = end_of_turn(project, caller)
    readers = [use for use in others if project.line_of(use) not in project.block_of(turn)]
    return [*([(max(readers, key=project.number_of), True)] if readers else []), (turn, False)]


def empty_held(evidence: Evidence) -> Iterator[Candidate]:
    """Only the trial can tell that nothing needs it later, so it has to reach the end, and every use of the owner."""
    project, container = evidence.project, container_of(evidence)
    if container and container.is_shared:
        return
    reads = container.reads if container else []
    for caller, reached in frames(evidence):
        holders = [h for h in reached if h.grows and not h.is_of_optimizer]
        if not any(h.name in evidence.all_holder_words for h in holders):
            continue
        uses = uses_of(project, caller, holders)
        clears = [f"@.{h.name}.{'clear' if has(h.facts, is_container) else 'cache_clear'}()" for h in holders]
        ways = [(f"call `{method}()`", [f"{method}()"]) for method in methods(holders, EMPTYING)[: MAX_WAYS - 1]]
        names = " and ".join(dict.fromkeys(f"`{h.name}`" for h in holders))
        for place, is_reader in places_to_empty(project, caller, uses):
            when = f"once {project.where(place)} has read it" if is_reader else "after each step"
            for what, lines in (*ways, (f"empty {names}", on_each(project, place, holders, clears))):
                candidate = adding(project, f"{what} {when}", place, lines, holders)
                candidate.is_callers_duty = what.startswith("call")
                candidate.needs_whole_run = f"the run was cut short, and something may read all of {names} later"
                if is_reader and all(project.line_of(read) in project.block_of(place) for read in reads):
                    candidate.risk = f"{project.where(place)} then sees only what was added since it last ran"
                if picks_among(project, reads):
                    candidate.changes = "an old item may be the one that is picked in another run"
                yield record_reads(candidate, [*reads, *uses])
        return


def is_container(fact: Fact) -> bool:
    return bool({"list", "dict", "set", "deque"}.intersection(fact.types))


def forget_replaced_parameters(evidence: Evidence) -> Iterator[Candidate]:
    """An optimizer keeps the moments of a parameter that is no longer in any of its groups."""
    project = evidence.project
    for caller in (evidence.statement, *evidence.callers(evidence.statement)):
        for holder in evidence.reached[caller].values():
            if not holder.is_of_optimizer or holder.name != "state" or not holder.grows:
                continue
            optimizer, stale = holder.trail[-1], project.fresh_name(caller, "replaced")
            current = f'{{p for group in {optimizer}.param_groups for p in group["params"]}}'
            loop = f"for {stale} in {holder.text}.keys() - {current}:\n    del {holder.text}[{stale}]"
            title = f"have `{optimizer}` forget the parameters that were replaced"
            candidate = adding(project, title, end_of_turn(project, caller), [loop], [holder])
            # The same parameter may come back, or hand its moments on.
            swaps = (s for s in find(project.module_of(caller), cst.Assign) if "params" in code(targets(s)[0]))
            reads = (project.parents[name] for name in project.named("state"))
            uses = [read for read in reads if isinstance(read, cst.Attribute) and project.is_read(read)]
            candidate.require_runs([s.value for s in swaps], "it may bring a parameter back")
            yield candidate.require_runs((u for u in uses if not mentions(u.value, "self")), "it may need old moments")
            return
