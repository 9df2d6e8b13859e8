"""Whether a tensor that had no dimensions in a trial has none for any batch size, data and caller."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import libcst as cst

from caulk.fix.flow import is_backward, parameters_taking
from caulk.fix.project import Project, Variable
from caulk.fix.syntax import code, find, last_name, pairs, receiver

REDUCTIONS = {"mean", "sum", "max", "min", "norm", "std", "var", "median", "prod", "nanmean", "nansum", "trace"}
NUMBERS = {"item", "float", "int", "len", "numel", "size", "dot"}
LOSSES = ("loss", "Loss", "entropy", "with_logits", "kl_div")
TO_ONE_NUMBER = ("mean", "sum", "batchmean")


def reduction_of(call: cst.Call) -> str | None:
    found = (arg.value for arg in call.args if arg.star == "**" or (arg.keyword and "reduc" in arg.keyword.value))
    return next(
        (code(value) if isinstance(value, cst.Name) else code(value).strip("'\"") or "?" for value in found), None
    )


class Rank:
    """Follows a value back to what reduced it to one number. If nothing did, the probes' word has to do.

    That is good only where no step depends on the sizes (`may_vary`), and every way there has run (`must_run`).
    """

    def __init__(self, project: Project, starts: Iterable[cst.CSTNode]) -> None:
        self.project = project
        self.may_vary = False
        self.must_run: list[cst.CSTNode] = []
        self.waiting, seen = list(starts), set()
        while self.waiting and not self.may_vary:
            if (node := self.waiting.pop()) not in seen and not self.is_one_number(node):
                seen.add(node)
                self.trace(node)

    def is_one_number(self, node: cst.CSTNode) -> bool:
        project = self.project
        if isinstance(node, (cst.Name, cst.Attribute)):
            return code(node) == "None" or self.is_differentiated(node)
        if not isinstance(node, cst.Call):
            return isinstance(node, (cst.BaseNumber, cst.BaseString))
        name, is_torchs = last_name(node), project.origin(node).startswith("torch.")
        if name in REDUCTIONS and (is_torchs or receiver(node)):
            return len(node.args) == is_torchs
        if is_torchs and name.endswith(LOSSES):
            return reduction_of(node) in (None, *TO_ONE_NUMBER)
        made = self.values_of(callee) if (callee := project.variable(node.func)) and not is_torchs else []
        if made and all(isinstance(value, cst.Call) and last_name(value).endswith("Loss") for value in made):
            return all(project.origin(value).startswith("torch.") and self.is_one_number(value) for value in made)
        return name in NUMBERS and (name != "float" or not receiver(node))

    def is_differentiated(self, node: cst.BaseExpression) -> bool:
        """backward() without a gradient takes only one number."""
        project = self.project
        variable = project.variable(node)
        for read in project.reads(variable) if variable else ():
            assert variable
            use: cst.CSTNode = read
            for above in project.ancestors(read):
                is_scaled = isinstance(above, (cst.BinaryOperation, cst.Arg)) or last_name(above) == "scale"
                if not is_scaled and last_name(above) not in ("backward", "manual_backward"):
                    break
                use = above
            if (
                not isinstance(use, cst.Call)
                or not is_backward(use)
                or project.unit_of(use) is not project.unit_of(node)
            ):
                continue
            given = [arg for arg in use.args if not arg.keyword or arg.keyword.value == "gradient"]
            first, last = sorted(map(project.number_of, (node, use)))
            is_changed = any(first < project.number_of(s) < last for s in project.assignments(variable))
            if not is_changed and all(project.is_inside(read, arg) for arg in given):
                return True
        return False

    def values_of(self, variable: Variable) -> list[cst.CSTNode]:
        project = self.project
        found: list[cst.CSTNode] = []
        for write in (node for node in project.occurrences(variable) if not project.is_read(node)):
            parameter, function = project.parents[write], project.enclosing(write, cst.FunctionDef)
            if isinstance(parameter, cst.Param) and function:
                owner = project.enclosing(function, cst.ClassDef)
                name = owner.name.value if owner and function.name.value == "__init__" else function.name.value
                given = ((call, arg) for call in project.calls_of(name) for arg in call.args)
                found += [
                    a.value
                    for call, a in given
                    if parameter in (parameters_taking(function, call, a) or [parameter] * bool(a.star))
                ]
                continue
            setter = project.enclosing(write, cst.CompFor) or project.small_statement_of(write)
            own = (
                [value for target, value in pairs(setter) if target is write] if isinstance(setter, cst.Assign) else []
            )
            whole = getattr(setter, "iter", None) or getattr(setter, "value", None)
            found += own or ([whole] if whole else [])
        return found

    def returned_by(self, *names: str) -> list[list[cst.CSTNode]]:
        functions = (f for name in names for f in self.project.definitions_of(name) if isinstance(f, cst.FunctionDef))
        endings = ([*(r.value for r in find(f, cst.Return)), *(y.value for y in find(f, cst.Yield))] for f in functions)
        return [[value for value in values if value] for values in endings]

    def choose(self, ways: Sequence[cst.CSTNode]) -> None:
        self.waiting += ways
        self.must_run += (
            [way for way in ways if not self.is_one_number(way) and not isinstance(way, cst.From)]
            if len(ways) > 1
            else []
        )

    def trace(self, node: cst.CSTNode) -> None:
        project = self.project
        if isinstance(node, cst.Call):
            self.trace_call(node)
        elif isinstance(node, cst.IfExp):
            self.choose([node.body, node.orelse])
        elif isinstance(node, (cst.Name, cst.Attribute)):
            variable = project.variable(node) if project.is_read(node) else None
            self.choose(self.values_of(variable) if variable else [])
            self.waiting += [node.value] if isinstance(node, cst.Attribute) and code(node.value) != "self" else []
        else:
            self.waiting += node.children

    def trace_call(self, call: cst.Call) -> None:
        project, name = self.project, last_name(call)
        self.may_vary |= name.startswith("squeeze") or any(a.keyword and "reduc" in a.keyword.value for a in call.args)
        returned = self.returned_by(name) if name else []
        variable = project.variable(call.func)
        made = self.values_of(variable) if variable and not returned else []
        # An object that is called may be any of the user's modules.
        is_module = name == "self" or any(isinstance(found, cst.ClassDef) for found in project.definitions_of(name))
        is_module |= any(not project.origin(value).startswith("torch.") for value in made)
        for ways in returned or (self.returned_by("forward", "__call__") if is_module else []):
            self.choose(ways)
        if not returned or receiver(call):
            self.waiting += [*made, receiver(call) or call.func, *(arg.value for arg in call.args)]
