"""The time and host memory of a simulation, from start to report: `python bench/simulation.py [NAME...]`.

It needs a CUDA build of PyTorch, transformers, accelerate and peft. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CAULK = Path(sys.executable).with_name("caulk")
LORA = str(HERE.parent / "examples/finetune_lora.py")


@dataclass
class Job:
    arguments: list[str]
    answer: str
    seconds: float
    gigabytes: float


JOBS = {
    "lora-8b": Job(["rtx-4090", LORA, "--checkpointing"], "fits", 30, 3),
    "lora-8b-too-large": Job(["rtx-4090", LORA], "does not fit", 30, 3),
    "fsdp2-70b": Job(["h100", "--ranks", "64", str(HERE / "simulated/fsdp2_70b.py")], "fits", 120, 4),
    "load-70b": Job(["h100,count=4", str(HERE / "simulated/load_70b.py")], "fits", 120, 4),
    "build-8b-on-host": Job(["rtx-4090", str(HERE / "simulated/build_8b_on_host.py")], "fits", 30, 3),
}


def measure(name: str, job: Job) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(CAULK), "run", "-o", "traces", "--json", "report.json", "--simulate", *job.arguments]
        start = time.monotonic()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        seconds = time.monotonic() - start
        report = json.loads(Path(folder, "report.json").read_text())
    gigabytes, simulated = usage.ru_maxrss * 1024 / 1e9, report["simulated"]
    is_met = seconds <= job.seconds and gigabytes <= job.gigabytes and simulated["answer"] == job.answer
    print(
        f"{'ok  ' if is_met else 'MISS'} {name:18} {seconds:5.1f} s of {job.seconds:g} "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of processor), {gigabytes:.2f} GB of {job.gigabytes:g}; "
        f"{report['steps']} steps; {simulated['answer']}, needs {simulated['needed'] / 1e9:.1f} GB",
        flush=True,
    )
    return is_met


if __name__ == "__main__":
    outcomes = [measure(name, JOBS[name]) for name in sys.argv[1:] or JOBS]
    sys.exit(not all(outcomes))
