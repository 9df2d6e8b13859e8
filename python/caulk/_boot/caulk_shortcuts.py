"""Brings a trial of `caulk fit` soon to what makes a long job's peak: its longest batch, and its evaluation.

CAULK_FIT holds the steps that must run first, or 0 where the job is to take its own course.
"""

from __future__ import annotations

import linecache
import os
import random
import sys
import time
from contextlib import suppress

import caulk_frameworks
import caulk_survey
from caulk_probe import FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LEAST_STEPS = int(os.environ["CAULK_FIT"])
COMPARED_STEPS = 2  # their gradients are held to the original's, so they keep their batches
SECONDS_TO_SCAN = 3  # of the processor's time
# Training is cut short after the first of these if it has more than the second to go, and else after the third.
SECONDS_AT_LEAST, SECONDS_TO_GO, SECONDS_AT_MOST = 5, 25, 30
LARGE_CHECKPOINT = 1_000_000_000

# A simulated card's work is the processor's, which a busy machine does not stretch.
now = time.process_time if "CAULK_CARD" in os.environ else time.monotonic

facts: dict[str, float] = {}
steps, least_steps, began, steps_to_go = 0, LEAST_STEPS, 0.0, 0.0
scanned: set[int] = set()
finish: Callable[[], None]


def size_of(item: Any) -> int:
    if hasattr(item, "shape"):
        return int(item.numel() if hasattr(item, "numel") else item.size)
    if isinstance(item, str) or (isinstance(item, list) and item and isinstance(item[0], (int, float))):
        return len(item)
    parts = item.values() if hasattr(item, "keys") else item if isinstance(item, (list, tuple)) else ()
    return sum(map(size_of, parts))


def longest(dataset: Any, count: int) -> list[int]:
    """The positions of its largest items, or none if all are of one size. A large one is only sampled."""
    sizes: dict[int, int] = {}
    start = time.thread_time()
    for position in random.Random(0).sample(range(len(dataset)), min(len(dataset), 1_000_000)):
        sizes[position] = size_of(dataset[position])
        if time.thread_time() - start > SECONDS_TO_SCAN:
            break
    facts["items_seen"] = facts.get("items_seen", 0) + len(sizes)
    facts["items"] = facts.get("items", 0) + len(dataset)
    if len(set(sizes.values())) < 2:
        return []
    facts["had_longest"] = 1
    return sorted(sizes, key=sizes.__getitem__, reverse=True)[:count]


def is_asked_by_next() -> bool:
    """A program that counts its steps itself does not expect the data to end."""
    return any("next(" in linecache.getline(*place) for place in caulk_survey.user_stack()[:1])


def next_index(iterator: Any, original: Callable[[Any], Any]) -> Any:
    global least_steps, steps_to_go
    given, first_step = vars(iterator).get("caulk_progress", (0, steps))
    iterator.caulk_progress = given + 1, first_step
    if steps > first_step:
        if "hastened" in facts and not is_asked_by_next():
            raise StopIteration
        with suppress(TypeError):
            steps_to_go = (len(iterator._index_sampler) - given) * (steps - first_step) / given
    index = original(iterator)
    is_due = steps >= COMPARED_STEPS if caulk_survey.optimizers else given >= COMPARED_STEPS
    has_fixed_size = type(getattr(iterator._index_sampler, "batch_size", None)) is int
    if is_due and has_fixed_size and isinstance(index, list) and id(iterator._dataset) not in scanned:
        scanned.add(id(iterator._dataset))
        with suppress(Exception):  # a data set that streams, or that only a worker can read
            positions = longest(iterator._dataset, len(index))
            if len(positions) == len(index):
                least_steps = max(least_steps, steps + 2 + getattr(iterator, "_tasks_outstanding", 0))
                return positions
    return index


def end_trial(*_: Any, **__: Any) -> None:
    facts["ended_at_saving"] = 1
    finish()
    open(os.path.join(FOLDER, "enough"), "w").close()
    time.sleep(600)


def hasten(trainers: list[Any]) -> None:
    facts["hastened"] = steps
    for trainer in trainers:
        if hasattr(trainer, "control"):
            trainer.control.should_training_stop = True
        else:
            trainer.should_stop = True
    # What a job saves at its end would take minutes and fill the scratch folder.
    if caulk_survey.largest_model > LARGE_CHECKPOINT:
        sys.modules["torch"].save = end_trial  # type: ignore[attr-defined]
        if modeling := sys.modules.get("transformers.modeling_utils"):
            modeling.PreTrainedModel.save_pretrained = end_trial


def after_step(step: int) -> None:
    global steps, began
    steps, began = step, began or now()
    if not LEAST_STEPS or "hastened" in facts or not may_take_shortcuts():
        return
    seconds = now() - began
    trainers = [trainer for reference in caulk_survey.trainers if (trainer := reference()) is not None]
    totals = (caulk_frameworks.field(trainer, "state.max_steps") for trainer in trainers)
    in_all: list[float] = [total - steps for total in totals if type(total) is int]
    to_go = max(in_all or [steps_to_go]) * seconds / max(steps - 1, 1)
    # Only transformers' Trainer tells how many epochs are to come.
    is_long = (seconds > SECONDS_AT_MOST and not in_all) or (seconds > SECONDS_AT_LEAST and to_go > SECONDS_TO_GO)
    if steps >= least_steps and is_long and (trainers or steps_to_go):
        hasten(trainers)
        for trainer in trainers:
            if hasattr(trainer, "control") and trainer.args.eval_strategy == "steps":
                trainer.control.should_evaluate = True


def may_take_shortcuts() -> bool:
    """Real ranks must all take the same steps."""
    return "CAULK_CARD" in os.environ or os.environ.get("WORLD_SIZE", "1") == "1"


def attach(torch: Any, on_finish: Callable[[], None]) -> None:
    global finish
    finish = on_finish
    iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    original = iterator._next_index
    if LEAST_STEPS:
        iterator._next_index = lambda self: next_index(self, original)
