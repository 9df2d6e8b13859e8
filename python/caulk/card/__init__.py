"""What the simulated card needs above PyTorch: values, the other ranks, and models without their weights.

It is loaded by its path into each Python process of a simulation, so its modules import each other relatively.
"""

from __future__ import annotations

import atexit
import importlib
import os
import sys
import time
from collections.abc import Callable
from types import ModuleType

import caulk_imports

from . import notes, ranks

EXIT_TROUBLE = 2
SECONDS_FOR_AUTOGRAD = 0.05


def start(is_user_file: Callable[[str], bool]) -> None:
    """Must run before the program does."""
    notes.start(is_user_file)
    ranks.start()
    # The card's values are computed on the CPU, whose kernel for each new shape would look like the program's leak.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")
    load_extension()
    caulk_imports.after("torch", attach)
    caulk_imports.after("transformers.modeling_utils", supply_weights)
    if "CAULK_CARD_STOPS" in os.environ:
        caulk_imports.after("transformers.trainer", evaluate_early)


def load_extension() -> None:
    """With its symbols global, because PyTorch is to find one of them before its own."""
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_GLOBAL)
    try:
        importlib.import_module("._values", __name__)
    finally:
        sys.setdlopenflags(flags)


def supply_weights(modeling: ModuleType) -> None:
    from . import pretrained

    pretrained.attach(modeling)


def evaluate_early(trainer: ModuleType) -> None:
    from . import evaluation

    evaluation.attach(trainer)


def refuse(reason: str) -> None:
    """Going on would give figures for a program that ran on the CPU, or on garbage."""
    notes.write("refusal", reason)
    if not notes.are_kept():
        print(f"caulk: {reason}", file=sys.stderr, flush=True)
    os._exit(EXIT_TROUBLE)


def attach(torch: ModuleType) -> None:
    # A device's autograd thread takes the GIL once more after a pass, and PyTorch aborts if Python has ended by then.
    # Without kernels to wait for, a program gets there much sooner.
    atexit.register(time.sleep, SECONDS_FOR_AUTOGRAD)
    if not torch.version.cuda:
        release = torch.__version__.partition("+")[0]
        refuse(
            f"a simulated card needs a CUDA build of PyTorch, and {sys.executable} has {torch.__version__}, which is "
            f"not one. It needs no GPU or driver: pip install --force-reinstall torch=={release}"
        )
    try:
        from . import operators

        operators.attach()
    except Exception as error:
        refuse(f"PyTorch {torch.__version__} cannot run on a simulated card: {error}")
