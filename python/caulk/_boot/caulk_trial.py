"""Runs in each process of a trial of `caulk fix`: sets the seeds, and sketches what the program computes.

It reads tensors in place where it can, so that the trial's memory is the program's own.
"""

from __future__ import annotations

import atexit
import builtins
import ctypes
import os
import random
import sys

import caulk_probe
from caulk_probe import FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

MODE = os.environ.get("CAULK_TRIAL_MODE")
SEED = int(os.environ["RANK"]) if os.environ.get("RANK", "").isdigit() else 0
NUMBERS_A_STEP = 2_000_000  # a larger model is sketched only every few steps

try:
    _library = ctypes.PyDLL(None)
    _add, _write = _library.caulk_sketch_add, _library.caulk_sketch_write
except AttributeError:
    print("caulk: this Python ignores LD_PRELOAD, so a trial could overwrite your files", file=sys.stderr, flush=True)
    os._exit(2)
_add.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
_write.argtypes = [ctypes.c_char_p, ctypes.c_int, ctypes.c_uint64]

steps = passes = module_calls = 0
last_sketched: dict[int, int] = {}
marks_run: set[int] = set()


def add_tensor(tensor: Any) -> None:
    tensor = tensor.detach()
    if hasattr(tensor, "to_local"):
        tensor = tensor.to_local()
    if tensor.is_sparse:
        tensor = tensor.coalesce().values()
    if tensor.is_meta or tensor.is_nested or tensor.layout != sys.modules["torch"].strided:
        return
    tensor = tensor.cpu().contiguous()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    width = tensor.element_size()
    _add(tensor.data_ptr(), tensor.numel() * width, width if tensor.is_floating_point() else 0)


def add_value(value: Any) -> None:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(value, torch.Tensor):
        add_tensor(value)
    elif isinstance(value, dict):
        add_value(list(value.items()))
    elif isinstance(value, (list, tuple)) or type(value).__name__ == "deque":
        for item in value:
            add_value(item)
    else:
        is_plain = value is None or isinstance(value, (int, float, str, bytes))
        is_array = numpy and isinstance(value, (numpy.ndarray, numpy.generic))
        data = value.tobytes() if is_array else repr(value if is_plain else type(value)).encode()
        _add(data, len(data), 0)


def record(kind: str, values: Iterable[Any], step: int) -> None:
    for value in values:
        add_value(value)
    # A process is known by its place in the job, which is the same in every trial.
    multiprocessing = sys.modules.get("multiprocessing.process")
    place = multiprocessing.current_process()._identity if multiprocessing else ()
    name = "-".join(map(str, ["rank", os.environ.get("RANK", ""), *place]))
    _write(os.fsencode(os.path.join(FOLDER, "results", name)), ord(kind), step)


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def after_optimizer(optimizer: Any, *_: Any) -> None:
    global steps
    steps += 1
    parameters = parameters_of(optimizer)
    size = sum(parameter.numel() for parameter in parameters)
    if steps - last_sketched.get(size, 0) >= min(size // NUMBERS_A_STEP, steps // 8):
        last_sketched[size] = steps
        record("G", (parameter.grad for parameter in parameters if parameter.grad is not None), steps)
        record("P", parameters, steps)


def wrap_backward(original: Any) -> Any:
    def run_backward(outputs: Any, *arguments: Any, **keywords: Any) -> Any:
        global passes
        passes += 1
        for output in outputs:
            if hasattr(output, "numel") and output.numel() == 1:
                record("L", [output], steps + 1)
        caulk_probe.note_progress(passes)
        return original(outputs, *arguments, **keywords)

    return run_backward


def after_module(module: Any, inputs: Any, output: Any) -> None:
    global module_calls
    module_calls += 1
    if module_calls < 2000 or module_calls % (module_calls // 500) == 0:
        record("O", [output], 0)


def ran(number: int, value: Any) -> Any:
    if number not in marks_run:
        marks_run.add(number)
        with open(os.path.join(FOLDER, "ran"), "a") as file:
            print(number, file=file)
    return value


def witness(value: Any) -> Any:
    record("W", [value], steps)
    return value


def seed_numpy() -> None:
    import numpy.random

    numpy.random.seed(SEED)
    # Where default_rng() gets its seed.
    source: Any = numpy.random.bit_generator
    source.randbits = random.Random(SEED).getrandbits


def attach(torch: Any) -> None:
    torch.manual_seed(SEED)
    if "numpy" in sys.modules:
        seed_numpy()
    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(after_optimizer)
    torch.autograd._engine_run_backward = wrap_backward(torch.autograd._engine_run_backward)
    if MODE == "outputs":
        torch.nn.modules.module.register_module_forward_hook(after_module)


random.seed(SEED)
vars(builtins).update(__caulk_ran__=ran, __caulk_witness__=witness, __caulk_see__=caulk_probe.see)
if MODE == "probe":
    atexit.register(caulk_probe.list_modules)
