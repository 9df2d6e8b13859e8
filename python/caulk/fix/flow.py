"""Follows a value through the user's source by its names, to find the uses that a change of it could break.

It knows little of the order of statements, and errs towards more uses. A use that it cannot vouch for has to run in the
trial, and so has every step of every way that leads there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import libcst as cst

from caulk.fix.project import Project, Variable
from caulk.fix.sources import closure
from caulk.fix.syntax import calls, code, find, last_name, receiver, targets

# How many containers lie around the value: 0 for the value itself, and None where that is not known.
Depth = int | None

ADDERS = {"append", "appendleft", "add", "put", "put_nowait", "insert", "setdefault"}
FILLERS = {*ADDERS, "extend", "update"}
PUSHERS = {"heappush", "heappushpop", "heapreplace", "insort"}  # these are given the container first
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
PASS_ON = (cst.BinaryOperation, cst.UnaryOperation, cst.BooleanOperation, cst.IfExp, cst.Await, cst.NamedExpr)
# No library calls a method of their subclasses by its name, but for `forward` and Python's own.
PLAIN_BASES = {"object", "ABC", "Generic", "Module", "Dataset", "IterableDataset", "NamedTuple"}


def deeper(depth: Depth, by: int) -> Depth:
    return None if depth is None or depth + by < 0 else depth + by


def is_backward(call: cst.Call) -> bool:
    """torch.autograd.grad is often imported under a name such as `torch_grad`."""
    name = last_name(call)
    is_grad = (name == "grad" and bool(call.args)) or (name.endswith("grad") and len(call.args) > 1)
    return is_grad or name in ("backward", "manual_backward")


def backward_calls(node: cst.CSTNode) -> list[cst.Call]:
    return [call for call in find(node, cst.Call) if is_backward(call)]


def is_called_unseen(project: Project, function: cst.FunctionDef) -> bool:
    """Whether anything but a call of its name may run it: an operator, a library, or whatever it is handed to."""
    name, owner = function.name.value, project.enclosing(function, cst.ClassDef)
    if name == "forward" or name.startswith("__"):
        return True
    values = (project.variable(node) for node in project.references(name) if not project.call_of(node))
    # A local that merely has its name is something else.
    is_nested = bool(project.enclosing(function, cst.FunctionDef))
    if any(value and (value.is_attribute if owner else is_nested or not value.scope) for value in values):
        return True
    bases = [last_name(base.value) for base in owner.bases] if owner else []
    may_be_known = bool(function.decorators) or bool(set(bases) - PLAIN_BASES) or project.is_named_in_a_string(name)
    return may_be_known and not project.calls_of(name)


def is_overwritten(project: Project, source: cst.CSTNode, read: cst.CSTNode) -> bool:
    """Whether the name is sure to get another value between that statement and this read."""
    is_same_unit = project.enclosing(source, cst.FunctionDef) is project.enclosing(read, cst.FunctionDef)
    is_deferred = project.enclosing(read, cst.Lambda) or project.enclosing(read, cst.GeneratorExp)
    if not isinstance(read, cst.Name) or not is_same_unit or is_deferred:
        return False
    inner: cst.CSTNode = read
    for above in project.ancestors(read):
        if isinstance(above, cst.FunctionDef) or project.is_inside(source, inner):
            break
        if isinstance(above, cst.For) and inner is above.body and read.value in map(code, targets(above)):
            return source is not above
        if isinstance(above, (cst.IndentedBlock, cst.Module)):
            for line in reversed(above.body[: list(above.body).index(inner)]):  # type: ignore[arg-type]
                if project.is_inside(source, line):
                    return False
                parts = line.body if isinstance(line, cst.SimpleStatementLine) else ()
                if any(isinstance(part, cst.Assign) and read.value in map(code, targets(part)) for part in parts):
                    return True
        inner = above
    return False


def functions_named(project: Project, word: str) -> list[cst.FunctionDef]:
    """For a class, its `__init__`."""
    functions = []
    for found in project.definitions_of(word):
        inner = [f for f in find(found, cst.FunctionDef) if f.name.value == "__init__"]
        functions += [found] if isinstance(found, cst.FunctionDef) else inner[:1]
    return functions


def parameters_taking(function: cst.FunctionDef, call: cst.Call, arg: cst.Arg) -> list[cst.Param]:
    """One, or none where a `*` hides which."""
    named = [*function.params.posonly_params, *function.params.params]
    named = named[1:] if named and named[0].name.value in ("self", "cls") else named
    if arg.keyword:
        return [p for p in (*named, *function.params.kwonly_params) if p.name.value == arg.keyword.value]
    position = list(call.args).index(arg)
    return [] if any(a.star for a in call.args[: position + 1]) else named[position : position + 1]


def changes_of(project: Project, variable: Variable) -> list[cst.CSTNode]:
    """Where it, or an item of it, is set."""
    found: list[cst.CSTNode] = []
    for node in project.occurrences(variable):
        place: cst.CSTNode = node
        while isinstance(parent := project.parents[place], cst.Subscript) and parent.value is place:
            place = parent
        is_updated = last_name(parent) == "update" and project.call_of(parent)
        found += [parent] if is_updated else [] if project.is_read(place) else [place]
    return found


def origins_of(project: Project, variable: Variable) -> list[cst.BaseExpression]:
    """The names through which its object was handed to it, however far out."""
    found: list[cst.BaseExpression] = []
    for each in (variables := [variable]):
        values = [statement.value for statement in project.assignments(each)]
        for parameter in (project.parents[node] for node in project.occurrences(each)):
            if isinstance(parameter, cst.Param) and (function := project.function_of(parameter)):
                owner = project.enclosing(function, cst.ClassDef) if function.name.value == "__init__" else None
                given = ((call, arg) for call in project.calls_of((owner or function).name.value) for arg in call.args)
                values += [arg.value for call, arg in given if parameter in parameters_taking(function, call, arg)]
        names = [value for value in values if isinstance(value, (cst.Name, cst.Attribute)) and value not in found]
        found += names
        variables += filter(None, map(project.variable, names))
    return found


class Flow:
    """Moves a value between expressions, variables and functions. Subclasses say what each other use does with it."""

    def __init__(self, project: Project, starts: Iterable[cst.CSTNode], depth: Depth = 0) -> None:
        self.project = project
        self.doubtful: dict[cst.CSTNode, None] = {}
        self.is_refused = False
        self.waiting: list[tuple[cst.CSTNode, Depth]] = [(start, depth) for start in starts]
        self.current: cst.CSTNode | None = None
        self.came_from: dict[cst.CSTNode | None, list[cst.CSTNode | None]] = defaultdict(list)
        self.landings: dict[cst.CSTNode, None] = {}  # where the value turns up from another statement
        self.ends: list[cst.CSTNode | None] = []
        depths: dict[cst.CSTNode, Depth] = {}
        while self.waiting:
            node, depth = self.waiting.pop()
            if node in depths and depths[node] in (None, depth):
                continue
            depths[node] = None if node in depths else depth
            self.current = node
            self.follow(node, depths[node])

    def must_run(self) -> list[cst.CSTNode]:
        """The doubtful uses, and the ways to them: that a shared line ran does not show that this value got there."""
        on_the_way = closure(self.ends, self.came_from.__getitem__)
        return list({**self.doubtful, **{node: None for node in self.landings if node in on_the_way}})

    def doubt(self, node: cst.CSTNode) -> None:
        self.doubtful[node] = None
        self.ends.append(self.current)

    def reach(self, node: cst.CSTNode, depth: Depth) -> None:
        self.came_from[node].append(self.current)
        self.waiting.append((node, depth))

    def land(self, nodes: Iterable[cst.CSTNode], depth: Depth) -> None:
        for node in nodes:
            self.landings[node] = None
            self.reach(node, depth)

    def store(self, variable: Variable | None, depth: Depth) -> None:
        self.land(self.project.reads(variable) if variable else (), depth)

    def assign(self, statement: cst.CSTNode, depth: Depth) -> None:
        project, places = self.project, targets(statement)
        for place in places:
            inner = deeper(depth if len(places) == 1 else None, code(place).count("["))
            variable = project.variable(place)
            if variable and isinstance(place, cst.Name) and not isinstance(statement, cst.AugAssign):
                self.land((r for r in project.reads(variable) if not is_overwritten(project, statement, r)), inner)
            else:
                self.store(variable, inner)

    def follow(self, node: cst.CSTNode, depth: Depth) -> None:
        project = self.project
        parent = project.parents[node]
        if isinstance(parent, (cst.Assign, cst.AnnAssign, cst.AugAssign, cst.NamedExpr)):
            self.assign(parent, depth)
        if isinstance(parent, cst.WithItem) and parent.asname:
            self.store(project.variable(parent.asname.name), depth)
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
            if last_name(call) in FILLERS and (container := receiver(call)):
                levels = code(container).count("[") + len(calls(container, *TAKERS, "setdefault"))
                self.store(project.variable(container), deeper(depth, levels + (last_name(call) in ADDERS)))
            elif last_name(call) in PUSHERS and parent is not call.args[0]:
                self.store(project.variable(call.args[0].value), deeper(depth, 1))
            if not self.enter_function(call, parent, depth):
                self.argument(call, node, depth)
        elif isinstance(parent, (cst.Lambda, cst.Param, cst.From, cst.Match)):
            self.escape(node)

    def leave_function(self, node: cst.CSTNode, depth: Depth) -> None:
        function = self.project.enclosing(node, cst.FunctionDef)
        name = function.name.value if function else ""
        if function and any("property" in code(decorator) for decorator in function.decorators):
            return self.store(Variable(name, is_attribute=True), depth)
        self.land(self.project.calls_of(name), depth)
        if not function or is_called_unseen(self.project, function):
            self.escape(node)

    def enter_function(self, call: cst.Call, arg: cst.Arg, depth: Depth) -> bool:
        """Follows the value into the user's functions of that name. True if the callee is sure to be one of them."""
        name = self.project.origin(call).rpartition(".")[2] or last_name(call)
        functions = functions_named(self.project, name)
        for function in functions:
            taken = parameters_taking(function, call, arg)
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
