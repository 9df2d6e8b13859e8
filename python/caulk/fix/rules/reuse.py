"""Objects that are made anew in each step, where making one leaves something behind for good."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from caulk.fix.candidate import Candidate, expression, statement
from caulk.fix.facts import Evidence
from caulk.fix.project import Project
from caulk.fix.rules.endings import makers
from caulk.fix.syntax import code, find, last_name, targets

COMPILERS = ("torch.jit.trace", "torch.jit.script", "torch.compile")


def is_set_once(project: Project, name: cst.Name) -> bool:
    variable = project.variable(name)
    writes = [node for node in project.occurrences(variable) if not project.is_read(node)] if variable else []
    return bool(variable and not variable.scope) and len(writes) <= 1 and not any(map(project.loops_around, writes))


def make_once(evidence: Evidence) -> Iterator[Candidate]:
    """At its first use as before, and again whenever it is given another network."""
    project = evidence.project
    for maker, made in dict(makers(evidence)).items():
        is_compiled = project.origin(made) in COMPILERS
        if not is_compiled and (evidence.cause != "hooks-piled" or not last_name(made)[:1].isupper()):
            continue
        names = [name for name in find(made, cst.Name) if project.is_read(name) and not project.origin(name)]
        changing = [name for name in names if not is_set_once(project, name)]
        if not all(evidence.has_type(name, "Module") for name in changing):
            continue
        top = [maker, *project.ancestors(maker)][-2]
        name = code(targets(maker)[0])
        function = project.fresh_name(top, f"shared_{name}")
        call = f"{function}({', '.join(dict.fromkeys(map(code, changing)))})"
        candidate = Candidate(
            project, f"make `{name}` once, and use it again", risk=f"`{name}` keeps its state between uses"
        )
        definition = statement(
            f"@{candidate.imported(top, 'functools')}.lru_cache(maxsize=1)\ndef {call}:\n    return X", X=made
        )
        candidate.insert_apart(top, definition).replace(made, expression(call))
        yield candidate.require_calls(project.callers(maker), "it may need a new one")


def leave_uncompiled(evidence: Evidence) -> Iterator[Candidate]:
    """TorchScript never frees what it has compiled, nor the tensors that were captured with it."""
    project = evidence.project
    near = [evidence.statement, *evidence.callers(evidence.statement)[:2]]
    for call in dict.fromkeys(call for line in near for call in find(project.unit_of(line), cst.Call)):
        is_repeated = project.loops_around(call) or project.enclosing(call, cst.FunctionDef)
        if project.origin(call) not in COMPILERS or not call.args or not is_repeated:
            continue
        maker, given = project.parents[call], call.args[0].value
        variable = project.variable(targets(maker)[0]) if targets(maker) else None
        if not project.call_of(call) and not (variable and not variable.is_attribute):
            continue
        title = f"call `{code(given)}` as it is, without `{code(call.func)}`"
        candidate = Candidate(project, title, remark="it is no longer compiled, which may make a long use of it slower")
        candidate.require_runs(project.reads(variable) if variable else (), "it may need the compiled one")
        if variable and code(targets(maker)[0]) == code(given):
            yield candidate.remove(maker)
        else:
            yield candidate.rewrite(call, lambda old: old.args[0].value)
