"""caulk's fixed costs, and how its pauses and its memory grow with the size of a program.

    python bench/limits.py [ends] [objects] [blocks] [full] [nodes] [sites] [chain]

Run it with the Python that has caulk and torch. Times are processor time. `chain` needs 8 GB of memory. It fails if a
figure misses its target.
"""

import json
import resource
import sys
import tempfile
from pathlib import Path

from pairs import CAULK, MB, UNDER_CAULK, RunError, keep_to_one_core, read_report, run_together

CORE_CASES = Path(__file__).resolve().parents[1] / "tests" / "cases" / "core"

# The whole run's time is too noisy to show a tenth of a second, so caulk's parts are timed by themselves.
TIMED_ENDS = """
import atexit, os, runpy, sys, time
import caulk_start

spent = []


def timed(function, *arguments):
    start = time.process_time()
    function(*arguments)
    spent.append(time.process_time() - start)


attach = caulk_start.attach
caulk_start.attach = lambda *arguments: timed(attach, *arguments)
del sys.argv[0]
os.chdir(os.path.dirname(sys.argv[0]))
variables = runpy.run_path(sys.argv[0], run_name="__main__")
timed(atexit._run_exitfuncs)
print("\\n", *spent)
"""

SIZED = """
import gc, json, os, resource, sys, time
import torch

count = int(sys.argv[1])
weight = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
gc.disable()
pauses = []


def timed(function):
    start = time.thread_time()
    function()
    pauses.append(time.thread_time() - start)


{build}
with open("/proc/self/clear_refs", "w") as file:
    file.write("5")  # forgets the highest resident size so far
for _ in range(24):
    {each_step}
    timed(weight.sum().backward)
    timed(optimizer.step)
resident = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
highest = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
print(json.dumps([max(pauses), resident, highest]), flush=True)
os._exit(0)
"""
CHAIN = "kept = weight + 1\nfor _ in range(count):\n    kept.neg_()"
SITES = """
kept = []
for file in range(count // 100):
    exec(compile("kept.append(torch.ones(2))\\n" * 100, f"part{file}.py", "exec"))
"""
TENSORS = "kept = torch._foreach_add([torch.ones(2)] * count, 1)"
GROWS_UNSEEN = "json.__dict__.setdefault('kept', []).append(torch.ones(10_000))"  # which sets off a full census
# How to make `count` things, the counts to try, and whether the things are in the ledger.
SIZES = {
    "objects": ("kept = [(n + 0.5, str(n), [n + 1000]) for n in range(count // 5)]", (500_000, 5_000_000), False),
    "blocks": (TENSORS, (50_000, 500_000), True),
    "full": (TENSORS, (1, 50_000), True),
    "nodes": (CHAIN, (100_000, 1_000_000), True),
    "sites": (SITES, (2000, 20_000), True),
    "chain": (CHAIN, (10_000_000,), True),
}


def time_of(folder: Path, *command: str) -> float:
    def children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = children()
    run_together(folder, command)
    return children() - start


def measure_ends(folder: Path) -> bool:
    (folder / "empty.py").touch()
    (folder / "timed.py").write_text(TIMED_ENDS)
    launch = min(time_of(folder, *UNDER_CAULK, "empty.py") for _ in range(5))
    launch -= min(time_of(folder, sys.executable, "empty.py") for _ in range(5))
    totals = []
    for case in sorted(CORE_CASES.iterdir()):
        [output] = run_together(folder, [CAULK, "run", "-o", case.name, "timed.py", str(case / "train.py")])
        attach, finish = map(float, output.splitlines()[-1].split())
        report = time_of(folder, CAULK, "report", case.name)
        totals.append(launch + attach + finish + report)
        parts = f"launch {launch:.3f}, attach {attach:.3f}, end {finish:.3f}, report {report:.3f}"
        print(f"{case.name}: {totals[-1]:.3f} s ({parts})", flush=True)
    return max(totals) <= 0.5


def measure_size(folder: Path, kind: str) -> bool:
    build, counts, in_ledger = SIZES[kind]
    (folder / "train.py").write_text(SIZED.format(build=build, each_step=GROWS_UNSEEN if kind == "full" else ""))
    holds = True
    for count in counts:
        launchers = [UNDER_CAULK] if kind == "chain" else [UNDER_CAULK, [sys.executable]]
        outputs = run_together(folder, *([*launcher, "train.py", str(count)] for launcher in launchers))
        (pause, resident, highest), *plain = map(json.loads, outputs)
        line = f"{count:,} {kind}: longest pause {pause:.3f} s"
        holds &= pause <= 1
        for _, plain_resident, plain_highest in plain:
            line += f", memory {(resident - plain_resident) / MB:.1f} MB"
            line += f" and {(highest - plain_highest) / MB:.1f} MB at the highest"
            holds &= max(resident - plain_resident, highest - plain_highest) <= 16 * MB + 64 * count * in_ledger
        report = read_report(folder)
        holds &= kind != "full" or report["verdict"] == "growing"  # or there may have been no full census
        print(line, report["verdict"], *report["blind_spots"], sep="; ", flush=True)
    return holds


def main() -> int:
    wanted = sys.argv[1:] or ["ends", *SIZES]
    if not set(wanted) <= {"ends", *SIZES}:
        sys.exit(__doc__)
    keep_to_one_core()
    with tempfile.TemporaryDirectory() as name:
        try:
            held = [measure_ends(Path(name)) if kind == "ends" else measure_size(Path(name), kind) for kind in wanted]
        except RunError as error:
            sys.exit(str(error))
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
