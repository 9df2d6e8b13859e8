"""Things that are begun in each step and never ended: tasks, threads, registrations, objects that want closing."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

import libcst as cst

from caulk.fix.candidate import Candidate, expression, operand, statement
from caulk.fix.facts import Evidence
from caulk.fix.flow import functions_named
from caulk.fix.project import LOOPS, Line, Project
from caulk.fix.rules.containers import container_of, is_constant
from caulk.fix.syntax import calls, code, descendants, find, key_of, last_name, mentions, receiver, targets

ENDING = re.compile(r"(close|shutdown|release|remove|stop|clean_?up|dispose|terminate)(_\w+)?")
OPPOSITES = {"register": "unregister", "subscribe": "unsubscribe", "connect": "disconnect", "add": "remove"}
POOL_MAPS = ("map", "imap", "imap_unordered")


def last_mention(project: Project, start: cst.CSTNode, name: str) -> Line:
    return project.last_use(start, lambda line: mentions(line, name))


def only_waits(project: Project, coroutine: cst.BaseExpression) -> bool:
    """Whether all that it does, once it has waited, is to return or raise."""
    functions = functions_named(project, last_name(coroutine))
    for function in functions:
        waits = find(function, cst.Await)
        if len(waits) != 1 or not only_waits(project, waits[0].expression):
            return False
        later = [n for n in descendants(function.body) if not project.is_inside(n, waits[0])]
        later = [n for n in later if n in project.positions and project.number_of(n) >= project.number_of(waits[0])]
        acts = any(isinstance(n, cst.Expr) and n.value is not waits[0] for n in later)
        acts |= any(not isinstance(target, cst.Name) for n in later for target in targets(n))
        if acts or any(isinstance(n, cst.Call) and functions_named(project, last_name(n)) for n in later):
            return False
    return bool(functions) or last_name(coroutine) in ("wait", "sleep")


def cancel_pending(evidence: Evidence) -> Iterator[Candidate]:
    """asyncio.wait leaves the tasks that it did not wait for running."""
    project = evidence.project
    for start in (node for node in evidence.watched.values() if isinstance(node, cst.Call) and node.args):
        made, waiter = project.parents[start], start.args[0].value
        name = targets(made)[0] if isinstance(made, cst.Assign) else None
        variable = project.variable(name) if isinstance(name, cst.Name) else None
        if not name or not variable or not variable.scope or start not in evidence.pending:
            continue
        last = last_mention(project, made, code(name))
        candidate = Candidate(project, f"cancel `{code(name)}` after {project.where(last)}, since nothing waits for it")
        if not only_waits(project, waiter):
            candidate.changes = f"`{code(waiter)}` then never does what it would have done later"
        # Whoever else is given the task may still wait for it.
        if not all(is_only_asked(project, read) for read in project.reads(variable)):
            continue
        sets = (project.variable(target) for wait in find(last, cst.Assign) for target in targets(wait))
        candidate.require_runs(
            (read for each in sets if each for read in project.reads(each)), "it may wait for the task"
        )
        yield candidate.insert_last(last, statement("X.cancel()", X=name), lambda _: True)


def is_only_asked(project: Project, read: cst.CSTNode) -> bool:
    call = project.enclosing(read, cst.Call)
    is_waited_for = bool(call and last_name(call) == "wait" and project.is_inside(call, project.line_of(read)))
    parent = project.parents[read]
    is_asked = isinstance(parent, (cst.Attribute, cst.Comparison, cst.ComparisonTarget))
    return is_waited_for or (is_asked and last_name(parent) != "add_done_callback")


def is_sure_to_break(project: Project, loop: cst.For, choice: cst.If) -> bool:
    """Nothing leads round the `if`, or round the `break` in it."""
    lines = [project.line_of(end) for end in find(choice.body, cst.Break)]
    skips = (leap for leap in find(loop.body, cst.Continue) if project.loops_around(leap)[0] is loop)
    is_skipped = any(project.number_of(leap) <= project.positions[choice].end.line for leap in skips)
    return not is_skipped and not loop.orelse and any(choice.body in (line, project.parents[line]) for line in lines)


def turns_before_break(project: Project, loop: cst.For) -> cst.BaseExpression | None:
    """`n + 1` for `for i, x in enumerate(...)` with `if i == n: break`."""
    if not isinstance(loop.iter, cst.Call) or last_name(loop.iter) != "enumerate" or len(loop.iter.args) != 1:
        return None
    counter = code(targets(loop)[0])
    for choice in (line for line in loop.body.body if isinstance(line, cst.If) and find(line.body, cst.Break)):
        if not is_sure_to_break(project, loop, choice):
            continue
        test = choice.test
        if (
            not isinstance(test, cst.Comparison)
            or len(test.comparisons) != 1
            or code(test.left) not in (counter, f"{counter} + 1")
        ):
            continue
        sign, limit = test.comparisons[0].operator, test.comparisons[0].comparator
        changing = [code(target) for node in descendants(loop) for target in targets(node)]
        if not isinstance(sign, (cst.Equal, cst.GreaterThanEqual, cst.GreaterThan)) or mentions(limit, *changing):
            continue
        more = (code(test.left) == counter) + isinstance(sign, cst.GreaterThan)
        if isinstance(limit, cst.Integer):
            return cst.Integer(str(limit.evaluated_value + more))
        return expression(f"N + {more}", N=operand(limit)) if more else limit
    return None


def starts_thread(project: Project, made: cst.Call) -> bool:
    return any(re.search(r"\bThread\b", code(found)) for found in project.definitions_of(last_name(made)))


def bound_producer(evidence: Evidence) -> Iterator[Candidate]:
    """A loop that breaks off leaves the thread that feeds it blocked, so the thread gets only what the loop takes."""
    project = evidence.project
    for counted in project.calls_of("enumerate"):
        loop = project.parents[counted]
        if not isinstance(loop, cst.For) or not (turns := turns_before_break(project, loop)):
            continue
        feed = counted.args[0].value
        variable = project.variable(feed) if isinstance(feed, cst.Name) else None
        setters = project.assignments(variable) if variable else []
        is_made_here = len(setters) == 1 and project.line_of(setters[0]) in project.block_of(loop)
        if variable and not (is_made_here and len(project.reads(variable)) == 1):
            continue
        made = setters[0].value if setters else feed
        if (
            not isinstance(made, cst.Call)
            or not made.args
            or last_name(made) in POOL_MAPS
            or not (starts_thread(project, made) or evidence.is_at(made))
        ):
            continue
        source = made.args[0].value
        candidate = Candidate(project, f"give `{last_name(made)}` only the {code(turns)} items that the loop takes")
        candidate.remark = "its thread then comes to the end of them, and ends"
        candidate.is_callers_duty = True
        candidate.wrap(source, f"{candidate.imported(made, 'itertools')}.islice(X, {code(turns)})")
        # A limit of None or -1 stands for no limit, which islice would not take.
        if not is_constant(turns):
            candidate.changes = f"`{code(turns)}` then has to be a count in every run"
        yield candidate


def endings_of(evidence: Evidence, made: cst.Call) -> list[str]:
    """Its own methods for that, and `__exit__`."""
    classes = [kind for kind in evidence.project.definitions_of(last_name(made)) if isinstance(kind, cst.ClassDef)]
    methods = [f for kind in classes for f in find(kind, cst.FunctionDef)]
    names = [f.name.value for f in methods if len(f.params.params) == 1 or f.name.value == "__exit__"]
    names += sorted({name for fact in evidence.facts(made) for name in fact.methods})
    return [name for name in dict.fromkeys(names) if ENDING.fullmatch(name)][:2] + ["__exit__"] * ("__exit__" in names)


def makers(evidence: Evidence) -> Iterator[tuple[cst.Assign, cst.Call]]:
    """The statements, run again and again, that make an object which the keeping line or a caller of it uses."""
    project = evidence.project
    for caller in (evidence.statement, *evidence.callers(evidence.statement))[:3]:
        for maker in find(project.unit_of(caller), cst.Assign):
            name, is_repeated = targets(maker)[0], project.loops_around(maker) or project.function_of(maker)
            is_made = isinstance(maker.value, cst.Call) and isinstance(name, cst.Name) and len(targets(maker)) == 1
            if is_made and is_repeated and mentions(caller, code(name)):
                yield maker, cst.ensure_type(maker.value, cst.Call)


def under_with(name: str, first: int, last: int, block: cst.IndentedBlock) -> cst.IndentedBlock:
    header = statement(f"with {name}: pass").with_changes(body=cst.IndentedBlock(block.body[first : last + 1]))
    return block.with_changes(body=[*block.body[:first], header, *block.body[last + 1 :]])


def are_confined(project: Project, maker: cst.CSTNode, reads: Sequence[cst.CSTNode]) -> bool:
    """To the rest of the maker's block, and in no function that could run later."""
    later = project.lines_after(maker)
    return all(
        any(project.is_inside(read, line) for line in later)
        and project.function_of(read) is project.function_of(maker)
        and not project.enclosing(read, cst.Lambda)
        for read in reads
    )


def close_after_use(evidence: Evidence) -> Iterator[Candidate]:
    project = evidence.project
    for maker, made in dict(makers(evidence)).items():
        name = code(targets(maker)[0])
        variable = project.variable(targets(maker)[0])
        reads = project.reads(variable) if variable else []
        is_called = all(isinstance(project.parents[r], (cst.Attribute, cst.Call, cst.For)) for r in reads)
        if not is_called or not are_confined(project, maker, reads):
            continue
        last = last_mention(project, maker, name)
        block = project.block_of(maker)
        for method in endings_of(evidence, made):
            if any(last_name(project.parents[read]) == method for read in reads):
                continue
            candidate = Candidate(project, f"call `{name}.{method}()` after its last use", is_callers_duty=True)
            candidate.require_runs(reads, "it may leave something behind that needs the object")
            if method != "__exit__":
                yield candidate.insert_last(last, statement(f"{name}.{method}()"), lambda _: True)
            elif reads:
                candidate.title = f"use `{name}` in a `with` block, which releases it"
                span = block.index(project.line_of(maker)) + 1, block.index(last)
                yield candidate.rewrite(project.parents[last], partial(under_with, name, *span))


def delete_loaded_parts(project: Project, maker: cst.CSTNode, checkpoint: cst.BaseExpression) -> Iterator[Candidate]:
    """Where its numbers are still read in the loop, or in its head."""
    parts = [
        (call, call.args[0].value)
        for line in project.lines_after(maker)
        for call in calls(line, "load_state_dict")
        if call.args and code(getattr(call.args[0].value, "value", call)) == code(checkpoint)
    ]
    candidate = Candidate(project, f"delete each part of `{code(checkpoint)}` once it has been loaded")
    for call, part in parts:
        if not isinstance(key_of(part), cst.SimpleString) or project.loops_around(call) != project.loops_around(maker):
            return
        candidate.insert_after(call, statement(f"del {code(part)}"))
    if parts and len({code(part) for _, part in parts}) == len(parts):
        variable = project.variable(checkpoint)
        yield candidate.require_runs(project.reads(variable) if variable else (), "it may need a part that has gone")


def delete_after_use(evidence: Evidence) -> Iterator[Candidate]:
    """A checkpoint that has been loaded, or a branch of itertools.tee that has been left behind."""
    project, kept = evidence.project, evidence.statement
    makers = ("tee",) if evidence.is_leak else ("load", "load_file")
    for name in targets(kept) if isinstance(kept, cst.Assign) and calls(kept.value, *makers) else ():
        variable = project.variable(name) if isinstance(name, cst.Name) else None
        if variable and variable.name in evidence.holder_words and are_confined(project, kept, project.reads(variable)):
            last = last_mention(project, kept, code(name))
            if any(isinstance(node, LOOPS) for node in descendants(last)):
                yield from delete_loaded_parts(project, kept, name)
            candidate = Candidate(project, f"delete `{code(name)}` after its last use, at {project.where(last)}")
            yield candidate.insert_after(last, statement("del X", X=name))


def opposite_of(project: Project, call: cst.Call) -> str | None:
    name = last_name(call)
    verb = next((verb for verb in OPPOSITES if re.match(rf"{verb}($|_|[A-Z])", name)), "")
    undo = OPPOSITES.get(verb, "") + name.removeprefix(verb)
    is_known = project.origin(call) == "atexit.register" or name in ("addHandler", "addFilter")
    return undo if verb and (is_known or project.definitions_of(undo)) else None


def undo_registration(evidence: Evidence) -> Iterator[Candidate]:
    """When the object that registered itself ends, or at the end of the block that registered it."""
    project = evidence.project
    near = (evidence.statement, *evidence.callers(evidence.statement)[:1])
    for call in dict.fromkeys(call for line in near for call in find(project.unit_of(line), cst.Call)):
        registry, undo = receiver(call), opposite_of(project, call)
        given = [arg.value for arg in call.args[: 1 if project.origin(call) else None]]
        if not registry or not undo or not given or any(find(v, cst.Lambda) or find(v, cst.Call) for v in given):
            continue
        function, owner = project.enclosing(call, cst.FunctionDef), project.enclosing(call, cst.ClassDef)
        places: list[cst.CSTNode] = list(project.lines_after(call)[-1:])
        if owner and function and function.name.value in ("__init__", "__enter__"):
            endings = (
                f for f in find(owner, cst.FunctionDef) if ENDING.fullmatch(f.name.value) or f.name.value == "__exit__"
            )
            places = [f.body.body[-1] for f in endings]
        for place in places:
            text = f"{code(registry)}.{undo}({', '.join(map(code, given))})"
            candidate = Candidate(
                project, f"add `{text}` at {project.where(place)}", risk="it is then no longer called"
            )
            candidate.needs_whole_run = f"the run was cut short, and `{code(given[-1])}` may be called later"
            yield candidate.insert_last(place, statement(text), lambda ending: bool(find(ending, cst.Call)))


def removal_in(line: cst.CSTNode, table: str) -> tuple[cst.BaseExpression, cst.BaseExpression] | None:
    """The table and the key, if all that the line or its `finally` does is `del table[key]` or `table.pop(key)`."""
    if isinstance(line, cst.Try):
        return removal_in(line.finalbody.body.body[0], table) if line.finalbody else None
    only = line.body[0] if isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1 else None
    if isinstance(only, cst.Del) and isinstance(only.target, cst.Subscript) and (key := key_of(only.target)):
        return (only.target.value, key) if last_name(only.target.value) == table else None
    call = only.value if isinstance(only, (cst.Expr, cst.Assign, cst.Return)) else None
    owner = receiver(call) if isinstance(call, cst.Call) and last_name(call) == "pop" and call.args else None
    return (owner, call.args[0].value) if isinstance(call, cst.Call) and owner and last_name(owner) == table else None


def under_try(first: int, last: int, ending: cst.BaseStatement, block: cst.IndentedBlock) -> cst.IndentedBlock:
    guarded = statement("try: pass\nfinally: pass").with_changes(
        body=cst.IndentedBlock(block.body[first : last + 1]), finalbody=cst.Finally(cst.IndentedBlock([ending]))
    )
    return block.with_changes(body=[*block.body[:first], guarded, *block.body[last + 1 :]])


def remove_on_every_way(evidence: Evidence) -> Iterator[Candidate]:
    """An entry is removed further down the block that adds it, unless an exception or a cancellation comes between."""
    project, container = evidence.project, container_of(evidence)
    if not container or container.is_shared or not evidence.has_type(container.node, "dict"):
        return
    for start in (evidence.statement, *evidence.callers(evidence.statement)[:1]):
        first, block = project.line_of(start), project.block_of(start)
        removals = ((line, removal_in(line, container.variable.name)) for line in project.lines_after(start))
        last, removal = next((found for found in removals if found[1]), (first, None))
        if not removal or not isinstance(project.parents[first], cst.IndentedBlock):
            continue
        (table, key), span = removal, (block.index(first), block.index(last))
        inside = [node for line in block[span[0] : span[1] + 1] for node in descendants(line)]
        if find(key, cst.Call) or mentions(key, *(code(target) for node in inside for target in targets(node))):
            continue
        title = f"remove the entry of `{code(table)}` however the lines from {project.where(first)} on are left"
        candidate = Candidate(project, title, needs_whole_run="the run was cut short, and the entry may be read later")
        leaps = [node for node in inside if isinstance(node, (cst.Return, cst.Continue, cst.Break))]
        leaps = [leap for leap in leaps if not project.is_inside(leap, last)]
        values = [leap.value for leap in leaps if isinstance(leap, cst.Return) and leap.value]
        if len(values) < len(leaps):
            candidate.changes = f"the entry then also goes when {project.where(leaps[0])} leaves early"
        candidate.require_runs(values, "it may be meant to leave the entry there")
        candidate.require_runs(container.reads, "it may need the entry")
        ending = statement("X.pop(K, None)", X=table, K=key)
        yield candidate.rewrite(project.parents[first], partial(under_try, *span, ending))
