"""Single entries of a container that the program never reads again: they are dropped, or not stored at all."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from caulk.fix.candidate import Candidate, expression, statement
from caulk.fix.facts import Evidence, Fact
from caulk.fix.flow import ADDERS, Depth, Flow, changes_of, deeper, functions_named
from caulk.fix.project import Project
from caulk.fix.rules.containers import Container, container_of, holding_container, record_reads
from caulk.fix.rules.stored import CONVERSIONS, has
from caulk.fix.syntax import calls, code, descendants, find, key_of, last_name, mentions, pairs, receiver, targets

GRADIENTS_ON = "torch.is_grad_enabled()"
# An index that is made of these names the best item so far, so an item that it has passed over never comes back.
PICKERS = {"argmin", "argmax", "min", "max", "index", "int", "item", "tensor", "array", "stack"}
KEEP_ITEMS = {"list", "tuple", "reversed", "tqdm"}
SEE_ALL = (
    cst.FormattedStringExpression,
    cst.Comparison,
    cst.ComparisonTarget,
    cst.StarredElement,
    cst.StarredDictElement,
)
TAKE_APART = (cst.For, cst.CompFor, cst.Subscript, cst.BinaryOperation)
PLAIN_DATA = {"Tensor", "ndarray", "int", "float", "str", "bool", "bytes", "NoneType", "tuple", "list", "dict"}


def names_in(node: cst.CSTNode) -> list[str]:
    return [name.value for name in find(node, cst.Name)]


def binds(loop: cst.CSTNode, key: cst.CSTNode) -> bool:
    return any(code(target) in names_in(key) for node in descendants(loop) for target in targets(node))


def is_run_once_for(project: Project, loop: cst.For, container: Container) -> bool:
    is_beside = project.function_of(loop) is project.function_of(container.node)
    return is_beside and project.loops_around(loop) == project.loops_around(container.node)


def drop_after_last_read(evidence: Evidence) -> Iterator[Candidate]:
    """At the look-up after which the probes saw no other for the same key."""
    project, container = evidence.project, holding_container(evidence)
    if not container or container.is_shared or container.is_cache:
        return
    name, look_ups = code(container.node), evidence.look_ups
    for read in container.reads:
        look_up = project.look_up_in(read) or read
        if read not in look_ups or not (key := key_of(look_up)) or not names_in(key) or find(key, cst.Call):
            continue
        later = [other for other in look_ups if read in look_ups[other].earlier]
        same_key = [loop for loop in project.loops_around(read) if not binds(loop, key)]
        if later and not (same_key and all(project.is_inside(other, same_key[-1]) for other in later)):
            continue
        own_loops = [loop for loop in project.loops_around(read) if isinstance(loop, cst.For)]
        # A loop that is begun again, as in the next epoch, comes to the same keys.
        own_loops = [loop for loop in own_loops if is_run_once_for(project, loop, container)]
        is_unique = any(mentions(loop.iter, name) and code(loop.target) == code(key) for loop in own_loops)
        drop = statement("X[K] = None" if look_ups[read].is_list else "X.pop(K, None)", X=read, K=key)
        title = f"drop each entry of `{name}` after {project.where(read)}, the last line that reads it"
        candidate = Candidate(project, title, remark="an entry can no longer be looked up again later")
        if not is_unique:
            candidate.needs_whole_run = "the run was cut short, and a key may be looked up again later"
        if later:
            candidate.insert_after(same_key[-1], drop)
        elif look_ups[read].is_list or not isinstance(look_up, cst.Subscript):
            candidate.insert_last(read, drop, lambda _: True)
        else:
            candidate.rewrite(look_up, lambda old: expression("X.pop(K)", X=old.value, K=key_of(old) or old))
        # A look-up that fails says so, and the order of the others may be up to threads.
        loud = [r for r in container.reads if r in look_ups and not look_ups[r].is_list and key_of(project.parents[r])]
        candidate.require_runs([key_of(project.parents[r]) or r for r in loud], "it may need what is dropped")
        yield record_reads(candidate, [r for r in container.reads if r not in loud])


def consume_in_loop(evidence: Evidence) -> Iterator[Candidate]:
    """A list that is filled, gone through once, and never read again. Futures in it keep their results."""
    project, container = evidence.project, holding_container(evidence)
    if not container or container.is_shared or container.variable.is_attribute or not container.reads:
        return
    last = max(container.reads, key=project.number_of)
    loop, made = project.line_of(last), project.assignments(container.variable)
    if not isinstance(loop, cst.For) or len(made) != 1 or project.line_of(made[0]) not in project.block_of(loop):
        return
    is_read_elsewhere = any(project.function_of(read) is not project.function_of(last) for read in container.reads)
    is_refilled = any(project.is_inside(use, loop.body) for use in project.occurrences(container.variable))
    if not project.is_inside(last, loop.iter) or is_read_elsewhere or is_refilled:
        return
    candidate = Candidate(project, f"take each item out of `{code(last)}` as the loop at {project.where(loop)} gets it")
    source = next((r for r in container.reads if project.is_inside(r, loop.iter)), last)
    if calls(loop.iter, "as_completed") and isinstance(loop.target, cst.Name) and not loop.asynchronous:
        drop = "del X[F]" if isinstance(made[0].value, cst.BaseDict) else "X.remove(F)"
        yield candidate.insert_before(loop.body.body[0], statement(drop, X=source, F=loop.target))
    elif isinstance(made[0].value, cst.BaseList) and source is last and not calls(loop.iter, "len"):
        yield candidate.rewrite(last, lambda old: expression("(X.pop(0) for _ in range(len(X)))", X=old))


def index_of_best(project: Project, key: cst.BaseExpression, loop: cst.For, counter: str) -> cst.BaseExpression | None:
    """The key as the loop can compute it, if in the end it is either what it is now or a later turn's counter."""
    variable = project.variable(key) if isinstance(key, cst.Name) else None
    writes = [node for node in project.occurrences(variable) if not project.is_read(node)] if variable else []
    setters = [project.small_statement_of(write) for write in writes]
    values = [v for s in setters if isinstance(s, cst.Assign) for target, v in pairs(s) if code(target) == code(key)]
    if len(values) != len(writes):
        return None
    if counter in map(code, values):
        is_preset = any(project.number_of(value) < project.number_of(loop) for value in values)
        return key if is_preset and all(code(v) in (counter, "None") or not names_in(v) for v in values) else None
    chosen = values[0] if len(values) == 1 else key
    used = {last_name(call) for call in find(chosen, cst.Call)}
    is_best = used <= PICKERS and used & {"argmin", "argmax", "min", "max"} and not find(chosen, cst.BinaryOperation)
    scores = filter(None, map(project.variable, find(chosen, cst.Name)))
    changes = (change for variable in scores for change in changes_of(project, variable))
    end = project.positions[loop].end.line
    is_revised = any(project.number_of(change) > end and not project.is_inside(change, chosen) for change in changes)
    return chosen if is_best and not is_revised else None


def keep_the_best(evidence: Evidence) -> Iterator[Candidate]:
    """An entry for each turn, such as a copy of the weights, of which only the best is ever looked up."""
    project, kept, container = evidence.project, evidence.statement, container_of(evidence)
    loop = next(iter(project.loops_around(kept)), None)
    if not container or container.is_shared or not container.reads or not isinstance(loop, cst.For):
        return
    counter, is_list = code(targets(loop)[0]), evidence.has_type(container.node, "list")
    stored_under = [code(key_of(target) or target) for target in targets(kept)]
    if last_name(loop.iter) not in ("range", "trange", "enumerate") or not (is_list or stored_under == [counter]):
        return
    keys = [key_of(project.parents[read]) for read in container.reads]
    wanted = [key and index_of_best(project, key, loop, counter) for key in keys]
    if not all(wanted) or any(project.function_of(read) is not project.function_of(kept) for read in container.reads):
        return
    best = list(dict.fromkeys(code(key) for key in wanted if key))
    name, each = code(container.node), project.fresh_name(kept, "key")
    title = f"keep only {' and '.join(f'`{name}[{key}]`' for key in best)}, since no other entry is ever read"
    lines = [f"for {each} in {name}.keys() - {{{', '.join(best)}}}:\n    del {name}[{each}]"]
    if is_list:
        places = project.fresh_name(kept, "wanted")
        lines = [f"{places} = [{', '.join(best)}]"]
        lines += [f"{name}[:] = [item if n in {places} else None for n, item in enumerate({name})]"]
    candidate = Candidate(project, title).insert_after(loop.body.body[-1], *map(statement, lines))
    yield record_reads(candidate, container.reads)


def guards(evidence: Evidence, reads: list[cst.BaseExpression]) -> list[str]:
    """What held for each item that the program took out again, and not for all that it put in."""
    project, stored, left = evidence.project, evidence.stored, evidence.left
    if not left:
        # This run makes no backward pass, which is all that takes items out.
        takers = [
            project.enclosing(read, cst.FunctionDef) for read in reads if last_name(project.parents[read]) == "pop"
        ]
        is_for_backward = bool(takers) and all(f and ("back" in f.name.value or "grad" in f.name.value) for f in takers)
        return [GRADIENTS_ON] if is_for_backward and stored and not any(held[GRADIENTS_ON] for held in stored) else []
    steady = {text: value for text, value in left[0].items() if all(held.get(text) == value for held in left)}
    telling = (text for text in steady if any(held.get(text) == (not steady[text]) for held in stored))
    return [text if steady[text] else f"not {text}" for text in telling]


def guard_store(evidence: Evidence) -> Iterator[Candidate]:
    project, kept, store = evidence.project, evidence.statement, evidence.store and receiver(evidence.store)
    variable = project.variable(store) if store else None
    if not store or not variable or not isinstance(kept, cst.Expr) or find(project.line_of(kept), cst.Semicolon):
        return
    reads = [read for read in project.reads(variable) if last_name(project.parents[read]) not in ADDERS]
    container = container_of(evidence)
    if container and container.is_shared and not evidence.is_upstream:
        return
    for guard in guards(evidence, reads)[:2]:
        candidate = Candidate(
            project, f"add to `{last_name(store)}` only if `{guard}`, since nothing takes the rest out"
        )
        if "torch." in guard:
            guard = guard.replace("torch", candidate.imported(kept, "torch"))
        yield record_reads(candidate.enclose(kept, f"if {guard}: pass"), reads)


class PartsRead(Flow):
    """Which parts of a stored dict or tuple anything may read. After `is_refused`, any."""

    def __init__(self, project: Project, record: cst.CSTNode) -> None:
        self.keys: set[str] = set()
        super().__init__(project, [record])

    def follow(self, node: cst.CSTNode, depth: Depth) -> None:
        parent = self.project.parents[node]
        key = key_of(parent)
        if depth == 0 and isinstance(key, (cst.SimpleString, cst.Integer)):
            self.keys.add(repr(key.evaluated_value))
        elif depth is None or isinstance(parent, SEE_ALL) or (depth == 0 and isinstance(parent, TAKE_APART)):
            self.is_refused = True
        else:
            self.is_refused |= bool(getattr(parent, "star", ""))
            super().follow(node, depth)

    def assign(self, statement: cst.CSTNode, depth: Depth) -> None:
        whole = statement.targets[0].target if isinstance(statement, cst.Assign) else getattr(statement, "target", None)
        if depth != 0 or not isinstance(whole, (cst.Tuple, cst.List)):
            return super().assign(statement, depth)
        self.is_refused |= bool(find(whole, cst.StarredElement))
        for position, element in enumerate(whole.elements):
            variable = self.project.variable(element.value)
            if not variable or self.project.reads(variable):
                self.keys.add(repr(position))

    def escape(self, node: cst.CSTNode) -> None:
        self.is_refused = True

    def attribute(self, node: cst.Attribute, depth: Depth) -> None:
        self.is_refused |= depth == 0 or node.attr.value not in (*ADDERS - {"setdefault"}, "clear", "values", "pop")
        if call := self.project.call_of(node) if node.attr.value in ("values", "pop") else None:
            self.reach(call, deeper(depth, -(node.attr.value == "pop")))

    def argument(self, call: cst.Call, node: cst.CSTNode, depth: Depth) -> None:
        if last_name(call) in KEEP_ITEMS and depth:
            self.reach(call, depth)
        elif last_name(call) not in ADDERS:
            self.is_refused |= last_name(call) != "len" or depth == 0


def only_converts(value: cst.CSTNode) -> bool:
    return all(last_name(call) in CONVERSIONS and receiver(call) for call in find(value, cst.Call))


def stored_value(container: Container, kept: cst.CSTNode) -> cst.BaseExpression | None:
    if isinstance(kept, cst.Assign):
        return None if container.is_rebuilt else kept.value
    added = [call for call in calls(kept, "append") if receiver(call) is container.node and len(call.args) == 1]
    return added[0].args[0].value if added else None


def is_foreign(fact: Fact) -> bool:
    """Such an object may be stored just to keep it alive."""
    return not PLAIN_DATA.intersection(fact.types)


def store_nothing(evidence: Evidence) -> Iterator[Candidate]:
    project, kept, container = evidence.project, evidence.statement, container_of(evidence)
    if not container or container.is_shared or not (value := stored_value(container, kept)):
        return
    is_counted = all(last_name(project.parents[project.parents[read]]) == "len" for read in container.reads)
    if is_counted and only_converts(value) and not any(has(evidence.facts(n), is_foreign) for n in data_in(value)):
        candidate = Candidate(project, f"store nothing in `{code(container.node)}`, since nothing reads its items")
        candidate.remark = "no file of this project reads them; if you look at them by hand, do not take this patch"
        if container.variable.is_attribute:
            candidate.needs_whole_run = "the run was cut short, and a library may read the attribute later"
        yield candidate.replace(value, cst.Name("None")) if container.reads else candidate.remove(kept)


def data_in(value: cst.BaseExpression) -> list[cst.BaseExpression]:
    if not isinstance(value, (cst.Tuple, cst.List, cst.Dict)):
        return [value]
    return [part for element in value.elements for part in data_in(element.value)]


def record_behind(project: Project, value: cst.CSTNode, depth: int = 3) -> cst.Dict | cst.Tuple | None:
    """The one display that the value can come from, through variables and the user's functions."""
    if isinstance(value, (cst.Dict, cst.Tuple)):
        return value
    variable = project.variable(value) if isinstance(value, cst.Name) else None
    sources = [setter.value for setter in project.assignments(variable)] if variable else []
    if isinstance(value, cst.Call):
        sources = [end.value for f in functions_named(project, last_name(value)) for end in find(f, cst.Return)]
    return record_behind(project, sources[0], depth - 1) if depth and len(sources) == 1 and sources[0] else None


def leave_out_unread(evidence: Evidence) -> Iterator[Candidate]:
    """The large parts of a record that nothing asks for."""
    project, container = evidence.project, container_of(evidence)
    value = stored_value(container, evidence.statement) if container and not container.is_shared else None
    if not container or not value or not (record := record_behind(project, value)):
        return
    with project.changing(record):
        parts = PartsRead(project, record)
    keys = [getattr(element, "key", cst.Integer(str(n))) for n, element in enumerate(record.elements)]
    is_plain = all(isinstance(element, (cst.Element, cst.DictElement)) for element in record.elements)
    if parts.is_refused or not is_plain or not all(isinstance(key, (cst.SimpleString, cst.Integer)) for key in keys):
        return
    unread = {}
    for position, (key, element) in enumerate(zip(keys, record.elements, strict=True)):
        facts = evidence.facts(element.value)
        is_large = has(facts, lambda fact: not fact.is_scalar and (fact.is_tensor or fact.is_array))
        is_large |= any(f"[{key.evaluated_value!r}]" in holder for holder in evidence.holders)
        if repr(key.evaluated_value) not in parts.keys and is_large and only_converts(element.value):
            unread[position] = element.value
    if not unread:
        return
    listed = " and ".join(f"`{code(part)}`" for part in unread.values())
    candidate = Candidate(project, f"leave {listed} out of `{code(container.node)}`, since nothing reads that")
    if isinstance(record, cst.Dict):
        candidate.rewrite(record, lambda old: without_elements(old, set(unread)))
    for part in unread.values() if isinstance(record, cst.Tuple) else ():
        candidate.replace(part, cst.Name("None"))
    yield candidate


def without_elements(record: cst.Dict, positions: set[int]) -> cst.Dict:
    left = [element for n, element in enumerate(record.elements) if n not in positions]
    ending = [element.with_changes(comma=record.elements[-1].comma) for element in left[-1:]]
    return record.with_changes(elements=[*left[:-1], *ending])
