"""Runs in each process of a trial of `caulk fit`: follows the calls of the program's models.

It leaves `fit-facts`, a key and a number on each line, for src/cli/fit/measure.c, and through caulk_survey.py what an
edit needs. Both are rewritten as the program goes, since it may run out of memory at any time.
"""

from __future__ import annotations

import os
import sys
import time

import caulk_shortcuts
import caulk_survey
from caulk_compiler import eagerly, unless_tracing
from caulk_probe import FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_CALL_SITES = 32

torch: Any
facts: dict[str, float] = {"steps": 0}
running: list[int] = []  # the modules that are being called, from the outermost
calls: dict[caulk_survey.Stack, caulk_survey.Call] = {}
call: caulk_survey.Call | None = None  # the latest of a whole model
leader: caulk_survey.Call | None = None  # the one whose input is the batch
work = elements = rows = highest = 0
tick = 0.0, 0
paces: list[float] = []


def write_facts() -> None:
    with open(draft := os.path.join(FOLDER, f"fit-facts.{os.getpid()}"), "w") as file:
        file.writelines(f"{key} {value}\n" for key, value in (facts | caulk_shortcuts.facts).items())
    os.replace(draft, os.path.join(FOLDER, "fit-facts"))


def note_progress() -> None:
    """Costs are per number of input, so that they compare between batch sizes."""
    global tick
    if tick[0] and elements > tick[1]:
        paces.append((time.monotonic() - tick[0]) / (elements - tick[1]))
        del paces[:-99]
        facts["pace"] = sorted(paces)[len(paces) // 2]
    facts["work"] = work / max(elements, 1)
    write_facts()
    tick = time.monotonic(), elements


def note_peak() -> None:
    """Whether the highest point so far came after training had given way to an evaluation."""
    global highest
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
    if peak > highest:
        highest, facts["peak_is_evaluation"] = peak, int(bool(call and call.is_evaluation))


def begin_call(model: Any, inputs: object) -> None:
    global call, leader, elements, rows
    note_peak()
    stack, batch = caulk_survey.user_stack(), caulk_survey.first_tensor(inputs)
    trains = torch.is_grad_enabled() and any(weight.requires_grad for weight in model.parameters())
    key = (*stack, (type(model).__name__, 2 * trains + model.training))
    is_new = key not in calls
    if is_new and len(calls) >= MOST_CALL_SITES:
        return
    call = calls[key] = caulk_survey.Call(model, stack, batch, trains) if is_new else calls[key]
    call.is_evaluation = not model.training and not call.is_used and (not trains or bool(leader and leader.is_used))
    if not leader or (trains and not leader.is_used and (not leader.trains or model.training > leader.is_training)):
        leader, elements, rows = call, 0, 0
    if call.is_evaluation and leader is not call and facts["steps"]:
        facts["evaluated"] = 1
    if call is leader and not caulk_survey.optimizers:
        note_progress()
    if batch is not None:
        is_new |= len(batch) > call.rows
        call.rows = max(call.rows, len(batch))
        elements += batch.numel() * (call is leader)
        rows += len(batch) * (call is leader)
    if is_new:
        facts["rows"] = sum(known.rows for known in calls.values())
        facts["is_half"] = int(leader.has_autocast or "16" in leader.model["dtype"])
        caulk_survey.write(list(calls.values()), leader, call is leader and not facts["steps"])
    if is_new or call.is_evaluation:
        write_facts()


def in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


@unless_tracing
def before_module(module: Any, arguments: Any) -> None:
    running.append(id(module))
    if len(running) == 1 and not in_backward() and next(module.parameters(), None) is not None:
        # A global hook is not given the keywords.
        begin_call(module, [arguments, sys._getframe(2).f_locals.get("kwargs")])


@unless_tracing
def after_module(module: Any, _: Any, output: Any) -> None:
    """Counts the multiplications of each layer that has a matrix of weights, also those of its backward pass."""
    global work
    if running[-1:] == [id(module)]:
        running.pop()
    # A TorchScript module's table is no dict.
    weight, owner = dict(module._parameters.items()).get("weight"), call
    if not running and not in_backward():
        note_peak()
    if weight is None or weight.ndim < 2 or not isinstance(output, torch.Tensor) or output.is_nested or not owner:
        return
    width = getattr(module, "in_features", weight.numel() // max(len(weight), 1))
    size = 0 if isinstance(module, torch.nn.Embedding) else output.numel() * width
    size *= not (owner.is_evaluation and facts["steps"])
    work += size
    backward_size = size * (1 + weight.requires_grad)

    def count_backward(_: object) -> None:
        global work
        work += backward_size
        owner.is_used = True

    if output.requires_grad:
        output.register_hook(count_backward)


@eagerly
@unless_tracing
def after_optimizer(*_: Any) -> None:
    if call:
        call.is_evaluation = False
    note_peak()
    facts["steps"] += 1
    facts.setdefault("samples", rows)
    if facts["steps"] == 1:
        caulk_survey.write(list(calls.values()), leader, False)
    caulk_shortcuts.after_step(int(facts["steps"]))
    note_progress()


def finish() -> None:
    if calls:
        note_peak()
        write_facts()
        caulk_survey.write(list(calls.values()), leader, False)


def attach(module: Any) -> None:
    global torch
    torch = module
    caulk_shortcuts.attach(torch, finish)
    if os.environ.get("RANK", "0") != "0":
        return
    caulk_survey.attach(torch)
    home = torch.nn.modules.module
    home.register_module_forward_pre_hook(before_module)
    home.register_module_forward_hook(after_module, always_call=True)
    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(after_optimizer)
    __import__("atexit").register(finish)
