"""Caches without a size. A bound changes no result only if an entry is the same when it is computed again."""

from __future__ import annotations

import re
from collections.abc import Iterator

import libcst as cst

from caulk.fix.candidate import Candidate, expression, statement
from caulk.fix.facts import Evidence
from caulk.fix.flow import FILLERS, functions_named
from caulk.fix.project import Project
from caulk.fix.rules.containers import container_of
from caulk.fix.rules.owners import is_container
from caulk.fix.syntax import code, find, last_name, targets

SIZES = (128, 8, 1)
RANDOM = re.compile(r"rand.*|normal_?|uniform_?|bernoulli_?|choices?|sample|uuid4")
LOADING = re.compile("load|pretrained|trace|script|compile")


def bounding(project: Project, title: str, is_stateful: bool) -> Candidate:
    return Candidate(
        project,
        title,
        changes="an entry that is wanted again then starts anew" if is_stateful else None,
        remark="an entry that was dropped is computed again when it is next wanted; choose the size to suit",
        needs_whole_run="the run was cut short, so it does not show that a dropped entry comes out the same",
    )


def typed_argument(decorator: cst.BaseExpression) -> str:
    """It must stay: without it, 1.0 and True would share an entry."""
    for position, arg in enumerate(decorator.args if isinstance(decorator, cst.Call) else ()):
        if arg.keyword.value == "typed" if arg.keyword else position == 1:
            return f", typed={code(arg.value)}"
    return ""


def memoizers(function: cst.FunctionDef | cst.ClassDef) -> list[cst.Decorator]:
    return [each for each in function.decorators if last_name(each.decorator) in ("cache", "lru_cache")]


def cache_on_instance(evidence: Evidence) -> Iterator[Candidate]:
    """A memoized property has its object for a key, so the class keeps them all. One such property is enough."""
    project = evidence.project
    named = (found for word in evidence.holder_words for found in project.definitions_of(word))
    owner = next((project.enclosing(found, cst.ClassDef) for found in named if memoizers(found)), None)
    methods = [method for method in owner.body.body if isinstance(method, cst.FunctionDef)] if owner else []
    names = [method.name.value for method in methods]
    chosen = [
        method
        for method in methods
        if memoizers(method) == [*method.decorators[1:]] != []
        and code(method.decorators[0].decorator) == "property"
        and names.count(method.name.value) == 1  # it has no setter
    ]
    if not owner or not chosen or project.named("cache_clear"):
        return
    candidate = Candidate(project, f"have each `{owner.name.value}` keep the values of its own cached properties")
    new = expression(f"{candidate.imported(owner, 'functools')}.cached_property")
    for method in chosen:
        candidate.rewrite(
            method, lambda old: old.with_changes(decorators=[old.decorators[0].with_changes(decorator=new)])
        )
    yield candidate


def makers_of(project: Project, value: cst.CSTNode) -> list[cst.CSTNode]:
    """The code itself, and the user's functions that it calls."""
    return [value, *(f for call in find(value, cst.Call) for f in functions_named(project, last_name(call)))]


def called_in(makers: list[cst.CSTNode]) -> set[str]:
    return {last_name(call) for maker in makers for call in find(maker, cst.Call)}


def is_random(makers: list[cst.CSTNode]) -> bool:
    return any(map(RANDOM.fullmatch, called_in(makers))) and not any("seed" in code(maker) for maker in makers)


def bound_function(evidence: Evidence) -> Iterator[Candidate]:
    project = evidence.project
    for function in (found for word in evidence.holder_words for found in project.definitions_of(word)):
        for decorator in (each.decorator for each in memoizers(function)):
            old = decorator.func if isinstance(decorator, cst.Call) else decorator
            is_unbounded = last_name(old) == "cache" or "None" in code(decorator)
            is_stateful = is_random(makers_of(project, function))
            for size in SIZES if is_unbounded else SIZES[1:]:
                title = f"keep at most {size} of the results of `{function.name.value}`"
                candidate = bounding(project, title, is_stateful)
                new = code(old) if last_name(old) != "cache" else f"{candidate.imported(old, 'functools')}.lru_cache"
                yield candidate.replace(decorator, expression(f"{new}(maxsize={size}{typed_argument(decorator)})"))


def has_state(evidence: Evidence, value: cst.BaseExpression, reads: list[cst.BaseExpression]) -> bool:
    """Whether an entry may be more than its key makes it: random, trained, or added to. No key need come again in a
    trial, so that cannot show it."""
    project = evidence.project
    makers = makers_of(project, value)
    if is_random(makers) or any(fact.learns for call in find(value, cst.Call) for fact in evidence.facts(call.func)):
        return True
    if evidence.has_type(value, "Module", "Optimizer") and not any(map(LOADING.search, called_in(makers))):
        return True
    is_empty = code(value) in ("[]", "{}") or any(is_container(f) and not f.items for f in evidence.facts(value))
    if is_empty or any(fact.is_leaf and fact.has_history for fact in evidence.facts(value)):
        return True
    uses = (project.parents[entry] for read in reads if (entry := project.look_up_in(read) or project.parents[read]))
    return any(
        isinstance(use, cst.AugAssign) or last_name(use) in FILLERS or last_name(use).endswith("_") for use in uses
    )


def bound_dict(evidence: Evidence) -> Iterator[Candidate]:
    """One that is filled where it lacks a key, and that only the same function looks into."""
    project, kept = evidence.project, evidence.statement
    container = container_of(evidence)
    is_filled = project.enclosing(kept, cst.If) and any(isinstance(t, cst.Subscript) for t in targets(kept))
    if not container or container.is_shared or not container.reads or not is_filled:
        return
    for read in container.reads:
        use = project.parents[read]
        is_lookup = isinstance(use, (cst.Subscript, cst.ComparisonTarget)) or last_name(use) == "get"
        if not is_lookup or not project.is_inside(read, project.unit_of(kept)):
            return
    is_stateful = has_state(evidence, getattr(kept, "value", container.node), container.reads)
    for size in SIZES[:2]:
        candidate = bounding(project, f"keep at most {size} entries in the cache `{code(container.node)}`", is_stateful)
        evict = statement(f"if len(X) >= {size}:\n    del X[next(iter(X))]", X=container.node)
        yield candidate.insert_before(kept, evict)
