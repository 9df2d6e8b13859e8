"""Changes to a training step or an evaluation that the user wrote by hand."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from caulk.fit.changes import Change, Conflict, Edit, Import, Replacement, around, before, remove, replace
from caulk.fit.program import Move, Program, Seen, where
from caulk.fit.sources import Source, calls_of, key_of, literal, names, within

LEAPS = (ast.Break, ast.Continue, ast.Return, ast.Yield, ast.YieldFrom, ast.Await)
PRIMARIES = (ast.Name, ast.Attribute, ast.Call, ast.Subscript)
# Calls whose first number is a batch's.
MAKERS = ("rand", "randn", "zeros", "ones", "empty", "full", "repeat", "expand", "split")


@dataclass
class Step:
    """The statements from the call of the model to the backward pass, and those that follow in their block."""

    source: Source
    region: list[ast.stmt]
    rest: list[ast.stmt]
    batches: dict[str, str]

    @property
    def backward(self) -> ast.Call:
        return calls_of("backward", self.region[-1])[0]

    @property
    def zero_grads(self) -> list[ast.stmt]:
        """Those that can go first, since nothing on the way uses the old gradients."""
        if calls_of("step", *self.region) or any(key_of(node) == "grad" for node in within(*self.region)):
            return []
        return [line for line in self.region if isinstance(line, ast.Expr) and calls_of("zero_grad", line)]

    def moved_zero_grad(self) -> list[Edit]:
        found = self.zero_grads
        moved = [before(self.source, self.region[0], self.source.code(line)) for line in found]
        return [*moved, *(remove(self.source, line) for line in found)]


def find_step(program: Program) -> Step | None:
    for (file, line), batches in zip(program.leader["stack"], program.leader["batches"], strict=True):
        source = program.source(file)
        for block, first in reversed(source.path_in_function(line)):
            last = next((place for place in range(first, len(block)) if calls_of("backward", block[place])), None)
            if last is not None:
                return Step(source, block[first : last + 1], block[last + 1 :], batches)
    return None


def in_parts(step: Step, size: int) -> Change:
    """Runs the step on slices of its batch, and weighs each slice's loss by its share."""
    source, region, call = step.source, step.region, step.backward
    split = sorted(names(ast.Load, *region) & step.batches.keys())
    loss = call.args[0] if call.args else getattr(call.func, "value", call.func)
    is_simple = len(calls_of("backward", *region)) == 1 and not calls_of("step", *region)
    # One that stayed among the slices would drop the earlier ones' gradients.
    is_simple &= len(calls_of("zero_grad", *region)) == len(step.zero_grads)
    # A schedule that is given the loss would go by the last slice's.
    is_simple &= not names(ast.Store, *region) & names(ast.Load, *calls_of("step", *step.rest))
    # What follows would see only the last slice's, which is tolerable for a loss that is logged.
    outputs = (names(ast.Store, *region) - names(ast.Load, loss)) & (
        names(ast.Load, *step.rest) - names(ast.Store, *step.rest)
    )
    new_names = {"start", *(f"{name}_part" for name in split)} & names(
        ast.expr_context, *source.tree.body, *region, *step.rest
    )
    if not split or not is_simple or outputs or any(isinstance(node, LEAPS) for node in within(*region)):
        raise Conflict("the step cannot be run in parts")
    start = "part_start" if "start" in new_names or "start" in source.text else "start"
    rows, cut = f"len({split[0]}{step.batches[split[0]]})", f"[{start} : {start} + {size}]"
    forms = {"": "{name}{cut}", "[0]": "[value{cut} for value in {name}]"}
    mapping = "{{key: value{cut} for key, value in {name}.items()}}"
    slices = (f"\t{name}_part = " + forms.get(step.batches[name], mapping).format(name=name, cut=cut) for name in split)
    edits: list[Edit] = [around(source, region, f"for {start} in range(0, {rows}, {size}):", *slices)]
    renamed = (node for node in within(*region) if isinstance(node, ast.Name) and node.id in split)
    edits += [replace(source, node, f"{node.id}_part") for node in renamed]
    share = f" * len({split[0]}_part{step.batches[split[0]]}) / {rows}"
    is_sum = not isinstance(loss, (ast.Name, ast.Call, ast.Attribute, ast.Subscript))
    # A sum that has a method called on it is in brackets already.
    opening, closing = ("(", ")" + share) if is_sum else ("", share) if call.args else ("(", share + ")")
    first, last = source.span(loss)
    edits += [Replacement(source, first, first, opening), Replacement(source, last, last, closing)]
    return Change(f"the step at {where(source, region[0])} in slices of {size}", edits + step.moved_zero_grad())


def in_batches(program: Program, seen: Seen, size: int) -> Change:
    """A model that is given one tensor with all the samples gets a part of them at a time."""
    place = seen["model"]["place"]
    for file, line in seen["stack"][:1] if place else ():
        source = program.source(file)
        for call in source.calls_at(line):
            is_simple = len(call.args) == 1 and not call.keywords and isinstance(call.args[0], PRIMARIES)
            if is_simple and key_of(call.func) == place["expression"].rpartition(".")[2]:
                parts = f"{source.code(call.args[0])}.split({size})"
                joined = replace(source, call, f"torch.cat([{source.code(call.func)}(part) for part in {parts}])")
                label = f"the call at {where(source, call)} in batches of {size}"
                return Change(label, [joined, Import(source, "torch", call.lineno)])
    raise Conflict("the model is not called on one tensor")


def zero_grad_moves(program: Program) -> Iterator[Move]:
    step = find_step(program)
    if step and (edits := step.moved_zero_grad()):
        yield Move("zero-grad", Change(f"zero_grad() before {where(step.source, step.region[0])}", edits), "same")
    for source, call in program.calls_named("zero_grad"):
        for value in (keyword.value for keyword in call.keywords if literal(keyword.value) is False):
            change = Change(f"set_to_none=True ({where(source, call)})", [replace(source, value, "True")])
            yield Move("zero-grad", change, "changed", "a weight that gets no gradient in a step is no longer updated")


def under(source: Source, statements: list[ast.stmt], context: str) -> Change:
    edits: list[Edit] = [around(source, statements, f"with {context}:"), Import(source, "torch", statements[0].lineno)]
    return Change(f"{context} at {where(source, statements[0])}", edits)


def autocast_moves(program: Program) -> Iterator[Move]:
    step, leader = find_step(program), program.leader
    if step and len(step.region) > 1 and leader["model"]["dtype"] == "float32" and not leader["has_autocast"]:
        change = under(step.source, step.region[:-1], 'torch.autocast("cuda", dtype=torch.bfloat16)')
        yield from [Move("autocast", change, "changed")] * leader["is_on_card"]


def no_grad_moves(program: Program) -> Iterator[Move]:
    """Around each call that records a graph which no backward pass reached, in a frame that training does not share."""
    safe = [call for call in program.evaluations if not call["is_used"]]
    idle = [call for call in safe if call["trains"]]
    shared = [place for call in program.calls if call not in safe for place in call["stack"]]
    change = Change("")
    for call in idle:
        for file, line in [place for place in call["stack"] if place not in shared][:1]:
            source = program.source(file)
            for block, place in source.path_in_function(line)[-1:]:
                if not calls_of("backward", block[place]) and not any(
                    isinstance(n, ast.Yield) for n in within(block[place])
                ):
                    more = under(source, [block[place]], "torch.no_grad()")
                    change += more if more.edits[0] not in change.edits else Change("")
    if change.edits:
        yield Move("no-grad", change, "same")


def batch_literals(program: Program, call: Seen, size: int) -> Change:
    """Every number that has the batch's value and stands where a batch's size would."""
    edits: list[Edit] = []
    label = ""
    for source in {program.source(file): None for file, _ in call["stack"]}:
        numbers: list[ast.expr] = []
        for node in ast.walk(source.tree):
            name = key_of(node.func) if isinstance(node, ast.Call) else ""
            if isinstance(node, ast.Call) and name:
                shapes = [value for value in node.args if isinstance(value, (ast.Tuple, ast.List))]
                numbers += [shape.elts[0] for shape in shapes if shape.elts and name in (*MAKERS, "randint")]
                numbers += node.args[:1] if name in MAKERS else node.args[2:] if name == "range" else []
                numbers += [
                    word.value
                    for word in node.keywords
                    if "batch" in (word.arg or "") or "per_prompt" in (word.arg or "")
                ]
            elif isinstance(node, ast.Slice) and isinstance(node.upper, ast.BinOp):
                numbers.append(node.upper.right)
            elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and isinstance(node.left, ast.List):
                numbers.append(node.right)
        found = [number for number in numbers if literal(number) == call["rows"]]
        edits += [replace(source, number, str(size)) for number in found]
        label = label or next((f"batches of {size} ({where(source, number)})" for number in found), "")
    if not edits:
        raise Conflict("the batch's size is not written in the source")
    return Change(label, edits)
