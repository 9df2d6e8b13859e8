"""Writes `fit-survey.json` in a trial of `caulk fit`: the settings, and where the user's code makes and calls things.

python/caulk/fit makes its edits from that.
"""

from __future__ import annotations

import argparse
import inspect
import json
import os
import sys
import weakref
from collections.abc import Iterator, Mapping
from functools import cache, wraps
from types import FrameType
from typing import Any

import caulk_frameworks as known
import caulk_inputs
import caulk_models
import caulk_settings
from caulk_probe import FOLDER

Stack = tuple[tuple[str, int], ...]  # the user's lines, from the innermost

parsers: list[Any] = []
namespaces: list[dict[str, Any]] = []
opened: dict[str, None] = {}
loaders: list[dict[str, Any]] = []
optimizers: list[Stack] = []
trainers: list[weakref.ref[Any]] = []
files: dict[str, None] = {}
largest_model, loss_is_summed = 0, False
readings: list[dict[str, Any]] = []


@cache
def is_user_file(path: str) -> bool:
    return bool(sys.modules["caulk._capture"].is_user_file(path)) and os.path.isfile(path)


def user_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if is_user_file(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def user_stack() -> Stack:
    return tuple((os.path.abspath(frame.f_code.co_filename), frame.f_lineno) for frame in user_frames())


def variables(frame: FrameType) -> dict[str, Any]:
    found = dict(frame.f_locals)
    # Before Python 3.13 the frame keeps that copy, which would keep its tensors alive.
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED and type(frame.f_locals) is dict:
        frame.f_locals.clear()
    return found


def is_batch(value: Any) -> bool:
    return isinstance(value, sys.modules["torch"].Tensor) and value.ndim > 0 and not value.is_nested


def first_tensor(value: Any, depth: int = 0) -> Any:
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, (list, tuple)) else ()
    inner = (first_tensor(item, depth + 1) for item in items if depth < 3)
    return value if is_batch(value) else next((found for found in inner if found is not None), None)


def batches_among(names: dict[str, Any], rows: int) -> dict[str, str]:
    """The variables that have a row for each sample, each with the subscript that leads to a tensor of it."""
    found = {}
    for name, value in names.items():
        is_list = isinstance(value, (list, tuple))
        parts = dict(value) if isinstance(value, Mapping) else dict(enumerate(value[:9])) if is_list else {None: value}
        if 0 < len(parts) < 9 and all(is_batch(part) and len(part) == rows for part in parts.values()):
            key = next(iter(parts))
            found[name] = "" if key is None else f"[{json.dumps(key, default=str)}]"
    return found


def reach(target: Any, frames: list[tuple[FrameType, dict[str, Any]]]) -> dict[str, Any] | None:
    """An expression for the module in the outermost frame that has one, since that runs least often."""
    module_class = sys.modules["torch"].nn.Module
    for frame, names in reversed(frames):
        found = []
        for name, value in names.items():
            is_module = issubclass(type(value), module_class)
            inner = {} if is_module or inspect.ismodule(value) else known.attributes(value)
            owners = [("", value)] if is_module else [(f".{key}", item) for key, item in inner.items()]
            owners += [(f".{key}.vae", known.attributes(item).get("vae")) for key, item in inner.items()]
            for attribute, owner in owners:
                if issubclass(type(owner), module_class) and type(value) is not dict and name.isidentifier():
                    paths = (path for path, module in caulk_models.walk(owner) if module is target)
                    found += [(not is_module, len(path), name, attribute + path) for path in paths]
        if found:
            *_, name, path = min(found)
            file = os.path.abspath(frame.f_code.co_filename)
            return {"file": file, "line": frame.f_lineno, "name": name, "expression": name + path}
    return None


def autoencoder_of(part: Any, frames: list[tuple[FrameType, dict[str, Any]]]) -> dict[str, Any] | None:
    """diffusers' `decode` calls no whole model, only the autoencoder's decoder."""
    place = reach(part, frames) if type(part).__module__.startswith("diffusers.models.autoencoders") else None
    if place and not hasattr(type(part), "enable_slicing"):
        place["expression"] = place["expression"].rpartition(".")[0]
    return place if place and place["expression"] else None


def describe_model(root: Any, frames: list[tuple[FrameType, dict[str, Any]]]) -> dict[str, Any]:
    global largest_model
    model = caulk_models.Model(root)
    largest_model = max(largest_model, model.bytes)
    modules = [module for _, module in model.modules]
    # A wrapper that a framework has added has no name in the user's code.
    named = next(((module, place) for module in modules[:4] if (place := reach(module, frames))), None)
    pretrained = model.first("PreTrainedModel")
    config = known.attributes(known.field(pretrained, "config"))
    rates = [
        known.attributes(m).get(name) for m in modules for name in ("p", "drop_prob", "attention_dropout", "dropout")
    ]
    is_causal = known.field(pretrained, "loss_type") == "ForCausalLM" and "_loss_function" not in vars(pretrained)
    return {
        "bytes": model.bytes,
        "trainable": model.trainable,
        "dtype": model.dtype,
        "place": named and named[1],
        "blocks": list(caulk_models.blocks(named[0])) if named else [],
        "layers": len(named[0]) if named and type(named[0]) is sys.modules["torch"].nn.Sequential else 0,
        "is_checkpointed": model.is_checkpointed(),
        "switches": [(reach(module, frames), method) for module, method in model.checkpointing_switches()],
        "pretrained": reach(pretrained, frames) if pretrained is not None else None,
        "autoencoder": autoencoder_of(root, frames),
        "kind": type(root).__name__,
        "is_sequence_first": any(known.attributes(module).get("batch_first") is False for module in modules),
        "has_causal_loss": is_causal,
        "has_batch_norm": any(caulk_models.is_a(module, "_BatchNorm") and module.training for module in modules),
        "has_dropout": root.training and any(type(rate) is float and rate > 0 for rate in rates),
        "has_experts": any("expert" in key and value for key, value in config.items()),
    }


class Call:
    """The calls of a whole model from one place."""

    def __init__(self, model: Any, stack: Stack, batch: Any, trains: bool):
        frames = [(frame, variables(frame)) for frame in user_frames()]
        self.stack, self.trains, self.is_training = stack, trains, bool(model.training)
        self.rows = self.first_rows = 0 if batch is None else len(batch)
        self.batches = [batches_among(names, self.rows) for _, names in frames]
        self.model = describe_model(model, frames)
        self.has_autocast = bool(sys.modules["torch"].is_autocast_enabled())
        self.is_recorded = sys.modules["torch"].is_grad_enabled() and (
            trains or bool(batch is not None and batch.requires_grad)
        )
        self.is_on_card = batch is not None and batch.is_cuda
        self.generates = any(frame.function in ("generate", "__call__") and "transformers/generation" in frame.filename
                             for frame in inspect.stack(0))  # fmt: skip
        self.is_used = False  # by a backward pass
        self.is_evaluation = False
        files.update(dict.fromkeys(file for file, _ in stack))


def sums_its_loss(trainer: Any) -> bool:
    """transformers then divides by the tokens of the whole step, however that is split."""
    owner = known.field(trainer, "compute_loss").__qualname__ if hasattr(trainer, "compute_loss") else ""
    is_stock = owner in ("Trainer.compute_loss", "SFTTrainer.compute_loss") and not trainer.compute_loss_func
    return is_stock and known.field(trainer, "model_accepts_loss_kwargs") is True


def write(calls: list[Call], leader: Call | None, reads_settings: bool) -> None:
    """The settings are those of the leader's first call: an evaluation has another loader, and the end has none."""
    global loss_is_summed
    program = caulk_settings.Program()
    inputs = caulk_inputs.find(parsers, namespaces, program.objects, opened)
    found = [*program.instances(known.TRAINER), *program.instances(known.LIGHTNING)]
    if reads_settings:
        trainers[:] = map(weakref.ref, found)
        loss_is_summed = any(map(sums_its_loss, found))
        readings[:] = map(vars, caulk_settings.read(program, inputs))
        running = known.field(program.running_loader(), "dataset")
        for loader in loaders:
            loader["is_main"] = loader["dataset"] == id(running)
    sources = (known.attributes(module).get("__file__") for module in list(sys.modules.values()))
    files.update(
        dict.fromkeys(os.path.abspath(file) for file in sources if isinstance(file, str) and is_user_file(file))
    )
    survey = {
        "settings": readings,
        "inputs": [
            vars(given) | {"knobs": list(filter(given.is_for, (*caulk_inputs.NAMES, "eval-batch")))} for given in inputs
        ],
        "files": [file for file in files if file.endswith(".py")],
        "calls": list(map(vars, calls)),
        "leader": calls.index(leader) if leader else None,
        "loaders": loaders,
        "optimizers": optimizers,
        "sums_its_loss": loss_is_summed,
        "has_bfloat16": known.has_bfloat16(),
        "has_bitsandbytes": known.is_installed("bitsandbytes"),
    }
    with open(draft := os.path.join(FOLDER, f"fit-survey.{os.getpid()}"), "w") as file:
        json.dump(survey, file, default=str)
    os.replace(draft, os.path.join(FOLDER, "fit-survey.json"))


def follow(owner: Any, name: str, note: Any) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(self, *arguments, **keywords)
        note(self, result)
        return result

    setattr(owner, name, method)


def note_arguments(parser: Any, result: Any) -> None:
    parsers.append(parser)
    namespaces.append(dict(vars(result[0])))


def note_loader(loader: Any, _: None) -> None:
    size = known.field(loader, "batch_sampler.batch_size")
    entry = {"stack": user_stack(), "dataset": id(loader.dataset), "size": size, "is_main": False}
    if type(size) is int and len(loaders) < 100 and all(other["dataset"] != entry["dataset"] for other in loaders):
        loaders.append(entry)


def note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and isinstance(arguments[0], (str, os.PathLike)) and arguments[1] in ("r", "rb"):
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if path.endswith(caulk_inputs.CONFIG_SUFFIXES) and "/.cache/" not in path and is_user_file(path):
            opened[path] = None


def attach(torch: Any) -> None:
    follow(torch.utils.data.DataLoader, "__init__", note_loader)
    follow(torch.optim.Optimizer, "__init__", lambda *_: optimizers.append(user_stack()))


# A program may read its arguments before it imports PyTorch.
follow(argparse.ArgumentParser, "parse_known_args", note_arguments)
sys.addaudithook(note_opening)
