"""Keeps a trial's hooks out of what PyTorch's compilers trace. There, tensors may have no data, and code runs once."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

torch: Any = None
compiled: set[CodeType | None] = set()


def is_tracing() -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return True
    keys = torch._C._TorchDispatchModeKey
    return any(torch._C._get_dispatch_mode(key) is not None for key in (keys.FAKE, keys.PROXY))


def unless_tracing(hook: Callable[..., None]) -> Callable[..., None]:
    """Alone, for hooks that compiled code meets all the time: it stays in one piece, and does without them."""
    return lambda *arguments: None if is_tracing() else hook(*arguments)


def eagerly(function: Callable[..., Any]) -> Callable[..., Any]:
    """For what a proof rests on: compiled code is cut in two around it."""

    def call(*arguments: Any) -> Any:
        # Importing the compiler takes a second, and without it nothing is compiled.
        if torch is None or "torch._dynamo" not in sys.modules:
            return function(*arguments)
        return torch._disable_dynamo(function)(*arguments)

    return call


def noting(compile_: Callable[..., Any]) -> Callable[..., Any]:
    def call(model: Any = None, **options: Any) -> Any:
        compiled.add(getattr(getattr(model, "forward", model), "__code__", None))
        return compile_(model, **options)

    return call


def would_be_compiled(frame: FrameType | None) -> bool:
    """In the trial with probes, where the compiler is turned off."""
    while frame and frame.f_code not in compiled:
        frame = frame.f_back
    return frame is not None


def attach(module: Any) -> None:
    global torch
    torch = module
    if os.environ.get("TORCHDYNAMO_DISABLE") == "1":
        torch.compile = noting(torch.compile)
