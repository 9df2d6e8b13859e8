"""What `caulk attach` costs a job: the longest pause, and the loop's speed after caulk has left.

python bench/attach.py [pause] [after]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pairs import CAULK, keep_to_one_core

# Pauses are in the process's processor time, which a busy machine does not stretch. caulk pauses a job by working with
# the GIL held, so that time is the pause.
PROGRAM = """
import json, os, pathlib, sys, time
import torch

name = sys.argv[1]
model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.parameters())
x, history = torch.randn(16, 32), []
{setup}

def step():
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    {keep}

for _ in range(50):
    step()
pathlib.Path(name + ".ready").touch()
longest, last = 0, time.process_time()
while not os.path.exists("measure"):
    step()
    time.sleep(0.005)
    now = time.process_time()
    longest, last = max(longest, now - last), now
start = time.process_time()
for _ in range({steps}):
    step()
print(json.dumps([longest, time.process_time() - start]))
"""
STORE = "history.append(torch.zeros(1000))"
HEAPS = {
    "little": ("", STORE),
    "500,000 tensors": ("history += [torch.zeros(4) for _ in range(500_000)]", STORE),
    "5,000,000 objects": ("kept = [[] for _ in range(5_000_000)]", STORE),
    "3,000,000 autograd nodes": (
        "total = torch.zeros((), requires_grad=True)\nfor _ in range(3_000_000): total = total + x[0, 0]",
        "global total; total = total + loss",
    ),
    "2,000,000 tensors": (
        "history += [torch.zeros(4) for _ in range(2_000_000)]",
        "history.extend(x[0, :4] + n for n in range(9))",
    ),
}


def run(setup: str, keep: str, steps: int, names: list[str]) -> tuple[list[list[float]], str]:
    """Attaches to the first. Returns each one's longest step and its time for `steps` afterwards, and the verdict."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "train.py").write_text(PROGRAM.format(setup=setup, keep=keep, steps=steps) + "os._exit(0)\n")
        env = {**os.environ, "OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": scratch, "PYTHONUNBUFFERED": "1"}
        commands = [[sys.executable, "train.py", name] for name in names]
        jobs = [subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE) for command in commands]
        try:
            while not all((folder / f"{name}.ready").exists() for name in names):
                if any(job.poll() is not None for job in jobs):
                    sys.exit("the program has failed")
                time.sleep(0.1)
            command = [CAULK, "attach", "--steps", "2500", "--json", "-", str(jobs[0].pid)]
            report = json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)
            (folder / "measure").touch()
            times = [json.loads(job.communicate()[0]) for job in jobs]
        finally:
            for job in jobs:
                job.kill()
    leaks = [f"{f['holders'][0]}, {f['bytes'] / 1e6:.0f} MB" for f in report["findings"] if f["severity"] == "leak"]
    return times, "; ".join([report["verdict"], *leaks])


def main() -> None:
    parts = sys.argv[1:] or ["pause", "after"]
    if "pause" in parts:
        print("| The job holds | Longest pause | Found |\n| --- | --- | --- |")
        for name, (setup, keep) in HEAPS.items():
            [[longest, _]], found = run(setup, keep, 0, ["visited"])
            print(f"| {name} | {longest:.2f} s | {found} |", flush=True)
    if "after" in parts:
        keep_to_one_core()
        for _ in range(3):
            [[_, visited], [_, plain]], _ = run("", "", 15_000, ["visited", "plain"])
            print(f"after leaving: {visited / plain:.3f} of a plain run's processor time", flush=True)


if __name__ == "__main__":
    main()
