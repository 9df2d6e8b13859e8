"""Every move that the program allows, with those first that a user would make first."""

from __future__ import annotations

import os
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress

from caulk.fit import batches, gathering, loops, models
from caulk.fit.changes import Change, Conflict, Flag, Variable
from caulk.fit.places import set_input, set_setting
from caulk.fit.program import Move, Program
from caulk.fix.sources import is_users

# What a knob does to training. Any other changes it.
EFFECTS = {
    **dict.fromkeys(("gathering", "bucket-views", "prefetch"), "same"),
    **dict.fromkeys(("fused-step", "sharding", "loss"), "rounding"),
}
OWN_SWITCHES = ("checkpointing", "autocast", "8-bit-state")


def effect_of(program: Program, knob: str) -> tuple[str, str]:
    return models.effect_of_checkpointing(program) if knob == "checkpointing" else (EFFECTS.get(knob, "changed"), "")


def is_open(program: Program, knob: str) -> bool:
    if knob == "checkpointing":
        return program.trains and not program.backbone["model"]["is_checkpointed"]
    return knob != "autocast" or not program.leader["has_autocast"]


def own_switches(program: Program) -> Iterator[Move]:
    for knob in filter(lambda knob: is_open(program, knob), OWN_SWITCHES):
        for given in program.inputs_for(knob)[:2]:
            half = "bf16" if program.survey["has_bfloat16"] else "fp16"
            value = {False: True, "no": half, "fp32": half}.get(given["value"])
            if value and (change := set_input(program, given, value)):
                setting = "model.checkpointing" * (knob == "checkpointing")
                yield Move(knob, change, *effect_of(program, knob), setting=setting)


def frameworks_switches(program: Program) -> Iterator[Move]:
    for setting in program.survey["settings"]:
        knob, better = setting["knob"], setting["edit"].get("better")
        if knob == "allocator" and setting["advice"]:
            yield Move(knob, Change(setting["advice"], [Variable(setting["advice"])]), "same")
        elif setting["advice"] and better is not None and is_open(program, knob):
            for change in set_setting(program, setting, better):
                yield Move(knob, change, *effect_of(program, knob), setting=setting["name"])


def is_the_users_to_make(change: Change) -> bool:
    """An argument may name a package's config file, and a package's command is a script."""
    paths = {edit.source.path for edit in change.edits if not isinstance(edit, (Flag, Variable))}
    return all(is_users(path) and os.path.dirname(path) != sysconfig.get_path("scripts") for path in paths)


def all_of(program: Program) -> list[Move]:
    finders: list[Callable[[Program], Iterator[Move]]] = [own_switches, frameworks_switches, batches.moves]
    finders += [models.by_own_switch, models.by_wrapping_blocks] * is_open(program, "checkpointing")
    finders += [loops.autocast_moves] * (is_open(program, "autocast") and program.survey["has_bfloat16"])
    finders += [loops.zero_grad_moves, loops.no_grad_moves, gathering.moves, models.chunked_loss, models.attention]
    finders += [models.frozen_modules, models.sliced_autoencoder, models.lighter_weights, models.other_optimizers]
    found: list[Move] = []
    for finder in finders:
        # A file that the trial saw may have been its own, and be gone.
        with suppress(Conflict, OSError, SyntaxError, UnicodeError):
            for move in finder(program):
                if is_the_users_to_make(move.change) and all(
                    other.change.edits != move.change.edits for other in found
                ):
                    found.append(move)
    return found
