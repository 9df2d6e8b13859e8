"""Tries the evaluation of transformers' Trainer early, in a simulation that would be stopped long before it.

It ends with the last batch, so that no metric is computed from made-up values and no callback hears of it.
"""

from __future__ import annotations

import time
from functools import wraps
from types import ModuleType
from typing import Any

from . import notes

STEP = 3  # the optimizer has its state, and no run is stopped yet
SECONDS = 10  # of the processor's time


class Enough(BaseException):
    pass


def try_evaluation(trainer: Any) -> None:
    handler, deadline, done = trainer.callback_handler, time.process_time() + SECONDS, 0

    def after_batch(_arguments: Any, _state: Any, control: Any) -> Any:
        nonlocal done
        done += 1
        loader = handler.eval_dataloader
        if hasattr(loader.dataset, "__len__") and done >= len(loader):
            raise Enough
        if time.process_time() > deadline:
            notes.write("unreached", f"the trainer's evaluation, past its batch {done}")
            raise Enough
        return control

    notes.assume(f"the trainer's evaluation was tried early, after step {STEP}")
    handler.on_prediction_step = after_batch
    try:
        trainer.evaluate()
    except (Enough, Exception) as error:
        if "out of memory" in str(error):
            raise
        if not isinstance(error, Enough):
            notes.write("unreached", f"the trainer's evaluation, which raised {type(error).__name__} when it was tried")
        # accelerate would still take it for the loader that is running.
        loader = trainer.accelerator.gradient_state.active_dataloader
        if loader is not None and loader is handler.eval_dataloader:
            loader.end()
    finally:
        del handler.on_prediction_step


def comes_late(trainer: Any) -> bool:
    """Whether the program asks for an evaluation, and has had none yet."""
    return getattr(trainer.args, "eval_strategy", "no") != "no" and trainer.callback_handler.eval_dataloader is None


def attach(module: ModuleType) -> None:
    original = module.Trainer._maybe_log_save_evaluate

    @wraps(original)
    def after_step(trainer: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(trainer, *arguments, **keywords)
        if trainer.state.global_step == STEP < trainer.state.max_steps and comes_late(trainer):
            try_evaluation(trainer)
        return result

    module.Trainer._maybe_log_save_evaluate = after_step
