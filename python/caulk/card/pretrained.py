"""Lets transformers' from_pretrained go on without the weights' files.

It is given a checkpoint of the right names, shapes and types, so that loading takes its usual course, with its usual
memory. The files are sparse, and take no room on the disk.
"""

from __future__ import annotations

import copy
import functools
import json
import os
import sys
import tempfile
from typing import Any

import torch

from . import _values, notes

# A shard is mapped whole, and Linux refuses a private mapping that is larger than the host's memory.
SHARD_BYTES = 1 << 30
# Zeros would make a model that is small enough to be computed say the same at every step.
MOST_RANDOM_BYTES = 100_000_000
TYPE_NAMES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}

Shapes = dict[str, torch.Tensor]


def attach(modeling: Any) -> None:
    supply_weights(modeling)
    if hasattr(modeling.PreTrainedModel, "set_use_kernels"):
        do_without_kernels(modeling.PreTrainedModel)


def do_without_kernels(model_class: Any) -> None:
    """On a GPU, transformers fetches kernels from the Hub, which a simulation cannot reach."""
    original = model_class.set_use_kernels

    @functools.wraps(original)
    def set_use_kernels(model: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return original(model, *arguments, **keywords)
        except (OSError, ValueError):
            notes.assume("the Hub's kernels are not on this machine, so PyTorch's own operators run in their place")
            return original(model, False)

    model_class.set_use_kernels = set_use_kernels


def supply_weights(modeling: Any) -> None:
    resolve = getattr(modeling, "_get_resolved_checkpoint_files", None)
    if not resolve:
        return

    @functools.wraps(resolve)
    def resolve_or_make_up(*arguments: Any, **keywords: Any) -> Any:
        # Even where the network is allowed: the download would be thrown away with the sandbox.
        if keywords.get("download_kwargs"):
            keywords["download_kwargs"] = {**keywords["download_kwargs"], "local_files_only": True}
        elif "local_files_only" in keywords:
            keywords["local_files_only"] = True
        try:
            return resolve(*arguments, **keywords)
        except OSError:
            loading = sys._getframe(1).f_locals
            # What a quantized checkpoint holds depends on the tool that made it.
            if not {"cls", "config"} <= loading.keys() or getattr(loading.get("hf_quantizer"), "pre_quantized", False):
                raise
            name = loading.get("pretrained_model_name_or_path")
            notes.assume(f"the weights of {name} are not on this machine, so their shapes come from its configuration")
            return write_checkpoint(shapes_of(loading["cls"], loading["config"]))

    modeling._get_resolved_checkpoint_files = resolve_or_make_up


def shapes_of(model_class: Any, config: Any) -> Shapes:
    stored_type = getattr(config, "dtype", None) or vars(config).get("torch_dtype") or torch.float32
    if isinstance(stored_type, str):
        stored_type = getattr(torch, stored_type)
    with torch.device("meta"):
        model = model_class(copy.deepcopy(config))
    # Tied weights are stored once, under the first of their names.
    first_names = {id(tensor): name for name, tensor in reversed(model.state_dict(keep_vars=True).items())}
    return {
        name: tensor.detach().to(stored_type if tensor.is_floating_point() else tensor.dtype)
        for name, tensor in model.state_dict(keep_vars=True).items()
        if first_names.get(id(tensor), name) == name
    }


def write_shard(path: str, tensors: Shapes, is_random: bool) -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    tensors = dict(sorted(tensors.items(), key=lambda item: -item[1].element_size()))  # so that each is aligned
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": TYPE_NAMES[tensor.dtype], "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    generator = torch.Generator().manual_seed(0)
    with open(path, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in tensors.values() if is_random else ():
            # Vectors are positive, because some of them are variances.
            numbers = torch.rand(tensor.numel(), generator=generator, device="cpu")
            numbers = numbers if tensor.ndim < 2 else (numbers - 0.5) / 16
            file.write(numbers.to(tensor.dtype).view(torch.uint8).numpy().tobytes())
        file.truncate(8 + len(text) + end)


def write_checkpoint(tensors: Shapes) -> tuple[list[str], dict[str, Any]]:
    """Returns the shards, and their index."""
    total = sum(tensor.nbytes for tensor in tensors.values())
    if total > MOST_RANDOM_BYTES:
        _values.give_up_weights()
    shards: list[Shapes] = [{}]
    size = 0
    for name, tensor in tensors.items():
        if size and size + tensor.nbytes > SHARD_BYTES:
            shards.append({})
            size = 0
        shards[-1][name] = tensor
        size += tensor.nbytes
    folder = tempfile.mkdtemp(prefix="caulk-weights-")
    paths = [os.path.join(folder, f"model-{number}.safetensors") for number in range(len(shards))]
    for path, shard in zip(paths, shards, strict=True):
        write_shard(path, shard, total <= MOST_RANDOM_BYTES)
    places = {name: os.path.basename(path) for path, shard in zip(paths, shards, strict=True) for name in shard}
    return paths, {"total_size": total, "all_checkpoint_keys": list(tensors), "weight_map": places}
