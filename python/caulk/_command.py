"""Runs the `caulk` executable, which does all the diagnosing, on traces that are held in memory."""

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

Traces = Mapping[str, bytes]  # by file name
_STATUSES_WITH_A_REPORT = (0, 3, 4)  # the last two are a gate's


class Error(RuntimeError):
    """caulk could not do what was asked. The program itself is unharmed."""

    __module__ = "caulk"


@cache
def executable() -> str:
    # The one that was installed with this package: by pip's --target, or under PREFIX/lib/python3.N/site-packages.
    above = Path(__file__).absolute().parents
    folders = [*(str(folder / "bin") for folder in (above[1], *above[4:5])), sysconfig.get_path("scripts")]
    found = shutil.which("caulk", path=os.pathsep.join(folders)) or shutil.which("caulk")
    if not found:
        raise Error(f"the caulk executable is not in {folders[-1]} or on PATH; reinstall caulk")
    return found


def save(traces: Traces, folder: Path) -> None:
    for name, content in traces.items():
        (folder / name).touch(mode=0o600, exist_ok=False)
        (folder / name).write_bytes(content)


def run(traces: Traces, *arguments: str) -> tuple[str, dict[str, Any]]:
    """Returns what the command prints, and its JSON."""
    try:
        with tempfile.TemporaryDirectory(prefix="caulk-") as folder:
            save(traces, Path(folder))
            result = Path(folder, "result.json")
            command = [executable(), *arguments, "--json", str(result), folder]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
            if done.returncode not in _STATUSES_WITH_A_REPORT or not result.exists():
                complaint = done.stderr.decode(errors="replace").strip().removeprefix("caulk: ")
                raise Error(complaint or f"`caulk {arguments[0]}` ended with status {done.returncode}")
            return done.stdout.decode(errors="replace").rstrip("\n"), json.loads(result.read_bytes())
    except OSError as error:
        raise Error(f"cannot run `caulk {arguments[0]}`: {error}") from error
