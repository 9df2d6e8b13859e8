"""Runs a program twice at once on one core, plain and under a tool.

Both runs then see the same machine. One after the other on a shared machine, two identical runs differ by up to 20%.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

CAULK = str(Path(sys.executable).with_name("caulk"))
UNDER_CAULK = [CAULK, "run", "--json", "report.json"]
MB = 10**6


class RunError(Exception):
    pass


def keep_to_one_core() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def run_together(folder: Path, *commands: Sequence[str], timeout: float | None = None) -> list[str]:
    """What each command printed."""
    env = {**os.environ, "OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": str(folder / "cache")}
    env["RUNS_TOGETHER"] = str(len(commands))  # a tool starts slowly, and the loops are to begin together
    pipe = subprocess.PIPE
    processes = [
        subprocess.Popen(command, cwd=folder, env=env, stdout=pipe, stderr=pipe, text=True, preexec_fn=os.setpgrp)
        for command in commands
    ]
    try:
        printed = [process.communicate(timeout=timeout) for process in processes]
    except subprocess.TimeoutExpired:
        raise RunError(f"it did not end within {timeout:.0f} s") from None
    finally:
        for process in processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    for command, process, (_, errors) in zip(commands, processes, printed, strict=True):
        if process.returncode:
            raise RunError(f"{shlex.join(command)} ended with status {process.returncode}: {errors[-300:]}")
    return [output for output, _ in printed]


def read_report(folder: Path) -> dict[str, Any]:
    report: dict[str, Any] = json.loads((folder / "report.json").read_text())
    return report
