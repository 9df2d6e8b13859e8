"""A million steps: caulk's own memory, the trace's size and the report's time.

    python bench/long_run.py

Run it with the Python that has caulk and torch. It fails if a figure misses its target.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CAULK = str(Path(sys.executable).with_name("caulk"))
STEPS = 1_000_000
MB = 10**6

# The list of floats keeps caulk on the alert, with probes and frequent censuses, and costs the same in both runs.
PROGRAM = f"""
import torch

weight = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
losses = []
for step in range(1, {STEPS} + 1):
    loss = weight.sum()
    loss.backward()
    optimizer.step()
    weight.grad = None
    losses.append(loss.item())
    if step in ({STEPS // 10}, {STEPS}):
        print(int(open("/proc/self/statm").read().split()[1]) * 4096)
"""


def resident_sizes(process: subprocess.Popen[str]) -> list[int]:
    output, errors = process.communicate()
    if process.returncode:
        sys.exit(errors)
    return [int(line) for line in output.split()]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(PROGRAM)
        pair = [
            subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            for command in ([sys.executable, "train.py"], [CAULK, "run", "-o", "run", "train.py"])
        ]
        plain, watched = map(resident_sizes, pair)
        early, late = (with_caulk - without for with_caulk, without in zip(watched, plain, strict=True))
        trace_bytes = sum(path.stat().st_size for path in Path(folder, "run").iterdir())
        start = time.perf_counter()
        report = json.loads(subprocess.check_output([CAULK, "report", "--json", "-", "run"], cwd=folder))
        seconds = time.perf_counter() - start

    print(f"caulk's memory: {early / MB:.1f} MB at step {STEPS // 10:,} and {late / MB:.1f} MB at step {STEPS:,}")
    print(f"trace: {trace_bytes / MB:.2f} MB; report: {seconds:.3f} s; steps seen: {report['steps']:,}")
    return int(report["steps"] != STEPS or late > early + 2 * MB or trace_bytes > 20 * MB or seconds > 1)


if __name__ == "__main__":
    sys.exit(main())
