"""What the kernel, the interpreter or PyTorch keeps on the program's behalf, where no variable holds it."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from caulk.fix.candidate import Candidate, expression, statement
from caulk.fix.facts import Evidence
from caulk.fix.syntax import calls, code, find, key_of, last_name, receiver, targets

MAY_NOT_RUN = (cst.IfExp, cst.BooleanOperation, cst.Lambda, cst.BaseComp)


def raise_without_traceback(evidence: Evidence) -> Iterator[Candidate]:
    """An exception that is raised again adds to the traceback that it has."""
    kept = evidence.statement
    if isinstance(kept, cst.Raise) and kept.exc and evidence.has_type(kept.exc, "BaseException"):
        title = f"drop the old traceback of `{code(kept.exc)}` before it is raised again"
        candidate = Candidate(evidence.project, title, remark="it then no longer says where it first arose")
        if all("BaseException" in fact.types for fact in evidence.facts(kept.exc)):
            yield candidate.wrap(kept.exc, "X.with_traceback(None)")


def stop_caching_casts(evidence: Evidence) -> Iterator[Candidate]:
    kept = evidence.statement
    for item in kept.items if isinstance(kept, cst.With) else ():
        for call in calls(item, "autocast"):
            if any(arg.star or (arg.keyword and arg.keyword.value == "cache_enabled") for arg in call.args):
                continue
            yield Candidate(
                evidence.project,
                f"turn off the cache of the autocast block at {evidence.project.where(kept)}",
                remark="weights are then cast at each use",
                risk="the cached casts did not follow the weights' updates",
            ).add_argument(call, "cache_enabled", "False")


def detach_packed(evidence: Evidence) -> Iterator[Candidate]:
    """Autograd gives a tensor its history back when it unpacks it, so a pack hook need keep none."""
    project = evidence.project
    hooks: list[cst.FunctionDef | cst.Lambda] = []
    for call in project.calls_of("saved_tensors_hooks"):
        given = call.args[0].value if call.args else call
        if isinstance(given, cst.Lambda):
            hooks += [given] if evidence.is_at(call) else []
        elif isinstance(given, (cst.Name, cst.Attribute)):
            named = project.definitions_of(code(given).rpartition(".")[2])
            hooks += [f for f in named if isinstance(f, cst.FunctionDef) and len(named) == 1]
    for hook in dict.fromkeys(hooks):
        names = [param.name.value for param in hook.params.params if param.name.value != "self"]
        # A test such as `tensor is weight` or `tensor.requires_grad` would come out otherwise on a detached one.
        results = [hook.body] if isinstance(hook, cst.Lambda) else [r.value for r in find(hook, cst.Return) if r.value]
        kept = [
            n for result in results for n in find(result, cst.Name) if [n.value] == names[:1] and is_kept(evidence, n)
        ]
        candidate = Candidate(project, f"let the pack hook at {project.where(hook)} keep a detached tensor")
        for name in kept:
            candidate.wrap(name, "X.detach()")
        if kept and (isinstance(hook, cst.Lambda) or not project.calls_of(hook.name.value)):
            yield candidate


def is_kept(evidence: Evidence, name: cst.Name) -> bool:
    """As it is, or through a method that may return it."""
    parent = evidence.project.parents[name]
    if isinstance(parent, cst.Attribute):
        return parent.value is name and parent.attr.value in ("to", "cpu", "cuda", "contiguous", "clone")
    if isinstance(parent, cst.Arg):
        call = evidence.project.parents[parent]
        return parent.value is name and isinstance(call, cst.Call) and code(call.func).lstrip("_")[:1].isupper()
    return isinstance(parent, (cst.Return, cst.Lambda, cst.Element, cst.DictElement))


def close_descriptor(evidence: Evidence) -> Iterator[Candidate]:
    """mkstemp opens the file that it makes, also for a caller that wants only the path."""
    project, kept = evidence.project, evidence.statement
    for call in calls(kept, "mkstemp") if isinstance(kept, cst.BaseSmallStatement) else ():
        candidate = Candidate(project, f"close the descriptor that mkstemp opens at {project.where(kept)}")
        use, names = project.parents[call], targets(kept)
        if use is kept and len(names) == 2 and isinstance(names[0], cst.Name):
            variable = project.variable(names[0])
            if variable and not project.reads(variable):
                yield candidate.insert_after(kept, statement(f"{candidate.imported(kept, 'os')}.close(X)", X=names[0]))
        elif (key := key_of(use)) and code(key) in ("1", "-1"):
            if any(isinstance(above, MAY_NOT_RUN) for above in project.ancestors(call)):
                continue
            descriptor, path = (project.fresh_name(kept, name) for name in ("descriptor", "temporary_path"))
            closing = statement(f"{candidate.imported(kept, 'os')}.close({descriptor})")
            candidate.insert_before(kept, statement(f"{descriptor}, {path} = X", X=call), closing)
            yield candidate.replace(use, expression(path))


def merge_sparse_momentum(evidence: Evidence) -> Iterator[Candidate]:
    """SGD appends each sparse gradient's rows to its buffer."""
    project, kept = evidence.project, evidence.statement
    for call in calls(kept, "step") if "momentum_buffer" in evidence.holder_words else ():
        if (optimizer := receiver(call)) and evidence.has_type(optimizer, "SGD"):
            state = project.fresh_name(kept, "state")
            buffer = f'{state}["momentum_buffer"]'
            loop = (
                f"for {state} in X.state.values():\n    if {buffer}.is_sparse:\n        {buffer} = {buffer}.coalesce()"
            )
            candidate = Candidate(
                project, "merge the rows of each sparse momentum buffer after the step", reorders=True
            )
            yield candidate.insert_after(kept, statement(loop, X=optimizer))


def forget_pruning_methods(evidence: Evidence) -> Iterator[Candidate]:
    """Only the latest is ever used: the module's own mask has the effect of the others."""
    project, kept = evidence.project, evidence.statement
    for call in find(kept, cst.Call) if "_pruning_methods" in evidence.holder_words else ():
        given = call.args[0].value if call.args else call
        if not project.origin(call).startswith("torch.nn.utils.prune.") or find(given, cst.Call):
            continue
        hook, module = (project.fresh_name(kept, name) for name in ("hook", "pruned"))
        hooks = "X._forward_pre_hooks.values()"
        if last_name(call) == "global_unstructured":
            hooks = f"({hook} for {module}, _ in X for {hook} in {module}._forward_pre_hooks.values())"
        trim = f"{hook}._pruning_methods = {hook}._pruning_methods[-1:]"
        loop = f'for {hook} in {hooks}:\n    if hasattr({hook}, "_pruning_methods"):\n        {trim}'
        candidate = Candidate(project, "keep only the latest method of each pruned tensor")
        candidate.remark = "the patch uses two of PyTorch's private attributes, and drops the history of the masks"
        if not project.references("_pruning_methods") and not project.references("_forward_pre_hooks"):
            yield candidate.insert_after(kept, statement(loop, X=given))
