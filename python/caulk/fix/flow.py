"""Follows a value through the user's source by its names, to find the uses that a change of it could break.

It ignores the order of statements and errs towards more uses. A use that it cannot vouch for has to run in the trial.
"""

from __future__ import annotations

from collections.abc import Iterable

import libcst as cst

from caulk.fix.project import Project, Variable
from caulk.fix.syntax import calls, code, find, last_name, receiver, targets

# How many containers lie around the value: 0 for the value itself, and None where that is not known.
Depth = int | None

ADDERS = {"append", "appendleft", "add", "put", "put_nowait", "insert", "setdefault"}
TAKERS = {"pop", "popleft", "get", "get_nowait"}
CONTAINER_METHODS = {
    *ADDERS,
    *TAKERS,
    "extend",
    "update",
    "clear",
    "copy",
    "items",
    "keys",
    "values",
    "sort",
    "reverse",
}
SAME_DEPTH = {"list", "tuple", "sorted", "reversed", "dict", "deque", "abs", "round"}
REDUCERS = {"sum", "min", "max", "next"}
TAKE_ANY_NUMBER = {"print", "len", "float", "int", "str", "repr", "bool", "format", "add_scalar", "log_metric"}
TAKE_ANY_NUMBER |= {"debug", "info", "warning", "error", "set_postfix"}
MODULES_THAT_TAKE_NUMBERS = (
    "np.",
    "numpy.",
    "math.",
    "statistics.",
    "plt.",
    "json.",
    "torch.tensor",
    "torch.as_tensor",
)
PASS_ON = (cst.BinaryOperation, cst.UnaryOperation, cst.BooleanOperation, cst.IfExp, cst.Await, cst.NamedExpr)
CUTS = {"item", "detach", "tolist", "numpy", "float", "int", "len", "print", "data", "shape", "size"}


def deeper(depth: Depth, by: int) -> Depth:
    return None if depth is None or depth + by < 0 else depth + by


def is_backward(call: cst.Call) -> bool:
    return last_name(call) in ("backward", "manual_backward") or (last_name(call) == "grad" and bool(call.args))


def backward_calls(node: cst.CSTNode) -> list[cst.Call]:
    return [call for call in find(node, cst.Call) if is_backward(call)]


class Flow:
    """Moves a value between expressions, variables and functions. Subclasses say what each other use does with it."""

    def __init__(self, project: Project, starts: Iterable[cst.CSTNode], depth: Depth = 0) -> None:
        self.project = project
        self.doubtful: dict[cst.CSTNode, None] = {}
        self.is_refused = False
        self.waiting: list[tuple[cst.CSTNode, Depth]] = [(start, depth) for start in starts]
        depths: dict[cst.CSTNode, Depth] = {}
        while self.waiting:
            node, depth = self.waiting.pop()
            if node in depths and depths[node] in (None, depth):
                continue
            depths[node] = None if node in depths else depth
            self.follow(node, depths[node])

    def reach(self, node: cst.CSTNode, depth: Depth) -> None:
        self.waiting.append((node, depth))

    def store(self, variable: Variable | None, depth: Depth) -> None:
        self.waiting += [(read, depth) for read in self.project.reads(variable)] if variable else []

    def assign(self, statement: cst.CSTNode, depth: Depth) -> None:
        places = targets(statement)
        for place in places:
            inner = depth if len(places) == 1 else None
            self.store(self.project.variable(place), deeper(inner, code(place).count("[")))

    def follow(self, node: cst.CSTNode, depth: Depth) -> None:
        project = self.project
        parent = project.parents[node]
        if isinstance(parent, (cst.Assign, cst.AnnAssign, cst.AugAssign, cst.NamedExpr)):
            self.assign(parent, depth)
        if isinstance(parent, PASS_ON):
            self.reach(parent, depth)
        elif isinstance(parent, (cst.For, cst.CompFor)):
            self.assign(parent, deeper(depth, -1))
        elif isinstance(parent, (cst.BaseElement, cst.BaseDictElement)):
            is_starred = isinstance(parent, (cst.StarredElement, cst.StarredDictElement))
            self.reach(project.parents[parent], deeper(depth, not is_starred))
        elif isinstance(parent, cst.BaseComp):
            self.reach(parent, deeper(depth, 1))
        elif isinstance(parent, cst.ComparisonTarget):
            self.reach(project.parents[parent], depth)
        elif isinstance(parent, cst.Comparison):
            self.reach(parent, depth)
        elif isinstance(parent, (cst.Return, cst.Yield)):
            self.leave_function(node, deeper(depth, isinstance(parent, cst.Yield)))
        elif isinstance(parent, cst.Subscript) and project.is_read(parent):
            is_slice = isinstance(parent.slice[0].slice, cst.Slice)
            self.index(node, depth)
            self.reach(parent, deeper(depth, 0 if is_slice else -1))
        elif isinstance(parent, cst.Attribute):
            self.attribute(parent, depth)
        elif isinstance(parent, cst.Arg) and isinstance(call := project.parents[parent], cst.Call):
            if last_name(call) in {*ADDERS, "extend", "update"} and (container := receiver(call)):
                levels = code(container).count("[") + len(calls(container, *TAKERS, "setdefault"))
                self.store(project.variable(container), deeper(depth, levels + (last_name(call) in ADDERS)))
            if not self.enter_function(call, parent, depth):
                self.argument(call, node, depth)
        elif isinstance(parent, (cst.Lambda, cst.Param, cst.From)):
            self.escape(node)

    def leave_function(self, node: cst.CSTNode, depth: Depth) -> None:
        function = self.project.enclosing(node, cst.FunctionDef)
        name = function.name.value if function else ""
        if function and any("property" in code(decorator) for decorator in function.decorators):
            return self.store(Variable(name, is_attribute=True), depth)
        found = self.project.calls_of(name)
        self.waiting += [(call, depth) for call in found]
        if not found:
            self.escape(node)

    def enter_function(self, call: cst.Call, arg: cst.Arg, depth: Depth) -> bool:
        """Follows the value into the user's functions of that name. True if the callee is sure to be one of them."""
        functions = []
        for found in self.project.definitions_of(last_name(call)):
            inner = [f for f in find(found, cst.FunctionDef) if f.name.value == "__init__"]
            functions += [found] if isinstance(found, cst.FunctionDef) else inner[:1]
        for function in functions:
            named = [*function.params.posonly_params, *function.params.params]
            named = named[1:] if named and named[0].name.value in ("self", "cls") else named
            position = list(call.args).index(arg)
            if arg.keyword:
                taken = [p for p in (*named, *function.params.kwonly_params) if p.name.value == arg.keyword.value]
            else:
                taken = [] if any(a.star for a in call.args[: position + 1]) else named[position : position + 1]
            for parameter in taken or find(function.params, cst.Param):
                self.store(self.project.variable(parameter.name), depth if taken else None)
        owner = receiver(call)
        return bool(functions) and (not owner or code(owner) == "self")

    def index(self, node: cst.CSTNode, depth: Depth) -> None:
        """The value, or what contains it, is indexed."""

    def escape(self, node: cst.CSTNode) -> None:
        """It goes where this analysis cannot follow."""

    def attribute(self, node: cst.Attribute, depth: Depth) -> None:
        raise NotImplementedError

    def argument(self, call: cst.Call, node: cst.CSTNode, depth: Depth) -> None:
        raise NotImplementedError

    def call_of(self, method: cst.Attribute) -> cst.Call | None:
        parent = self.project.parents[method]
        return parent if isinstance(parent, cst.Call) and parent.func is method else None


class NewType(Flow):
    """For a tensor that becomes a number: `doubtful` uses may not take one, and after `is_refused` one does not."""

    def index(self, node: cst.CSTNode, depth: Depth) -> None:
        self.is_refused |= depth == 0
        if depth is None:
            self.doubtful[node] = None

    def escape(self, node: cst.CSTNode) -> None:
        self.doubtful[node] = None

    def attribute(self, node: cst.Attribute, depth: Depth) -> None:
        call, name = self.call_of(node), node.attr.value
        if depth != 0 and call and name in CONTAINER_METHODS:
            if name not in ADDERS or name == "setdefault":
                self.reach(call, deeper(depth, -(name in TAKERS or name == "setdefault")) if name != "items" else None)
            return
        self.is_refused |= depth == 0
        self.doubtful[node.value] = None
        if not call and self.project.is_read(node):
            self.reach(node, None)

    def argument(self, call: cst.Call, node: cst.CSTNode, depth: Depth) -> None:
        name, callee = last_name(call), code(call.func)
        if name in TAKE_ANY_NUMBER | ADDERS | {"extend"} or callee.startswith(MODULES_THAT_TAKE_NUMBERS):
            return
        if callee in SAME_DEPTH or callee in REDUCERS:
            self.reach(call, deeper(depth, -(callee in REDUCERS and len(call.args) == 1)))
        elif callee in ("zip", "enumerate"):
            self.reach(call, None)
        else:
            self.is_refused |= name in ("stack", "cat") and depth == 1
            self.doubtful[node] = None
            if not callee.startswith("torch."):
                self.reach(call, None)


class NoHistory(Flow):
    """For a tensor that loses its history: `doubtful` are the backward calls that what is made of it may reach."""

    def attribute(self, node: cst.Attribute, depth: Depth) -> None:
        call = self.call_of(node)
        if call and is_backward(call):
            self.doubtful[call] = None
        elif node.attr.value not in CUTS | ADDERS and self.project.is_read(node):
            self.reach(call or node, None)

    def argument(self, call: cst.Call, node: cst.CSTNode, depth: Depth) -> None:
        if is_backward(call):
            self.doubtful[call] = None
        elif last_name(call) not in CUTS:
            self.reach(call, None)
            if last_name(call).endswith("_") and (changed := receiver(call)):
                self.store(self.project.variable(changed), None)
