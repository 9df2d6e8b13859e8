"""Reads the running program's settings for the trace, which the extension has it do at a few moments.

It runs none of the program's code and keeps no reference. The knobs `package`, `fact` and `training` turn nothing: a
fact is a figure that the savings need, and `training` marks what must stay as it is for training to be the same.
"""

from __future__ import annotations

import os
import signal
import sys
import traceback
from contextlib import suppress

import caulk_frameworks as known
import caulk_inputs
import caulk_models
from caulk_frameworks import MISSING, attributes, field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

SIZES = ("batch", "eval-batch", "accumulation")
SWITCHES = ("checkpointing", "autocast", "8-bit-state")
MOST_FLAGS = 100
SKIPPED = "in eval mode, which skips its checkpointing"
# The classes whose instances are sought, beside those of the tables.
OTHERS = {
    "Module": "torch.nn.modules.module",
    "_BaseDataLoaderIter": "torch.utils.data.dataloader",
    "ArgumentParser": "argparse",
    "Namespace": "argparse",
    "GradScaler": "torch.amp.grad_scaler",
}
has_trained = False


class Reading:
    def __init__(self, knob: str, name: str, value: object, advice: str = "", **edit: object):
        """`advice` is the change as the user would write it, or "" if there is none. `edit` is for `caulk fit`."""
        self.knob, self.name, self.value, self.advice, self.edit = knob, name, value, advice, edit
        self.source = ""


def plain(value: Any) -> object:
    if any(kind.__name__ == "Enum" for kind in type(value).__mro__):
        value = field(value, "_value_" if issubclass(type(value), str) else "_name_")
    if caulk_inputs.is_plain(value):
        return value
    return str(value) if type(value).__name__ == "dtype" else type(value).__name__


def spelled(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


class Program:
    def __init__(self) -> None:
        others = (known.Table(module, kind) for kind, module in OTHERS.items())
        self.classes = {table: table.classes() for table in (*known.TABLES, *others)}
        wanted = {kind for kinds in self.classes.values() for kind in kinds} | {*caulk_inputs.record_classes()}
        self.objects = sys.modules["caulk._capture"].instances(tuple(wanted))
        # An optimizer that only wraps another has no settings of its own.
        self.optimizers = [thing for thing in self.instances(known.OPTIMIZER) if "param_groups" in attributes(thing)]
        self.optimized = optimized_weights(self.optimizers)
        self.models = caulk_models.outermost(self.all_of("Module"), self.optimized)

    def instances(self, table: known.Table) -> list[Any]:
        return [thing for thing in self.objects if issubclass(type(thing), self.classes[table])]

    def all_of(self, kind: str) -> list[Any]:
        return next(self.instances(table) for table in self.classes if table.kind == kind)

    def running_loader(self) -> Any:
        """Of the latest loop that is under way, or else the first that was made."""
        loaders = self.instances(known.LOADER)
        samplers = [field(iterator, "_index_sampler") for iterator in reversed(self.all_of("_BaseDataLoaderIter"))]
        running = (loader for sampler in samplers for loader in loaders if field(loader, "batch_sampler") is sampler)
        return next(running, next(iter(loaders), None))

    def owner_for(self, table: known.Table) -> Any:
        if table is known.LOADER:
            return self.running_loader()
        found = self.optimizers if table is known.OPTIMIZER else self.instances(table)
        # FSDP2 has a group for each block, and the root's is unlike them.
        owner = found[len(found) // 2 if table is known.FSDP2 else 0] if found else None
        return field(owner, table.holder) if owner is not None and table.holder else owner

    def mode(self) -> str:
        global has_trained
        is_training = bool(self.models) and self.models[0].is_training()
        has_trained |= is_training and bool(self.optimizers)
        if not self.optimizers:
            return "training" if is_training else "inference"
        return "evaluation" if has_trained and not is_training else "training"


def table_readings(table: known.Table, owner: object) -> Iterator[Reading]:
    kind = type(owner).__name__ if table.holder or table is known.OPTIMIZER else table.kind
    for setting in table.settings:
        name, value = setting.name, field(owner, setting.path)
        if value is MISSING and setting.former:
            name, value = setting.former, field(owner, setting.former)
        if value is MISSING:
            continue
        better = setting.better(plain(value), owner) if setting.better else None
        advice = name if setting.knob in SIZES else "" if better is None else f"{name}={spelled(better)}"
        if advice and setting.former not in ("", name):
            advice += f", formerly {setting.former}"
        keywords = list(filter(None, dict.fromkeys((name, setting.former))))
        yield Reading(setting.knob, f"{kind}.{name}", plain(value), advice, call=kind, keywords=keywords, better=better)


def half_weights(program: Program) -> str:
    """Training in float16 alone diverges, and a scaler takes no gradients in 16 bits."""
    is_scaled = any(field(scaler, "_enabled") is True for scaler in program.all_of("GradScaler"))
    if program.models[0].dtype != "float32" or is_scaled or (program.optimizers and not known.has_bfloat16()):
        return ""
    advice = f"weights in torch.{'bfloat16' if known.has_bfloat16() else 'float16'}"
    if "prepare_model_for_kbit_training" in attributes(sys.modules.get("__main__")):
        advice += ", without prepare_model_for_kbit_training(), which casts up what is not quantised"
    return advice


def model_readings(program: Program) -> Iterator[Reading]:
    model, is_trained = program.models[0], bool(program.optimizers)
    is_checkpointed, switches = model.is_checkpointed(), model.checkpointing_switches()
    advice = ""
    if switches and not is_checkpointed:
        advice = f"{switches[0][1]}() on the model"
        advice += ", formerly gradient_checkpointing_enable()" * advice.startswith("activation")
    pretrained = model.first("PreTrainedModel")
    if is_checkpointed and field(pretrained, "training") is False:
        yield Reading("checkpointing", "model.checkpointing", SKIPPED, "model.train() before each training pass")
        yield Reading("fact", "skips checkpoints", 1)
    elif switches or is_checkpointed:
        yield Reading("checkpointing", "model.checkpointing", is_checkpointed, advice)
    attention = field(pretrained, "config._attn_implementation_internal")
    if isinstance(attention, str):
        can_change = attention == "eager" and field(pretrained, "_supports_sdpa") is True
        yield Reading("attention", "model.attn_implementation", attention, 'attn_implementation="sdpa"' * can_change)
    yield Reading("half-weights", "model.dtype", model.dtype, half_weights(program))
    is_frozen = not is_trained or model.trainable < model.bytes // 10
    if pretrained is not None and is_frozen and "float" in model.dtype:
        advice = "quantization_config=BitsAndBytesConfig(load_in_4bit=True)"
        yield Reading("4-bit-weights", "model.quantization", None, advice)
    yield Reading("", "model.bytes", model.bytes)
    counts = [count for _, count in caulk_models.blocks(model.root)]
    yield Reading("fact", "blocks", sum(count or 1 for count in counts))
    yield Reading("fact", "unlike blocks", 0 if any(counts) else len(counts))
    if path := caulk_models.unoptimized_backbone(model, program.optimized):
        advice = f"requires_grad_(False) on the model's `{path[1:]}`, which no optimizer has"
        yield Reading("freezing", f"model{path}.requires_grad", True, advice, path=path)


def optimized_weights(optimizers: list[Any]) -> dict[int, Any]:
    return {
        id(weight): weight
        for optimizer in optimizers
        for group in attributes(optimizer)["param_groups"]
        for weight in group["params"]
    }


def optimizer_readings(program: Program) -> Iterator[Reading]:
    optimizers, weights = program.optimizers, program.optimized
    with sys.modules["torch"]._C.DisableTorchFunction():
        yield Reading(
            "fact", "trainable", sum(caulk_models.local_bytes(w) for w in weights.values() if w.requires_grad)
        )
    kind = type(optimizers[0])
    # bitsandbytes has an AdamW too.
    name = kind.__name__ if kind.__module__.startswith("torch.") else f"{kind.__module__}.{kind.__name__}"
    momentum = field(optimizers[0], "defaults.momentum")
    yield Reading("fact", "buffers", known.BUFFERS.get(name, 0) + (type(momentum) is float and momentum > 0))
    is_adam = name in ("Adam", "AdamW")
    has_8_bits = is_adam and known.is_installed("bitsandbytes")
    yield Reading("8-bit-state", "optimizer", name, f"bitsandbytes.optim.{name}8bit" * has_8_bits)
    has_factors = is_adam and "Adafactor" in attributes(sys.modules["torch.optim"])
    yield Reading("factored-state", "optimizer", name, "torch.optim.Adafactor" * has_factors)


def allocator_reading() -> Reading:
    variable = next((name for name in known.ALLOCATOR_VARIABLES if name in os.environ), known.ALLOCATOR_VARIABLES[-1])
    value = os.environ.get(variable, "")
    options = [
        option for option in value.replace(" ", "").split(",") if option not in ("", "expandable_segments:False")
    ]
    is_needless = "expandable_segments:True" in options or "backend:cudaMallocAsync" in options
    better = ",".join([*options, "expandable_segments:True"])
    return Reading("allocator", variable, value or None, "" if is_needless else f"{variable}={better}")


def job_readings(program: Program) -> Iterator[Reading]:
    yield allocator_reading()
    yield Reading("fact", "mode", program.mode())
    ranks = os.environ.get("WORLD_SIZE", "")
    if ranks.isdigit():
        yield Reading("fact", "ranks", int(ranks))
    if units := len(program.instances(known.FSDP) or program.instances(known.FSDP2)):
        yield Reading("fact", "sharded units", units)
    if program.instances(known.TRAINER) or program.instances(known.LIGHTNING):
        yield Reading("zero-grad", "zero_grad", "by the trainer")
    others = [model for model in program.models if not caulk_models.is_optimized(model.root, program.optimized)]
    if 0 < len(others) < len(program.models) and others[0].trainable:
        yield Reading("fact", "unoptimized model", type(others[0].root).__name__)
    if program.instances(known.DDP):
        yield Reading("sharding", "parallelism", "DDP", "FSDP's fully_shard in place of DistributedDataParallel")
    for module in program.all_of("Module"):
        if type(module).__name__ in known.IN_BATCH_LOSSES:
            yield Reading("", "loss", type(module).__name__)
    loader = program.running_loader()
    workers, batches = field(loader, "num_workers"), field(loader, "prefetch_factor")
    if type(workers) is int and type(batches) is int:
        yield Reading("fact", "queued", workers * batches)


def join(groups: list[list[Reading]]) -> list[Reading]:
    """A knob goes to the first group that has it, but is not advised if any has it on already."""
    joined: list[Reading] = []
    is_checkpointed = any(
        row.knob == "checkpointing" and row.value not in (False, None, SKIPPED) for group in groups for row in group
    )
    has_shards = any(row.name.startswith("FSDPParamGroup.") for group in groups for row in group)
    for group in groups:
        taken = {row.knob for row in joined} - {"fact", "training"}
        for row in group:
            # These optimizers fail on FSDP2's DTensors.
            is_unfit = has_shards and row.knob in ("8-bit-state", "factored-state")
            if row.knob in taken or is_unfit or (row.knob == "checkpointing" and is_checkpointed):
                row.advice = ""
            row.knob = "" if row.knob in taken else row.knob
        joined += group
    return joined


def with_inputs(readings: list[Reading], inputs: list[caulk_inputs.Input]) -> list[Reading]:
    """An input feeds a setting if it has its value, and its name or one that is usual for the knob."""
    for row in readings:
        keyword = row.name.rpartition(".")[2]
        equal = (given for given in inputs if type(given.value) is type(row.value) and given.value == row.value)
        feeds = (given for given in equal if given.key == keyword or given.is_for(row.knob))
        row.source = next((given.label for given in feeds), "") if row.advice else ""
    # A counter, such as that of `for batch in range(n)`, is still 0 at the first step.
    sizes = [given for given in inputs if type(given.value) is int and given.value > 0]
    for knob in SIZES:
        own = next((given for given in sizes if given.is_for(knob)), None)
        if own and not any(row.knob == knob for row in readings):
            readings.append(Reading(knob, own.label, own.value, own.label))
    switches = [given for given in inputs if given.kind == "flag" and given.value is False]
    for knob in SWITCHES:
        own = next((given for given in switches if given.is_for(knob)), None)
        rows = [row for row in readings if row.knob == knob]
        for row in rows if own else ():
            row.source = row.source or (own.label if own and row.advice else "")
        if own and not rows:
            readings.append(Reading(knob, own.label, False, own.label))
    # Text may be a secret or a path, and is in the command anyway.
    flags = [given for given in inputs if given.kind == "flag" and type(given.value) in (bool, int, float)]
    return readings + [Reading("", given.label, given.value) for given in flags[:MOST_FLAGS]]


def read(program: Program, inputs: list[caulk_inputs.Input]) -> list[Reading]:
    owners = ((table, program.owner_for(table)) for table in known.TABLES)
    groups = [list(table_readings(table, owner)) for table, owner in owners if owner is not None]
    if program.models:
        groups.append(list(model_readings(program)))
    if program.optimizers:
        groups.append(list(optimizer_readings(program)))
    return with_inputs(join([*groups, list(job_readings(program))]), inputs)


def packages() -> Iterator[Reading]:
    """Those that are imported. A lazy module hides its version, which the name of its dist-info folder has too."""
    installed: dict[str, dict[str, str]] = {}
    for name, module in list(sys.modules.items()):
        if "." in name or name in sys.stdlib_module_names or name.startswith(("_", "caulk")):
            continue
        # isinstance would ask a proxy for its __class__.
        names = attributes(module) if issubclass(type(module), type(sys)) else {}
        version: Any = names.get("__version__")
        file = names.get("__file__")
        if not issubclass(type(version), str) and type(file) is str and file.endswith("__init__.py"):
            folder = os.path.dirname(os.path.dirname(file))
            if folder not in installed:
                installed[folder] = {}
                with suppress(OSError):
                    stems = (entry[:-10] for entry in os.listdir(folder) if entry.endswith(".dist-info"))
                    installed[folder] = {stem.partition("-")[0].lower(): stem.partition("-")[2] for stem in stems}
            version = installed[folder].get(name.lower())
        if issubclass(type(version), str):
            yield Reading("package", name, str.__str__(version))
    yield Reading("package", "python", sys.version.split()[0])


def is_the_programs(error: BaseException) -> bool:
    """A signal's handler may run inside any Python code."""
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()]
    codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(code in handlers or sys.modules["caulk._capture"].is_user_file(code.co_filename) for code in codes)


def for_the_trace() -> list[tuple[str, str, str, str, str]]:
    """Each row is as `struct rec_setting`."""
    try:
        program = Program()
        inputs = caulk_inputs.find(program.all_of("ArgumentParser"), program.all_of("Namespace"), program.objects)
        rows = [*read(program, inputs), *packages()]
    except Exception as error:
        if is_the_programs(error):
            raise
        rows = [Reading("", "unread", f"caulk could not read the settings: {error!r}")]
    return [(row.knob, row.name, str(row.value), row.advice, row.source) for row in rows]
