"""What caulk knows of each framework's settings: one table for each.

A *knob* is what a setting does to memory; src/diagnose/knobs.c knows the same names. A row without one is only shown
by `caulk diff`. tests/fit/test_settings.py holds every row to the real package.
"""

from __future__ import annotations

import sys
from importlib.machinery import PathFinder
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # Takes the present value and its owner, and gives a value that needs less memory, or None.
    Better = Callable[[Any, Any], object]

MISSING = object()


def attributes(thing: object) -> dict[str, Any]:
    # A lazy module's __dict__ may be a property that imports all of it.
    if issubclass(type(thing), ModuleType):
        thing = vars(ModuleType)["__dict__"].__get__(thing)
    try:
        found = thing if type(thing) is dict else object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}


def field(thing: object, path: str) -> Any:
    """Follows attributes and keys without running a property or a __getattr__."""
    for name in path.split("."):
        for table in (attributes(thing), *map(vars, type(thing).__mro__)):
            if name in table:
                thing = table[name]
                break
        else:
            return MISSING
    return MISSING if issubclass(type(thing), property) else thing


def is_installed(package: str) -> bool:
    return package in sys.modules or PathFinder.find_spec(package) is not None


def has_bfloat16() -> bool:
    """Before compute capability 8, it runs without the kernels that save memory."""
    cuda = sys.modules["torch"].cuda
    return not cuda.is_initialized() or bool(cuda.get_device_capability()[0] >= 8)


class Setting:
    def __init__(self, name: str, knob: str = "", better: Better | None = None, path: str = "", former: str = ""):
        """`name` is the keyword that sets it, `path` is where it is then kept, and `former` an older keyword."""
        self.name, self.knob, self.better, self.path, self.former = name, knob, better, path or name, former


class Table:
    def __init__(self, modules: str, kind: str, *settings: Setting, holder: str = ""):
        """`kind` is a class in one of the modules. Its attribute `holder` is what the user made with the keywords."""
        self.modules, self.kind, self.settings, self.holder = modules.split(), kind, settings, holder

    def classes(self) -> tuple[type, ...]:
        found = (attributes(sys.modules.get(module)).get(self.kind) for module in self.modules)
        return tuple(kind for kind in found if isinstance(kind, type))


def switch_on(value: object, _: object) -> object:
    return None if value else True


def instead_of(changes: dict[object, object]) -> Better:
    return lambda value, _: changes.get(value)


def if_installed(package: str, better: Better) -> Better:
    return lambda value, owner: better(value, owner) if is_installed(package) else None


def by_card(on_newer: Better | None, on_older: Better | None = None) -> Better:
    def better(value: object, owner: object) -> object:
        chosen = on_newer if has_bfloat16() else on_older
        return chosen(value, owner) if chosen else None

    return better


def mix_precisions(_: object, arguments: object) -> object:
    return None if True in (field(arguments, "fp16"), field(arguments, "bf16")) else True


def fuse(value: object, optimizer: object) -> object:
    can_fuse = type(optimizer).__name__ in ("Adam", "AdamW")
    return True if can_fuse and not value and field(optimizer, "defaults.foreach") is not False else None


def one_tensor_at_a_time(value: object, optimizer: object) -> object:
    has_choice = type(optimizer).__name__ != "Adafactor" and field(optimizer, "defaults.fused") is not True
    return False if has_choice and value is not False else None


ADAMW = ("adamw_torch", "adamw_torch_fused")

TRAINER = Table(
    "transformers.trainer",
    "Trainer",
    Setting("per_device_train_batch_size", "batch"),
    Setting("gradient_accumulation_steps", "accumulation"),
    Setting("per_device_eval_batch_size", "eval-batch"),
    Setting("eval_accumulation_steps", "gathering", lambda steps, _: None if steps == 1 else 1),
    Setting("activation_checkpointing", "checkpointing", switch_on, former="gradient_checkpointing"),
    Setting("bf16", "autocast", by_card(mix_precisions)),
    Setting("fp16", "autocast", by_card(None, mix_precisions)),
    Setting("use_liger_kernel", "loss", if_installed("liger_kernel", switch_on)),
    Setting("optim", "fused-step", instead_of({"adamw_torch": "adamw_torch_fused"})),
    Setting("optim", "8-bit-state", if_installed("bitsandbytes", instead_of(dict.fromkeys(ADAMW, "adamw_bnb_8bit")))),
    Setting("optim", "factored-state", instead_of(dict.fromkeys((*ADAMW, "adamw_bnb_8bit"), "adafactor"))),
    Setting("learning_rate", "training"),
    Setting("max_steps", "training"),
    Setting("eval_strategy"),
    Setting("torch_compile"),
    Setting("dataloader_num_workers"),
    holder="args",
)

# Its trainers are transformers', with more arguments.
TRL = Table(
    "transformers.trainer",
    "Trainer",
    Setting("max_length", "training"),
    Setting("packing", "training"),
    Setting("padding_free"),
    Setting("loss_type"),
    Setting("activation_offloading"),
    Setting("precompute_ref_log_probs"),
    Setting("num_generations", "training"),
    Setting("max_completion_length", "training"),
    holder="args",
)

PRECISION = "_accelerator_connector._precision_flag"
LIGHTNING = Table(
    "lightning.pytorch.trainer.trainer pytorch_lightning.trainer.trainer",
    "Trainer",
    Setting("accumulate_grad_batches", "accumulation"),
    Setting(
        "precision",
        "autocast",
        by_card(instead_of({"32-true": "bf16-mixed"}), instead_of({"32-true": "16-mixed"})),
        PRECISION,
    ),
    Setting(
        "precision", "half-weights", by_card(instead_of({"32-true": "bf16-true", "bf16-mixed": "bf16-true"})), PRECISION
    ),
    Setting("strategy", "sharding", instead_of({"DDPStrategy": "fsdp"}), "_accelerator_connector.strategy"),
)

ACCELERATE = Table(
    "accelerate.accelerator",
    "Accelerator",
    Setting("gradient_accumulation_steps", "accumulation", path="gradient_state.plugin_kwargs.num_steps"),
    Setting(
        "mixed_precision",
        "autocast",
        by_card(instead_of({"no": "bf16"}), instead_of({"no": "fp16"})),
        "state._mixed_precision",
    ),
)

FSDP = Table(
    "torch.distributed.fsdp.fully_sharded_data_parallel",
    "FullyShardedDataParallel",
    Setting("sharding_strategy"),
    Setting("param_dtype", path="mixed_precision.param_dtype"),
    Setting("offload_params", path="cpu_offload.offload_params"),
)

FSDP2 = Table(
    "torch.distributed.fsdp._fully_shard._fsdp_param_group",
    "FSDPParamGroup",
    Setting("reshard_after_forward", path="post_forward_mesh_info"),
    Setting("param_dtype", path="mp_policy.param_dtype"),
    Setting("offload_policy"),
)

DDP = Table(
    "torch.nn.parallel.distributed",
    "DistributedDataParallel",
    Setting("gradient_as_bucket_view", "bucket-views", switch_on),
    Setting("find_unused_parameters"),
)

LOADER = Table(
    "torch.utils.data.dataloader",
    "DataLoader",
    Setting("batch_size", "batch", path="batch_sampler.batch_size"),
    Setting("prefetch_factor", "prefetch", lambda batches, _: 1 if batches and batches > 1 else None),
    Setting("num_workers"),
    Setting("pin_memory"),
    Setting("persistent_workers"),
)

OPTIMIZER = Table(
    "torch.optim.optimizer",
    "Optimizer",
    Setting("fused", "fused-step", fuse, "defaults.fused"),
    Setting("foreach", "fused-step", one_tensor_at_a_time, "defaults.foreach"),
    Setting("lr", "training", path="defaults.lr"),
)

# Where two offer one knob, the user turns the earlier: a trainer makes its own accelerator, loader and optimizer.
TABLES = (TRAINER, TRL, LIGHTNING, ACCELERATE, FSDP, FSDP2, DDP, LOADER, OPTIMIZER)

# Of each optimizer: its buffers for each weight, in the weight's size.
BUFFERS = {"Adam": 2, "AdamW": 2, "NAdam": 2, "RAdam": 2, "Adamax": 2, "Adadelta": 2, "RMSprop": 1, "Adagrad": 1}
# What a model may have to turn on checkpointing: transformers' two, diffusers' and timm's.
CHECKPOINTING_METHODS = (
    "activation_checkpointing_enable",
    "gradient_checkpointing_enable",
    "enable_gradient_checkpointing",
    "set_grad_checkpointing",
)
CHECKPOINTING_FLAGS = ("gradient_checkpointing", "grad_checkpointing", "use_checkpoint", "checkpointing")
# Those of sentence-transformers that take the rest of the batch as negatives, and have a `Cached` twin.
IN_BATCH_LOSSES = ("MultipleNegativesRankingLoss", "MultipleNegativesSymmetricRankingLoss", "GISTEmbedLoss")
ALLOCATOR_VARIABLES = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")
