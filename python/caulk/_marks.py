"""`caulk.step` and `caulk.phase`. They may stay in a program: while nothing watches, they do nothing."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def _capture() -> Any:
    return sys.modules.get("caulk._capture")


def step() -> None:
    """Ends a step. From the first call on, caulk counts these, and no longer guesses what a step is."""
    capture = _capture()
    if capture:
        capture.step()


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Names a stretch of the program for the table by phase. It serves as a `with` block and as a decorator."""
    if not isinstance(name, str):
        raise TypeError(f'caulk.phase() takes a name, as in caulk.phase("rollout"), not a {type(name).__name__}')
    if not name:
        raise ValueError("caulk.phase() needs a name that is not empty")
    capture = _capture()
    entered = capture.enter_phase(name) if capture else None
    try:
        yield
    finally:
        if entered:
            capture.leave_phase(*entered)
