"""Calls backward on each term of a sum, so that only one term's graph is alive at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

import libcst as cst
from libcst import matchers as m

from caulk.fix.candidate import Candidate, expression, operand, statement
from caulk.fix.facts import Evidence
from caulk.fix.flow import backward_calls
from caulk.fix.project import Project
from caulk.fix.syntax import calls, code, descendants, find, last_name, mentions, receiver, targets
from caulk.fix.uses import require_gradients_checked

TERM = "__term__"


def count_of(items: cst.BaseExpression) -> cst.BaseExpression:
    """How many turns a loop over them takes."""
    if isinstance(items, cst.Call) and last_name(items) in ("enumerate", "zip", "tqdm") and items.args:
        return count_of(items.args[0].value)
    if isinstance(items, cst.Call) and code(items.func) == "range" and len(items.args) == 1:
        return operand(items.args[0].value)
    return expression("len(X)", X=items)


def reduced(node: cst.CSTNode) -> tuple[cst.BaseExpression, bool] | None:
    """For the sum or mean of a list: the list, and whether it is the mean."""
    if not isinstance(node, cst.Call) or last_name(node) not in ("sum", "mean"):
        return None
    inner = node.args[0].value if node.args else receiver(node)
    if isinstance(inner, cst.Call) and last_name(inner) == "stack" and inner.args:
        inner = inner.args[0].value
    return (inner, last_name(node) == "mean") if inner else None


class OneTerm(cst.CSTTransformer):
    """Rewrites an expression of the whole sum as what one term adds to it."""

    def __init__(self, known: dict[str, cst.BaseExpression], items: str, count: cst.BaseExpression) -> None:
        self.known, self.items, self.count = known, items, count
        self.steps: list[cst.CSTNode] = []  # the statements that have been inlined

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        new: cst.CSTNode = updated_node
        if (whole := reduced(original_node)) and code(whole[0]) == self.items:
            new = expression(f"({TERM} / N)", N=self.count) if whole[1] else cst.Name(TERM)
        elif code(original_node) == f"len({self.items})":
            new = self.count
        elif isinstance(original_node, (cst.Name, cst.Attribute)) and code(original_node) in self.known:
            new = operand(self.known[code(original_node)])
        return new  # type: ignore[return-value]

    def visit_Attribute_attr(self, node: cst.Attribute) -> None:
        self.known, self.hidden = {}, self.known

    def leave_Attribute_attr(self, node: cst.Attribute) -> None:
        self.known = self.hidden


def backward_of_one_term(
    project: Project, kept: cst.CSTNode, one: OneTerm
) -> tuple[cst.Expr, cst.BaseExpression] | None:
    """The statement that differentiates the sum, and the same call for one term. Assignments between are inlined."""
    for node in descendants(project.enclosing(kept, cst.FunctionDef) or project.module_of(kept)):
        if not isinstance(node, (cst.Assign, cst.AugAssign, cst.Expr)):
            continue
        if project.number_of(node) < project.number_of(kept) or (node is kept and one.known):
            continue
        value = node.value
        if isinstance(node, cst.AugAssign) and isinstance(node.operator, (cst.DivideAssign, cst.MultiplyAssign)):
            sign = "/" if isinstance(node.operator, cst.DivideAssign) else "*"
            value = expression(f"A {sign} B", A=node.target, B=operand(value))
        value = cast(cst.BaseExpression, value.visit(one))
        if not mentions(value, TERM):
            continue
        if isinstance(node, cst.Expr) and backward_calls(node):
            return node, value
        one.steps.append(node)
        one.known.update({code(target): value for target in targets(node)[:1]})
    return None


def with_term(call: cst.BaseExpression, term: cst.BaseExpression) -> cst.BaseStatement:
    filled = m.replace(call, m.Name(TERM), term if f"({TERM})" in code(call) else operand(term))
    return statement("X", X=cast(cst.BaseExpression, filled))


def move_zeroing(candidate: Candidate, first: cst.CSTNode, backward: cst.Expr) -> None:
    """A zero_grad between the terms and the old backward call would now wipe their gradients."""
    project = candidate.project
    between = range(project.number_of(first) + 1, project.number_of(backward))
    for call in calls(project.module_of(backward), "zero_grad"):
        if project.number_of(call) not in between:
            continue
        loops = [loop for loop in project.loops_around(first) if not project.is_inside(backward, loop)]
        steps = [line for line in project.lines_after(backward) if calls(line, "step", "update")]
        candidate.remove(project.parents[call])
        if loops or not steps or project.line_of(first) in project.block_of(backward):
            candidate.insert_before(loops[-1] if loops else first, statement("X", X=call))
        else:
            candidate.insert_after(steps[-1], statement("X", X=call))


def new_candidate(project: Project, name: str, kept: cst.CSTNode, backward: cst.Expr, one: OneTerm) -> Candidate:
    candidate = Candidate(project, f"call backward for each term of `{name}`", reorders=True).remove(backward)
    move_zeroing(candidate, kept, backward)
    # Each term is now differentiated whatever stood around the old call, which is right only for a count of the terms.
    for choice in (above for above in project.ancestors(backward) if isinstance(above, cst.If)):
        if not project.is_inside(kept, choice) and not counts_terms(project, kept, choice.test):
            candidate.changes = f"the terms are then differentiated whatever `{code(choice.test)}` is"
    for step in one.steps:
        guard = project.enclosing(step, cst.If)
        if guard and not project.is_inside(backward, guard) and not project.is_inside(kept, guard):
            candidate.changes = f"`{code(step)}` then counts whatever `{code(guard.test)}` is"
    if (shared := shared_input(project, kept)) and (switch := switch_of_gradients(project)):
        candidate.changes = (
            f"all terms use `{shared}`, whose graph the first would free if `{code(switch)}` gave it one"
        )
    return candidate


def shared_input(project: Project, kept: cst.CSTNode) -> str:
    """What one of the program's own callables made for all the terms, once in each step."""
    loops = project.loops_around(kept)
    is_comprehended = any(isinstance(node, cst.BaseComp) for node in descendants(kept))
    terms = kept if is_comprehended or not loops else loops[0]
    for name in filter(project.is_read, find(terms, cst.Name)):
        variable = project.variable(name)
        for setter in project.assignments(variable) if variable else ():
            makers = (call.func for call in find(setter, cst.Call) if not project.origin(call))
            in_step = project.enclosing(setter, cst.FunctionDef) or project.loops_around(setter)
            is_fed = not project.call_of(name) and not isinstance(project.parents[name], cst.For)
            if in_step and is_fed and not project.is_inside(setter, terms) and any(map(project.variable, makers)):
                return name.value
    return ""


def switch_of_gradients(project: Project) -> cst.CSTNode | None:
    """Where it depends on the run whether something is trained."""
    switches: list[tuple[cst.CSTNode, cst.CSTNode]] = [
        (call, call.args[0].value if call.args else cst.Name("True"))
        for word in ("requires_grad_", "set_grad_enabled")
        for call in project.calls_of(word)
    ]
    setters = (project.small_statement_of(node) for node in project.named("requires_grad"))
    switches += [
        (s, s.value) for s in setters if isinstance(s, cst.Assign) and last_name(targets(s)[0]) == "requires_grad"
    ]
    return next(
        (node for node, value in switches if code(value) not in ("True", "False") or project.enclosing(node, cst.If)),
        None,
    )


def counts_terms(project: Project, kept: cst.CSTNode, test: cst.BaseExpression) -> bool:
    if isinstance(test, cst.BooleanOperation):
        sides = [counts_terms(project, kept, side) for side in (test.left, test.right)]
        return all(sides) if isinstance(test.operator, cst.And) else any(sides)
    steps = (node for loop in project.loops_around(kept) for node in (loop, *find(loop, cst.AugAssign)))
    counters = [code(target) for step in steps if step is not kept for target in targets(step)]
    return bool(find(test, cst.Modulo) or calls(test, "len")) or mentions(test, *counters)


def require_sum_checked(candidate: Candidate, kept: cst.CSTNode, total: cst.CSTNode) -> Candidate:
    """The sum has lost its history, so no other backward call may want it."""
    variable = candidate.project.variable(total)
    reads = candidate.project.reads(variable) if variable else []
    return require_gradients_checked(candidate, reads, kept)


def accumulated(
    evidence: Evidence, total: cst.BaseExpression, term: cst.BaseExpression, is_list: bool
) -> Iterator[Candidate]:
    project, kept = evidence.project, evidence.statement
    loops, variable = project.loops_around(kept), project.variable(total)
    count = count_of(loops[0].iter) if loops and isinstance(loops[0], cst.For) else cst.Name("None")
    one = OneTerm({"": total} if is_list else {code(total): cst.Name(TERM)}, code(total) if is_list else "", count)
    if not variable or not (found := backward_of_one_term(project, kept, one)):
        return
    backward, call = found
    candidate = require_sum_checked(new_candidate(project, code(total), kept, backward, one), kept, total)
    uses = (*project.reads(variable), *one.steps)
    if all(project.is_inside(use, kept) or project.is_inside(use, backward) for use in uses):
        for assignment in project.assignments(variable):
            if assignment is not kept and len(targets(assignment)) == 1:
                candidate.remove(assignment)
        yield candidate.remove(kept).insert_after(kept, with_term(call, term))
        return
    name = term if isinstance(term, cst.Name) else cst.Name(project.fresh_name(kept, "term"))
    if name is not term:
        candidate.insert_before(kept, statement("N = X", N=name, X=term))
    yield candidate.insert_before(kept, with_term(call, name)).rewrite(term, lambda _: expression("N.detach()", N=name))


def comprehended(evidence: Evidence, items: cst.ListComp | cst.GeneratorExp) -> Iterator[Candidate]:
    """`sum(f(x) for x in xs)` becomes a loop, and the sum is then taken of detached terms."""
    project, kept, turn = evidence.project, evidence.statement, items.for_in
    is_named = isinstance(kept, cst.Assign) and kept.value is items
    one = OneTerm({"": items} if is_named else {}, code(targets(kept)[0] if is_named else items), count_of(turn.iter))
    if turn.ifs or turn.inner_for_in or not (found := backward_of_one_term(project, kept, one)):
        return
    backward, call = found
    total = (targets(kept) or [items])[0]
    term, terms = project.fresh_name(kept, "term"), project.fresh_name(kept, "terms")
    candidate = require_sum_checked(new_candidate(project, code(total), kept, backward, one), kept, total)
    body: Sequence[cst.BaseStatement] = [with_term(call, items.elt)]
    if backward is not kept:
        body = [
            statement(f"{term} = X", X=items.elt),
            with_term(call, cst.Name(term)),
            statement(f"{terms}.append({term}.detach())"),
        ]
        candidate.insert_before(kept, statement(f"{terms} = []")).rewrite(items, lambda _: cst.Name(terms))
    yield candidate.insert_before(kept, cst.For(turn.target, turn.iter, cst.IndentedBlock(body)))


def backward_each(evidence: Evidence) -> Iterator[Candidate]:
    kept = evidence.statement
    value = getattr(kept, "value", None)
    if evidence.is_leak or not value:
        return
    comprehensions = [node for node in descendants(kept) if isinstance(node, (cst.ListComp, cst.GeneratorExp))]
    if isinstance(kept, cst.AugAssign) and isinstance(kept.operator, cst.AddAssign):
        yield from accumulated(evidence, kept.target, value, is_list=False)
    elif isinstance(value, cst.BinaryOperation) and isinstance(value.operator, cst.Add) and targets(kept):
        total = targets(kept)[0]
        if code(total) in (code(value.left), code(value.right)):
            term = value.right if code(value.left) == code(total) else value.left
            yield from accumulated(evidence, total, term, is_list=False)
    elif isinstance(value, cst.Call) and last_name(value) == "append" and (items := receiver(value)):
        yield from accumulated(evidence, items, value.args[0].value, is_list=True)
    elif comprehensions:
        yield from comprehended(evidence, comprehensions[0])
