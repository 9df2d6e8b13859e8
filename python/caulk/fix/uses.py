"""The uses that could break when a tensor becomes a number, or loses its history."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from caulk.fix.candidate import Candidate
from caulk.fix.exposure import SAVERS, exposure_of
from caulk.fix.flow import ADDERS, CONTAINER_METHODS, TAKERS, Depth, Flow, deeper, is_backward, is_called_unseen
from caulk.fix.project import Project, Variable
from caulk.fix.syntax import code, last_name, receiver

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
CUTS = {"item", "detach", "tolist", "numpy", "float", "int", "len", "print", "data", "shape", "size"}
DIVISIONS = (cst.Divide, cst.FloorDivide, cst.DivideAssign, cst.FloorDivideAssign)
NO_RECORDING = ("no_grad", "inference_mode")


def live_backward_calls(project: Project) -> list[cst.Call]:
    """But for those in a function that nothing names."""

    def is_live(call: cst.Call) -> bool:
        function = project.enclosing(call, cst.FunctionDef)
        return not function or bool(project.references(function.name.value)) or is_called_unseen(project, function)

    found = (call for name in ("backward", "manual_backward", "grad") for call in project.calls_of(name))
    return [call for call in found if is_backward(call) and is_live(call)]


class Uses(Flow):
    """Also follows the value where its variable is read without its name."""

    def store(self, variable: Variable | None, depth: Depth) -> None:
        super().store(variable, depth)
        if variable and variable.is_attribute:
            self.land(exposure_of(self.project, variable).views, None)
            lookups = (call for call in self.project.calls_of("getattr") if len(call.args) > 1)
            self.land((call for call in lookups if code(call.args[1].value).strip("'\"") == variable.name), depth)


class NewType(Uses):
    """For a tensor that becomes a number: `doubtful` uses may not take one, and after `is_refused` one does not."""

    def store(self, variable: Variable | None, depth: Depth) -> None:
        super().store(variable, depth)
        # Whatever loads the owner may expect a tensor.
        for call in exposure_of(self.project, variable).calls if variable and variable.is_attribute else ():
            self.is_refused |= last_name(call) in SAVERS - {"copy", "deepcopy"}

    def follow(self, node: cst.CSTNode, depth: Depth) -> None:
        # A tensor's zero gives inf, and a number's raises.
        parent = self.project.parents[node]
        if isinstance(getattr(parent, "operator", None), DIVISIONS):
            self.is_refused |= node is getattr(parent, "right", None) or node is getattr(parent, "value", None)
        super().follow(node, depth)

    def index(self, node: cst.CSTNode, depth: Depth) -> None:
        self.is_refused |= depth == 0
        if depth is None:
            self.doubt(node)

    def escape(self, node: cst.CSTNode) -> None:
        self.doubt(node)

    def attribute(self, node: cst.Attribute, depth: Depth) -> None:
        call, name = self.project.call_of(node), node.attr.value
        if depth != 0 and call and name in CONTAINER_METHODS:
            if name == "sort" and call.args:
                self.doubt(node.value)
            if name not in ADDERS or name == "setdefault":
                self.reach(call, deeper(depth, -(name in TAKERS or name == "setdefault")) if name != "items" else None)
            return
        self.is_refused |= depth == 0
        self.doubt(node.value)
        if not call and self.project.is_read(node):
            self.reach(node, None)

    def argument(self, call: cst.Call, node: cst.CSTNode, depth: Depth) -> None:
        name, callee = last_name(call), code(call.func)
        is_of_torch = self.project.origin(call).startswith("torch.") or callee.startswith("torch.")
        if name in TAKE_ANY_NUMBER | ADDERS | {"extend"} and not is_of_torch:
            return
        if callee.startswith(MODULES_THAT_TAKE_NUMBERS) and name not in SAVERS - {"dump", "dumps"}:
            return
        if callee == "dict" and getattr(self.project.parents[node], "keyword", None):
            self.reach(call, deeper(depth, 1))
        elif callee in SAME_DEPTH or callee in REDUCERS:
            if any(arg.keyword and arg.keyword.value == "key" for arg in call.args):
                self.doubt(node)
            self.reach(call, deeper(depth, -(callee in REDUCERS and len(call.args) == 1)))
        elif callee in ("zip", "enumerate"):
            self.reach(call, None)
        else:
            self.is_refused |= name in ("stack", "cat") and depth == 1
            self.doubt(node)
            if not is_of_torch:
                self.reach(call, None)


class NoHistory(Uses):
    """For a tensor that loses its history: `doubtful` are the backward calls that what is made of it may reach."""

    def is_unrecorded(self, node: cst.CSTNode) -> bool:
        """Under no_grad, or in the branch that a module takes only outside training."""
        inner = node
        for above in self.project.ancestors(node):
            if isinstance(above, cst.With) and any(last_name(item.item) in NO_RECORDING for item in above.items):
                # A name that is only passed on keeps its history even there.
                return not isinstance(self.project.parents[node], (cst.Assign, cst.Return, cst.Element))
            if isinstance(above, (cst.If, cst.IfExp)) and inner is not above.test:
                test = code(above.test)
                if test == ("self.training" if inner is above.orelse else "not self.training"):
                    return True
            if isinstance(above, cst.FunctionDef):
                break
            inner = above
        return False

    def reach(self, node: cst.CSTNode, depth: Depth) -> None:
        if node not in self.landings or not self.is_unrecorded(node):
            super().reach(node, depth)

    def escape(self, node: cst.CSTNode) -> None:
        """Any backward call may be the one, and so may a library's."""
        self.ends.append(self.current)
        self.doubtful.update(dict.fromkeys(live_backward_calls(self.project)))

    def attribute(self, node: cst.Attribute, depth: Depth) -> None:
        call = self.project.call_of(node)
        if call and is_backward(call):
            self.doubt(call)
        elif node.attr.value not in CUTS | ADDERS - {"add"} and self.project.is_read(node):
            self.reach(call or node, None)
        elif node.attr.value == "float" and call:
            self.reach(call, None)

    def argument(self, call: cst.Call, node: cst.CSTNode, depth: Depth) -> None:
        name = last_name(call)
        if is_backward(call):
            self.doubt(call)
        elif name == "setattr":
            self.escape(node)
        elif name not in CUTS:
            self.reach(call, None)
            if name.endswith("_") and (changed := receiver(call)):
                self.store(self.project.variable(changed), None)


def require_gradients_checked(
    candidate: Candidate, cut: Sequence[cst.CSTNode], changed: cst.CSTNode | None = None
) -> Candidate:
    """`changed` is the code that the patch changes, where that is not the first of the values that lose history."""
    with candidate.project.changing(changed or cut[0]):
        uses = NoHistory(candidate.project, cut)
    # A gradient that happens to be zero in this program need not be in another.
    candidate.suits_any_caller = not uses.ends
    if uses.ends and (term := next(filter(candidate.project.unweighted.__contains__, cut), None)):
        candidate.changes = f"`{code(term)[:80]}` then gets no gradient, also once that is no longer zero"
    return candidate.require_runs(uses.must_run(), "it may need the history that is cut")
