"""Changes what the keeping line stores: a number, a detached tensor or a copy, in place of what drags more along."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import libcst as cst

from caulk.fix.candidate import ATOMS, Candidate, assignment, expression
from caulk.fix.facts import Evidence, Fact
from caulk.fix.flow import ADDERS, PUSHERS, backward_calls, parameters_taking
from caulk.fix.rules import terms
from caulk.fix.scalars import Rank
from caulk.fix.syntax import calls, code, descendants, find, last_name, mentions, receiver, targets
from caulk.fix.uses import NewType, require_gradients_checked

Wanted = Callable[[Fact], bool]
Suffix = Callable[[set[Fact]], str]
KEEP_ARGUMENTS = {"dict", "list", "tuple", "partial", "update", "__setitem__", "setattr", "zip", "enumerate", *ADDERS}
CONVERSIONS = {"numpy", "cpu", "detach", "data", "clone"}


def has(facts: Iterable[Fact], wanted: Wanted) -> bool:
    return any(wanted(fact) or has(fact.items, wanted) for fact in facts)


def parts_of(evidence: Evidence, node: cst.CSTNode, is_own_past: bool) -> list[cst.BaseExpression]:
    """The expressions whose values end up in this one's."""
    is_data = evidence.has_type(node, "Tensor", "ndarray")
    if isinstance(node, (cst.Tuple, cst.List, cst.Dict)):
        return [element.value for element in node.elements]
    if isinstance(node, (cst.ListComp, cst.GeneratorExp, cst.DictComp)):
        return [node.value if isinstance(node, cst.DictComp) else node.elt]
    if isinstance(node, cst.Lambda):
        return [node.body]
    if isinstance(node, cst.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, cst.BinaryOperation):
        sides = [node.left, node.right]
        is_scaling = sum(evidence.has_type(side, "Tensor") for side in sides) == 1
        return sides if is_own_past or is_scaling or not is_data else []
    if isinstance(node, cst.Call) and (is_own_past or not is_data):
        owner = receiver(node) if is_own_past and is_data else None
        # A function need not keep its arguments, so only a class and a few others are looked into.
        is_made_of_them = is_own_past or last_name(node)[:1].isupper() or last_name(node) in KEEP_ARGUMENTS
        return [*([owner] if owner else []), *(arg.value for arg in node.args)] if is_made_of_them else []
    return []


def leaves(evidence: Evidence, wanted: Wanted, statement: cst.CSTNode) -> list[cst.BaseExpression]:
    """The narrowest expressions through which the wanted values get into the holder."""
    holders = [code(target) for target in targets(statement)]
    value = getattr(statement, "value", None)
    is_call = isinstance(statement, cst.Expr) and isinstance(value, cst.Call)
    waiting = [arg.value for arg in value.args] if is_call and value else [value] if value else []
    holders += [code(call.args[0].value) for call in calls(statement, *PUSHERS) if call.args]
    if (
        evidence.calls_library
        and not is_call
        and not set(map(last_name, targets(statement))) & set(evidence.holder_words)
    ):
        # What the line assigns is the program's own, and the library keeps only what it is given.
        of_objects = (
            call for call in find(statement, cst.Call) if not evidence.project.origin(call).startswith("torch.")
        )
        waiting = [arg.value for call in of_objects for arg in call.args]
    found = []
    while waiting:
        node = waiting.pop(0)
        facts = evidence.facts(node)
        if code(node) in holders or (evidence.has_type(node, "Tensor", "ndarray") and not has(facts, wanted)):
            continue
        parts = parts_of(evidence, node, mentions(node, *holders))
        is_plain = all(f.is_tensor or f.is_array or f.types[0] in ("tuple", "list", "dict") for f in facts)
        if not parts and isinstance(node, cst.Name) and not is_plain and not any(map(wanted, facts)):
            variable = evidence.project.variable(node)
            made = [s.value for s in evidence.project.assignments(variable)] if variable else []
            parts = parts_of(evidence, made[0], False) if len(made) == 1 and made[0] else []
        if parts:
            waiting += parts
        elif has(facts, wanted):
            found.append(node)
    return found


def conversion(facts: set[Fact], wanted: Wanted, suffix: Suffix, name: str, imported: Callable[[str], str]) -> str:
    """A template that applies the suffix to the wanted values in `name`, whatever contains them."""
    if chosen := {fact for fact in facts if wanted(fact)}:
        is_mixed = any(fact.is_tensor for fact in chosen) and not all(fact.is_tensor for fact in facts)
        return name + suffix(chosen) + (f" if {imported('torch')}.is_tensor({name}) else {name}" if is_mixed else "")
    outer = next(fact for fact in facts if has(fact.items, wanted))
    if outer.fields:
        columns = zip(*(fact.items for fact in facts if fact.fields == outer.fields), strict=True)
        new = (
            f"{field}={conversion(set(column), wanted, suffix, f'{name}.{field}', imported)}"
            for field, column in zip(outer.fields, columns, strict=True)
            if has(column, wanted)
        )
        converted = f"{imported('dataclasses')}.replace({name}, {', '.join(new)})"
    else:
        item = "part" if name != "part" else "piece"
        inner = conversion({each for fact in facts for each in fact.items}, wanted, suffix, item, imported)
        if "dict" in outer.types:
            converted = f"{{key: {inner} for key, {item} in {name}.items()}}"
        elif "list" in outer.types:
            converted = f"[{inner} for {item} in {name}]"
        else:
            converted = f"{'tuple' if outer.types[0] == 'tuple' else f'{name}._make'}({inner} for {item} in {name})"
    return f"{name} and {converted}" if any("NoneType" in fact.types for fact in facts) else converted


def without_conversions(node: cst.BaseExpression) -> cst.BaseExpression:
    while last_name(node) in CONVERSIONS and not (isinstance(node, cst.Call) and node.args):
        method = node.func if isinstance(node, cst.Call) else node
        if not isinstance(method, cst.Attribute):
            break
        node = method.value
    return node


def is_copied(evidence: Evidence, node: cst.CSTNode) -> bool:
    """Whether its values go into another tensor, as by torch.cat, lerp_ or an assignment to a slice."""
    statement = evidence.project.small_statement_of(node)
    call = evidence.project.enclosing(node, cst.Call)
    if call and last_name(call) not in ADDERS and evidence.has_type(call, "Tensor"):
        return True
    return any(isinstance(t, cst.Subscript) and evidence.has_type(t.value, "Tensor") for t in targets(statement))


def has_effects(node: cst.CSTNode) -> bool:
    return any(isinstance(part, (cst.Call, cst.Await, cst.Yield)) for part in descendants(node))


def evaluated_once(candidate: Candidate, node: cst.BaseExpression, template: str, number: int) -> str:
    """The value gets a name: on a line of its own, if nothing that comes before it in the statement could tell."""
    project = candidate.project
    line, name = project.line_of(node), project.fresh_name(node, "result" + "_" * number)
    template = re.sub(r"\bX\b", name, template)
    around = [above for above in project.ancestors(node) if project.is_inside(above, line)]
    beside = [part for above in around for part in above.children if part is not node and part not in around]
    is_conditional = any(
        isinstance(above, (cst.Lambda, cst.BaseComp, cst.IfExp, cst.BooleanOperation)) for above in around
    )
    if (
        not isinstance(line, cst.SimpleStatementLine)
        or len(line.body) > 1
        or is_conditional
        or any(map(has_effects, beside))
    ):
        return f"(lambda {name}: {template})(X)"
    candidate.insert_before(node, cst.SimpleStatementLine([assignment(name, node)]))
    return template


def convert(
    evidence: Evidence, nodes: list[cst.BaseExpression], wanted: Wanted, suffix: Suffix, guarded: bool = False
) -> Candidate:
    project = evidence.project
    candidate = Candidate(project, "")
    titles: list[str] = []
    for node in nodes:
        facts = evidence.facts(node) | ({Fact(("float",))} if guarded else set())
        if is_copied(evidence, node):
            facts = {replace(fact, is_pinning=fact.is_pinning and wanted is not has_history) for fact in facts}
        template = conversion(facts, wanted, suffix, "X", partial(candidate.imported, node))
        is_inside_a_sum = isinstance(project.parents[node], (cst.BinaryOperation, cst.IfExp))
        template = f"({template})" if is_inside_a_sum and " " in template and template[0] == "X" else template
        if has_effects(node) and len(re.findall(r"\bX\b", template)) > 1:
            template = evaluated_once(candidate, node, template, len(titles))

        def rewrite(old: cst.BaseExpression, template: str = template) -> cst.BaseExpression:
            # Parentheses that only lay a name out over lines stay outside.
            layout = {"lpar": old.lpar, "rpar": old.rpar} if old.lpar and isinstance(old, ATOMS) else {}
            old = old.with_changes(lpar=(), rpar=()) if layout else old
            new = expression(template, X=without_conversions(old) if template == "X.item()" else old)
            return new.with_changes(**layout)

        candidate.rewrite(node, rewrite)
        titles.append(f"`{code(rewrite(node).with_changes(lpar=(), rpar=()))}`")
    candidate.title = f"use {' and '.join(dict.fromkeys(titles))} at {project.where(nodes[0])}"
    if not guarded:
        candidate.require_runs(other_sources(evidence, nodes), "it may give something that is no tensor")
    return candidate


def other_sources(evidence: Evidence, nodes: list[cst.BaseExpression]) -> list[cst.CSTNode]:
    """Where else these variables get a value: from a constant, or from another call of the function."""
    project = evidence.project
    found: list[cst.CSTNode] = []
    for node in nodes:
        variable = project.variable(node) if isinstance(node, cst.Name) else None
        if not variable:
            continue
        values = (statement.value for statement in project.assignments(variable))
        found += [v for v in values if isinstance(v, cst.BaseNumber) or (v and code(v) == "None")]
        function = project.enclosing(node, cst.FunctionDef)
        if function and mentions(function.params, variable.name):
            found += [call.func for call in project.calls_of(function.name.value) if call.args]
    return found


def as_numbers(
    evidence: Evidence, nodes: list[cst.BaseExpression], wanted: Wanted, rest: Suffix
) -> Iterator[Candidate]:
    project = evidence.project
    scalars = [node for node in nodes if has(evidence.facts(node), lambda fact: wanted(fact) and fact.is_scalar)]
    if evidence.is_upstream or any(is_copied(evidence, node) for node in scalars):
        return
    uses = NewType(project, [node for node in scalars if not any(fact.items for fact in evidence.facts(node))])
    inside = [node for node in scalars if any(fact.items for fact in evidence.facts(node))]
    uses_inside = NewType(project, inside, depth=None)
    rank = Rank(project, scalars)
    if scalars and not uses.is_refused and not rank.may_vary:
        candidate = convert(evidence, nodes, wanted, lambda f: ".item()" if all(x.is_scalar for x in f) else rest(f))
        candidate.require_runs([*uses.must_run(), *uses_inside.must_run()], "it may need a tensor")
        yield candidate.require_runs(rank.must_run, "it may give more than one number")


def detached(facts: set[Fact]) -> str:
    return ".detach().clone()" if any(fact.is_pinning for fact in facts) else ".detach()"


def has_history(fact: Fact) -> bool:
    return fact.has_history


def twins(evidence: Evidence) -> list[cst.CSTNode]:
    """The neighbours that do the same to another attribute of the same object. They often share one graph."""

    def shape(statement: cst.CSTNode) -> tuple[type, str, str] | None:
        value = getattr(statement, "value", None)
        is_call = isinstance(statement, cst.Expr) and isinstance(value, cst.Call)
        changed = receiver(value) if is_call and value else next(iter(targets(statement)), None)
        while isinstance(changed, cst.Call) and last_name(changed).endswith("_"):
            changed = receiver(changed)
        if not isinstance(changed, cst.Attribute):
            return None
        return type(statement), code(changed.value), last_name(value) if is_call and value else ""

    own = shape(evidence.statement)
    lines = evidence.project.block_of(evidence.statement)
    others = (line.body[0] for line in lines if isinstance(line, cst.SimpleStatementLine))
    return [other for other in others if own and shape(other) == own]


def cut_history(evidence: Evidence) -> Iterator[Candidate]:
    if backward_calls(evidence.statement) or (not evidence.is_leak and any(terms.backward_each(evidence))):
        return
    nodes = leaves(evidence, has_history, evidence.statement)
    all_nodes = [node for twin in twins(evidence) for node in leaves(evidence, has_history, twin)]
    # Other callers may need the history, and they keep it if only those that ran are changed.
    at_callers: list[Candidate] = []
    if given := arguments_behind(evidence, nodes):
        with evidence.project.changing(given[0]):
            at_callers = list(cuts(evidence, given))
    # Where the others pass numbers, the one that passes a tensor is the fault.
    if len(given) == 1 and any(evidence.has_type(node, "float", "int") for node in nodes):
        yield from at_callers
    for chosen in [all_nodes, nodes] if len(all_nodes) > len(nodes) else [nodes] if nodes else []:
        yield from cuts(evidence, chosen)
    if other_sources(evidence, nodes) and all(evidence.has_type(node, "Tensor") for node in nodes):
        yield require_gradients_checked(convert(evidence, nodes, has_history, detached, guarded=True), nodes)
    yield from at_callers


def cuts(evidence: Evidence, nodes: list[cst.BaseExpression]) -> Iterator[Candidate]:
    candidates = [*as_numbers(evidence, nodes, has_history, detached), convert(evidence, nodes, has_history, detached)]
    # `.item()` would cut a compiled graph in two.
    is_compiled = any(fact.is_compiled for node in nodes for fact in evidence.facts(node))
    for candidate in reversed(candidates) if is_compiled else candidates:
        yield require_gradients_checked(candidate, nodes)


def arguments_behind(evidence: Evidence, nodes: list[cst.BaseExpression]) -> list[cst.BaseExpression]:
    """Where the nodes are parameters: the arguments that brought them history, which inherit what probes saw."""
    project = evidence.project
    found: dict[cst.BaseExpression, None] = {}
    for node in nodes:
        function, variable = project.enclosing(node, cst.FunctionDef), project.variable(node)
        if not function or not variable or not isinstance(node, cst.Name) or project.assignments(variable):
            return []
        owner = project.enclosing(function, cst.ClassDef)
        name = owner.name.value if owner and function.name.value == "__init__" else function.name.value
        for fact, stack in evidence.stacks[node]:
            callers = evidence.statements_in(stack, function)[:1] if has([fact], has_history) else []
            for call in (call for caller in callers for call in calls(caller, name)):
                for arg in call.args:
                    if any(p.name.value == node.value for p in parameters_taking(function, call, arg)):
                        evidence.seen[arg.value].add(fact)
                        found[arg.value] = None
    return list(found)


def writes_in_place(evidence: Evidence, views: list[cst.BaseExpression]) -> Iterator[cst.CSTNode]:
    """To the variables that the views are taken from, in the same function."""
    project = evidence.project
    bases = {variable for view in views if (variable := project.variable(view))}
    for node in descendants(project.unit_of(evidence.statement)):
        if isinstance(node, (cst.Assign, cst.AugAssign)):
            written = (t for t in targets(node) if isinstance(node, cst.AugAssign) or isinstance(t, cst.Subscript))
            yield from [node.value] * any(project.variable(target) in bases for target in written)
        elif isinstance(node, cst.Call) and re.search(r"[^_]_$", last_name(node)) and project.variable(node) in bases:
            yield node


def copy_views(evidence: Evidence) -> Iterator[Candidate]:
    def is_pinning(fact: Fact) -> bool:
        return fact.is_pinning

    def copied(facts: set[Fact]) -> str:
        has_graph = any(fact.has_history for fact in facts)
        return ".copy()" if any(f.is_array for f in facts) else ".detach().clone()" if has_graph else ".clone()"

    if nodes := leaves(evidence, is_pinning, evidence.statement):
        for candidate in (
            *as_numbers(evidence, nodes, is_pinning, copied),
            convert(evidence, nodes, is_pinning, copied),
        ):
            candidate.require_runs(writes_in_place(evidence, nodes), "a view would see what it writes")
            yield require_gradients_checked(candidate, nodes)


def keep_numbers(evidence: Evidence) -> Iterator[Candidate]:
    def is_scalar(fact: Fact) -> bool:
        return fact.is_scalar

    nodes = leaves(evidence, is_scalar, evidence.statement)
    for candidate in as_numbers(evidence, nodes, is_scalar, detached):
        yield require_gradients_checked(candidate, nodes)


def drop_tracebacks(evidence: Evidence) -> Iterator[Candidate]:
    def is_exception(fact: Fact) -> bool:
        return "BaseException" in fact.types

    found = leaves(evidence, is_exception, evidence.statement)
    if not (nodes := [node for node in found if evidence.has_type(node, "BaseException")]):
        return
    for template in ("X.with_traceback(None)", "str(X)"):
        title = f"use `{code(expression(template, X=nodes[0]))}` at {evidence.project.where(nodes[0])}"
        candidate = Candidate(evidence.project, title, remark="the stored exceptions no longer say where they arose")
        for node in nodes:
            candidate.wrap(node, template)
        if template == "str(X)":
            candidate.require_runs(NewType(evidence.project, nodes, depth=None).must_run(), "it may need an exception")
        yield candidate
