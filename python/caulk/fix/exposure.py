"""Whether a variable can be read without its name: through an alias, or with the object or module that has it.

What is not known to leave it alone counts as reading it.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import libcst as cst

from caulk.fix.flow import CONTAINER_METHODS, FILLERS, Depth, Flow, functions_named, parameters_taking
from caulk.fix.project import Project, Variable, remembered
from caulk.fix.sources import module_path
from caulk.fix.syntax import code, find, last_name, mentions, receiver

SAVERS = {"dump", "dumps", "save", "savez", "savez_compressed", "to_pickle", "save_model", "log_model"}
SAVERS |= {"copy", "deepcopy", "dump_session", "dump_module"}
# These give an object's attributes, whatever their names.
VIEWERS = {"vars", "getattr", "asdict", "astuple", "getmembers"}
VIEWS = {"__dict__", "__getstate__", "__getattribute__", "__reduce__", "__reduce_ex__", "_asdict"}
SCOPE_VIEWERS = ("globals", "locals", "vars", "eval", "exec", "dump_session", "dump_module")
PRINTERS = {"print", "str", "repr", "format", "debug", "info", "warning", "error"}
BLIND = {"isinstance", "len", "type", "id", "super", "hasattr", "setattr", "callable", "bool", "no_sync"}
BLIND |= {"fit", "validate", "test", "predict", "add_callback", "clip_grad_norm_", "__init__"}
WRAPPERS = {"list", "tuple", "dict", "sorted", "reversed", "enumerate", "zip", "iter", "next", "tqdm", "cast"}
WRAPPERS |= {"prepare", "unwrap_model", "setup", "Trainer"}
RETURN_SELF = {"to", "cuda", "cpu", "half", "float", "double", "bfloat16", "train", "eval", "requires_grad_", "apply"}
RETURN_SELF |= {"module", "modules", "children", "named_modules", "named_children"}
# These are done with a container when they return.
LOOKERS = {"len", "sum", "min", "max", "any", "all", "bool", "list", "tuple", "set", "dict", "sorted", "reversed"}
LOOKERS |= {"enumerate", "zip", "map", "filter", "next", "iter", "join", "extend", "update", "log", *PRINTERS, *SAVERS}
LOOKERS |= {"all_gather", "gather", "gather_for_metrics", "as_completed"}
LOOKING_MODULES = (
    "torch.",
    "numpy.",
    "math.",
    "statistics.",
    "random.",
    "matplotlib.",
    "pandas.",
    "sklearn.",
    "scipy.",
)


@dataclass
class Exposure:
    views: list[cst.CSTNode] = field(default_factory=list)  # expressions that may give the variable's value
    calls: list[cst.CSTNode] = field(default_factory=list)  # that may save or show it

    @property
    def places(self) -> list[cst.CSTNode]:
        return [*self.views, *self.calls]


def family(project: Project, kind: cst.ClassDef) -> list[cst.ClassDef]:
    """With the user's classes that it derives from, and those that derive from it."""
    found = [kind]
    for each in found:
        heirs = (project.parents[project.parents[node]] for node in project.references(each.name.value))
        found += [heir for heir in heirs if isinstance(heir, cst.ClassDef) and heir not in found]
    for each in found:
        bases = (base for arg in each.bases for base in project.definitions_of(last_name(arg.value)))
        found += [base for base in bases if isinstance(base, cst.ClassDef) and base not in found]
    return found


class Owners(Flow):
    """Follows the objects that have an attribute, and the objects that have those."""

    def __init__(self, project: Project, variable: Variable) -> None:
        self.project, self.found = project, Exposure()
        self.known: set[Variable] = set()
        self.shows_fields = False  # whether printing one of them prints its attributes
        super().__init__(project, self.owners_of(variable))

    def owners_of(self, variable: Variable) -> list[cst.CSTNode]:
        project = self.project
        self.known.add(variable)
        if not variable.is_attribute:
            stem = module_path(project.path_of(variable.home)).rpartition("/")[2] if variable.home else ""
            return [node for node in project.references(stem) if project.origin(node).endswith(stem)] if stem else []
        found: list[cst.CSTNode] = []
        kinds = []
        for node in project.occurrences(variable):
            if isinstance(node, cst.Attribute) and code(node.value) != "self":
                holder = project.variable(node.value)
                found += project.reads(holder) if holder else []
            elif kind := project.enclosing(node, cst.ClassDef):
                kinds.append(kind)
        for kind in dict.fromkeys(kinds):
            found += self.instances(family(project, kind))
        return found

    def instances(self, kinds: list[cst.ClassDef]) -> list[cst.CSTNode]:
        project = self.project
        self.shows_fields |= any(kind.decorators or "NamedTuple" in map(code, kind.bases) for kind in kinds)
        made = [call for kind in kinds for call in project.calls_of(kind.name.value)]
        made += [call for kind in kinds for call in find(kind, cst.Call) if code(call.func) == "cls"]
        if not made:
            # A registry or a configuration makes them, so any saved object may be one.
            saving = (call for name in sorted(SAVERS - {"copy"}) for call in project.calls_of(name))
            self.found.calls += [call for call in saving if project.origin(call) and "state_dict" not in code(call)]
        selves = (name for kind in kinds for name in find(kind, cst.Name) if name.value == "self")
        return [*made, *filter(project.is_read, selves)]

    def store(self, variable: Variable | None, depth: Depth) -> None:
        super().store(variable, depth)
        if variable and variable.is_attribute and variable not in self.known:
            self.land(self.owners_of(variable), 0)

    def follow(self, node: cst.CSTNode, depth: Depth) -> None:
        parent = self.project.parents[node]
        if isinstance(parent, cst.FormattedStringExpression) and self.shows_fields:
            self.found.calls.append(node)
        gives_another = isinstance(parent, (cst.For, cst.CompFor, cst.Subscript, cst.BinaryOperation))
        if not isinstance(parent, (cst.Comparison, cst.ComparisonTarget)) and (depth != 0 or not gives_another):
            super().follow(node, depth)

    def escape(self, node: cst.CSTNode) -> None:
        if not isinstance(self.project.parents[node], cst.Return):
            self.found.calls.append(node)

    def attribute(self, node: cst.Attribute, depth: Depth) -> None:
        name, call = node.attr.value, self.project.call_of(node)
        if name in VIEWS and last_name(self.project.parents[node]) != "update":
            self.found.views.append(call or node)
        elif name in RETURN_SELF or (depth != 0 and name in CONTAINER_METHODS - FILLERS):
            self.reach(call or node, None if "modules" in name or "children" in name or depth else depth)

    def enter_function(self, call: cst.Call, arg: cst.Arg, depth: Depth) -> bool:
        super().enter_function(call, arg, depth)
        is_librarys = last_name(call) in SAVERS | VIEWERS and bool(self.project.origin(call)) and bool(receiver(call))
        return bool(functions_named(self.project, last_name(call))) and not is_librarys

    def argument(self, call: cst.Call, node: cst.CSTNode, depth: Depth) -> None:
        project, name, origin = self.project, last_name(call), self.project.origin(call)
        given = [last_name(arg.value) for arg in call.args if not isinstance(arg.value, cst.Call)]
        handed = [function for word in given if word for function in functions_named(project, word)]
        if name in VIEWERS:
            if name != "getattr" or len(call.args) < 2 or not isinstance(call.args[1].value, cst.SimpleString):
                self.found.views.append(call)
        elif SAVERS.intersection([name, *given]) - {function.name.value for function in handed}:
            self.found.calls.append(call)
        elif handed:
            # As by atexit, a thread or a pool.
            for parameter in (p for function in handed for p in find(function.params, cst.Param)):
                self.store(project.variable(parameter.name), None)
        elif name in WRAPPERS or origin.startswith("torch."):
            if not origin.startswith(("torch.utils.data.", "torch.optim.")):
                self.reach(call, depth if len(call.args) == 1 or origin.startswith("torch.") else None)
        elif name in PRINTERS:
            self.found.calls += [call] if self.shows_fields else []
        elif name not in BLIND | FILLERS and not name.endswith("hook"):
            self.found.calls.append(call)


def scope_views(project: Project, variable: Variable) -> list[cst.CSTNode]:
    found: list[cst.CSTNode] = []
    units = {
        project.unit_of(node) if variable.scope else project.module_of(node)
        for node in project.occurrences(variable)
        if not isinstance(node, cst.Attribute)
    }
    for call in (call for name in SCOPE_VIEWERS for call in project.calls_of(name)):
        name = last_name(call)
        is_of_scope = "dump" in name or (not receiver(call) and bool(call.args) == (name in ("eval", "exec")))
        # Within a function, these show only its own variables.
        is_local = name in ("locals", "vars") and bool(project.enclosing(call, cst.FunctionDef))
        is_in_reach = name != "globals" if variable.scope else not is_local
        if is_of_scope and is_in_reach and any(project.is_inside(call, unit) for unit in units):
            found.append(call)
    if not variable.scope:
        found += [
            node
            for node in project.references("modules")
            if project.origin(node) == "sys.modules" and mentions(project.parents[node], "__name__")
        ]
    return found


@remembered
def exposure_of(project: Project, variable: Variable) -> Exposure:
    found = Owners(project, variable).found if not variable.scope else Exposure()
    found.views += [] if variable.is_attribute else scope_views(project, variable)
    return found


def is_only_looked_at(project: Project, read: cst.CSTNode, depth: int = 3) -> bool:
    """Whether this use of a container is over with its statement, and leaves it no other name."""
    parent = project.parents[read]
    if isinstance(parent, (cst.BooleanOperation, cst.IfExp)) and getattr(parent, "test", None) is not read:
        return is_only_looked_at(project, parent, depth)
    if isinstance(parent, (cst.Element, cst.DictElement)):
        return is_only_looked_at(project, project.parents[parent], depth)
    if not isinstance(parent, cst.Arg):
        keepers = (cst.Assign, cst.AnnAssign, cst.NamedExpr, cst.Return, cst.Yield, cst.Lambda, cst.Param, cst.BaseComp)
        return not isinstance(parent, keepers)
    call = project.parents[parent]
    if parent.star or not isinstance(call, cst.Call):
        return True
    if not (functions := functions_named(project, last_name(call))):
        return last_name(call) in LOOKERS or project.origin(call).startswith(LOOKING_MODULES)
    taken = [parameters_taking(function, call, parent) for function in functions]
    variables = (project.variable(parameter.name) for found in taken for parameter in found)
    inner = (use for variable in variables if variable for use in project.reads(variable))
    return depth > 0 and all(taken) and all(is_only_looked_at(project, use, depth - 1) for use in inner)
