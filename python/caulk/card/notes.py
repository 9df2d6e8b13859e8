"""What a simulation tells its launcher. Each note is appended at once, because the process may be killed at any time.

A note is four texts, each ended by a NUL: its kind, what it says, a file and a line. cli/simulate/notes.c reads them.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import dropwhile
from types import FrameType

PATH = os.environ.get("CAULK_CARD_NOTES")
OWN_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

# By the functions of transformers' Trainer and of Lightning.
TRAINERS_STAGES = {
    **dict.fromkeys(("_inner_training_loop", "_fit_impl"), "training"),
    **dict.fromkeys(("evaluation_loop", "_evaluation_step"), "evaluation"),
}

is_user_file: Callable[[str], bool]
written: set[tuple[str, str, str, int]] = set()
seen: set[tuple[str, int]] = set()


def start(test_for_user_files: Callable[[str], bool]) -> None:
    global is_user_file
    is_user_file = cache(test_for_user_files)


def are_kept() -> bool:
    return PATH is not None


def append(kind: str, what: str, file: str, line: int) -> None:
    if PATH:
        with suppress(OSError), open(PATH, "ab", buffering=0) as notes:
            notes.write(os.fsencode(f"{kind}\0{what}\0{file}\0{line}\0"))


def write(kind: str, what: str, file: str = "", line: int = 0) -> None:
    """Says each thing once."""
    if (kind, what, file, line) not in written:
        written.add((kind, what, file, line))
        append(kind, what, file, line)


def frames() -> Iterator[FrameType]:
    """The program's, from the innermost."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not frame.f_code.co_filename.startswith(OWN_FOLDER):
            yield frame
        frame = frame.f_back


def assume(what: str) -> None:
    """Records it at the user's line, and names the library that was running, if one was."""
    library = None
    for frame in frames():
        file = frame.f_code.co_filename
        if is_user_file(file):
            write("assumed", what + (library or ""), file, frame.f_lineno)
            return
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if not library and package != "torch" and package not in sys.stdlib_module_names:
            library = f" (in {package})"
    write("assumed", what + (library or ""))


def look_around() -> None:
    """Called now and then between operators. unreached.py works from the stacks that it finds new."""
    stack: list[tuple[str, int]] = []
    for frame in frames():
        code = frame.f_code
        if is_user_file(code.co_filename):
            stack.append((code.co_filename, frame.f_lineno))
        elif stack and stack[-1][0]:
            stack.append(("", 0))
        if code.co_name in TRAINERS_STAGES:
            write("stage", TRAINERS_STAGES[code.co_name])
    if not seen.issuperset(stack):
        seen.update(stack)
        # What lies outside the user's first frame is only Python's way of starting a module.
        for file, line in dropwhile(lambda place: not place[0], reversed(stack)):
            append("frame", f"{os.getpid()} {len(seen)}", file, line)
