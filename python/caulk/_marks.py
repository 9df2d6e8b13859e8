"""`caulk.step` and `caulk.phase`. They may stay in a program: while nothing watches, they do nothing."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # `import caulk` imports this, and must stay quick
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, ParamSpec, TypeVar

    Arguments = ParamSpec("Arguments")
    Result = TypeVar("Result")


def _capture() -> Any:
    # A call into the extension would break torch.compile's graph, and so change the program.
    compiler = sys.modules.get("torch.compiler")
    if compiler is not None and compiler.is_compiling():
        return None
    return sys.modules.get("caulk._capture")


def step() -> None:
    """Ends a step. From the first call on, caulk counts these, and no longer guesses what a step is."""
    capture = _capture()
    if capture is not None:
        capture.step()


class phase:
    """Names a stretch of the program for the table by phase. It serves as a `with` block and as a decorator."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'caulk.phase() takes a name, as in caulk.phase("rollout"), not a {type(name).__name__}')
        if not name:
            raise ValueError("caulk.phase() needs a name that is not empty")
        self._name = name
        self._entries: list[tuple[int, int] | None] = []

    def __enter__(self) -> None:
        capture = _capture()
        self._entries.append(None if capture is None else capture.enter_phase(self._name))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        entry = self._entries.pop()
        capture = None if entry is None else _capture()
        if entry is not None and capture is not None:
            capture.leave_phase(*entry)

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        from functools import wraps

        @wraps(function)
        def in_phase(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            with phase(self._name):
                return function(*arguments, **keywords)

        return in_phase
