"""The ways to make a batch smaller, and what each does to the results."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from caulk.fit import loops
from caulk.fit.changes import Conflict
from caulk.fit.places import set_at_call, set_input, set_setting
from caulk.fit.program import Move, Program, Seen
from caulk.fit.sources import calls_of

MOST_SIZES = 8
SMALLER = "each step sees fewer samples"
OTHER_THINGS = "the program may then compute other things, or fewer"


def halves(size: int) -> list[int]:
    return [size >> shift for shift in range(1, min(size.bit_length(), MOST_SIZES + 1))]


def divisors(size: int) -> list[int]:
    """Those that are nearest to its halves."""
    found = (next(divisor for divisor in range(half, 0, -1) if size % divisor == 0) for half in halves(size))
    return list(dict.fromkeys(found))


def effect_of_adding_up(program: Program) -> tuple[str, str]:
    models = [call["model"] for call in program.parts]
    if any(model["has_batch_norm"] for model in models):
        return "unproven", "batch norm sees fewer samples at a time"
    if any(model["has_dropout"] for model in models):
        return "unproven", "dropout draws other masks"
    if any(model["has_experts"] for model in models) or not program.survey["sums_its_loss"]:
        return "unproven", "it is the same only if the loss is a mean of terms that each depend on one sample"
    return "rounding", ""


def effect_of_slices(program: Program, size: int) -> tuple[str, str]:
    """Only the first step is compared, and that proves nothing if it is a single slice."""
    training, reason = effect_of_adding_up(program)
    if training == "unproven" and program.leader["first_rows"] <= size:
        return "changed", f"the first batch is a single slice, so nothing was compared; {reason}"
    return training, reason


def accumulation_setting(program: Program) -> Seen | None:
    """accelerate adds up only inside `with accelerator.accumulate(...)`."""
    for setting in program.settings("accumulation"):
        if setting["edit"].get("call") != "Accelerator" or any(
            calls_of("accumulate", node) for _, node in program.nodes()
        ):
            return setting
    own = (given for given in program.inputs_for("accumulation") if type(given["value"]) is int)
    return next(({"name": given["label"], "value": given["value"], "edit": {}} for given in own), None)


def training_moves(program: Program) -> Iterator[Move]:
    effect, adding = effect_of_adding_up(program), accumulation_setting(program)
    batch = next((setting for setting in program.settings("batch") if type(setting["value"]) is int), None)
    now, rows = batch["value"] if batch else 0, program.leader["rows"]
    for size in divisors(now) if batch and adding else ():
        assert batch and adding
        for more in set_setting(program, adding, adding["value"] * now // size)[:1]:
            for change in set_setting(program, batch, size):
                yield Move("batch", change + more, *effect, size / now, True, batch["name"])
    # PyTorch's recurrent and attention layers take time first by default, and a slice of that is another task.
    has_rows_of_samples = rows == now or not any(call["model"]["is_sequence_first"] for call in program.parts)
    step = loops.find_step(program) if has_rows_of_samples else None
    with suppress(Conflict):
        for size in halves(rows) if step else ():
            assert step
            yield Move("batch", loops.in_parts(step, size), *effect_of_slices(program, size), size / rows, True)
    for size in halves(now) if batch else ():
        assert batch
        for change in set_setting(program, batch, size):
            yield Move("batch", change, "changed", SMALLER, size / now, setting=batch["name"])
    with suppress(Conflict):
        for size in halves(rows):
            yield Move("batch", loops.batch_literals(program, program.leader, size), "changed", SMALLER, size / rows)


def evaluation_moves(program: Program) -> Iterator[Move]:
    """Beside training, an evaluation's batch is changed where it stands, unless it has an input of its own."""
    idle = program.evaluations
    is_plain = not any(call["generates"] for call in idle)
    effect = ("same", "") if program.trains else ("rounding", "") if is_plain else ("changed", "samples are drawn anew")
    unknown = effect if program.trains else ("changed", OTHER_THINGS)
    framework = [setting for setting in program.settings("eval-batch") if "call" in setting["edit"]]
    for setting in framework:
        for size in halves(setting["value"]):
            for change in set_setting(program, setting, size)[-1:]:
                yield Move("eval-batch", change, *effect, size / setting["value"], setting=setting["name"])
    if framework:
        return
    loaders = [loader for loader in program.survey["loaders"] if not (program.trains and loader["is_main"])]
    for loader in sorted(loaders, key=lambda loader: -loader["size"])[:2]:
        site = program.call_on(loader["stack"], "Loader")
        for size in halves(loader["size"]) if site else ():
            assert site
            changes = set_at_call(program, site, ["batch_size"], loader["size"], size, 1)
            has_own = any(given["label"].split()[0] in changes[0].label for given in program.inputs_for("eval-batch"))
            yield Move("eval-batch", changes[-(program.trains and not has_own)], *effect, size / loader["size"])
    inputs = program.inputs_for("eval-batch") + program.inputs_for("batch") * (not program.trains)
    for given in [given for given in inputs if type(given["value"]) is int][:2]:
        for size in halves(given["value"]):
            if own := set_input(program, given, size):
                yield Move("eval-batch", own, *unknown, size / given["value"])
    for call in sorted(idle, key=lambda call: -call["rows"])[:1]:
        yield from moves_by_value(program, call)
        with suppress(Conflict):
            can_be_split = not (call["is_training"] or call["generates"] or call["model"]["is_sequence_first"])
            for size in halves(call["rows"]) if can_be_split else ():
                yield Move("eval-batch", loops.in_batches(program, call, size), *effect, size / call["rows"])


def moves_by_value(program: Program, call: Seen) -> Iterator[Move]:
    """Where no name tells which number is the batch's. With guidance, a diffusion model sees each sample twice."""
    if program.trains and call["rows"] == program.leader["rows"]:
        return
    for rows in (call["rows"], call["rows"] // 2):
        with suppress(Conflict):
            for size in halves(rows):
                literals = loops.batch_literals(program, call | {"rows": rows}, size)
                yield Move("eval-batch", literals, "changed", OTHER_THINGS, size / rows)
        for given in [given for given in program.inputs if type(given["value"]) is int and given["value"] == rows][:2]:
            for size in halves(rows):
                if change := set_input(program, given, size):
                    yield Move(
                        "eval-batch", change, "changed", f"{given['label']} may mean more than a batch", size / rows
                    )


def moves(program: Program) -> Iterator[Move]:
    yield from training_moves(program) if program.trains else ()
    yield from evaluation_moves(program)
