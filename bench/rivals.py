"""Prints what TraceML, stormlog, torch-preflight and PyTorch's MemTracker say about the core cases.

    pip install traceml-ai stormlog torch-preflight   # `traceml` is another project
    python bench/rivals.py [--tool NAME]... [--simulate CARD] [CASE]...

Each tool gets the few lines that it needs around a plain loop, and runs in a scratch folder. TraceML talks to its own
process on 127.0.0.1, and the others to nobody. docs/comparison.md has the judgment of this output.

The leak rules of TraceML and stormlog read CUDA's counters. --simulate gives them caulk's simulated card, and needs a
CUDA build of PyTorch.
"""

import argparse
import ast
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

CASES = Path(__file__).resolve().parents[1] / "tests/cases/core"
OFFLINE = {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "disabled", "DO_NOT_TRACK": "1"}


@dataclass
class Tool:
    """`before` and `after` surround the program, and `around_step` each turn of its training loop."""

    commands: list[str]
    before: str = ""
    around_step: str = ""
    after: str = ""


MEM_TRACKER = """
from contextlib import contextmanager
from torch.distributed._tools.mem_tracker import MemTracker

tracker, readings = MemTracker(), []

@contextmanager
def tracked(*external):
    tracker.track_external(*external)
    with tracker:
        yield
    readings.append([tracker.get_tracker_snapshot(moment) for moment in ("current", "peak")])
    tracker.reset_mod_stats()  # it refuses a second forward pass otherwise
"""
MEM_TRACKER_TABLE = """
for turn in 1, 2, len(readings) // 2, len(readings) - 1, len(readings):
    for moment, devices in zip(("after", "peak of"), readings[turn - 1]):
        sizes = {getattr(role, "value", role): size for roles in devices.values() for role, size in roles.items()}
        print(moment, "turn", turn, {role: f"{size / 1e6:.2f} MB" for role, size in sizes.items() if size})
"""
TOOLS = {
    "torch-preflight": Tool(["torch-preflight check train.py", "torch-preflight estimate train.py --gpu a100-80gb"]),
    "traceml": Tool(
        ["traceml run train.py --mode summary --aggregator-port {port} --master-port {other_port}"],
        before="import traceml_ai\ntraceml_ai.init(mode='auto')",
        around_step="traceml_ai.trace_step({model})",
    ),
    "stormlog": Tool(
        ["python train.py", "gpumemprof analyze track.json"],
        before="import torch, stormlog\ntracker = stormlog.CPUMemoryTracker(0.1)\ntracker.start_tracking()",
        around_step="tracker.phase('step')",
        after="tracker.stop_tracking()\ntracker.export_events('track.json', format='json')\n"
        "print([round(size / 1e6) for size in tracker.get_memory_timeline(0.5)['allocated']], 'MB resident')",
    ),
    "memtracker": Tool(["python train.py"], MEM_TRACKER, "tracked({model}, optimizer)", MEM_TRACKER_TABLE),
}
USES_CUDA = "import torch\ntorch.set_default_device('cuda')\n"
TOOLS_ON_A_CARD = {
    "traceml": replace(TOOLS["traceml"], before=USES_CUDA + TOOLS["traceml"].before),
    "stormlog": Tool(
        ["python train.py"],
        before=USES_CUDA + "import stormlog\nprofiler = stormlog.GPUMemoryProfiler()",
        around_step="profiler.profile_context('step')",
        after="print('left by the steps:', sum(result.memory_diff() for result in profiler.results), 'B')\n"
        "print([pattern.description for pattern in stormlog.MemoryAnalyzer(profiler).analyze_memory_patterns()])",
    ),
}


def instrumented(source: str, tool: Tool) -> str:
    if not tool.around_step:
        return source
    tree = ast.parse(source)
    # The walk is breadth first, so the last of these loops is the innermost.
    *_, loop = (node for node in ast.walk(tree) if isinstance(node, ast.For) and ".step()" in ast.unparse(node))
    model = "net" if "net.parameters()" in source else "model"
    context = ast.parse(tool.around_step.format(model=model), mode="eval").body
    loop.body = [ast.With([ast.withitem(context)], loop.body)]
    return "\n".join([tool.before, ast.unparse(ast.fix_missing_locations(tree)), tool.after])


def free_ports() -> dict[str, int]:
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return {"port": one.getsockname()[1], "other_port": other.getsockname()[1]}


def run(case: Path, tool: Tool, launcher: list[str]) -> None:
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, **OFFLINE, "OMP_NUM_THREADS": "1", "PATH": search_path}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(instrumented((case / "train.py").read_text(), tool))
        for command in tool.commands:
            arguments = command.format(**free_ports()).split()
            status = subprocess.run([*launcher, *arguments], cwd=folder, env=environment).returncode
            print(f"-- `{' '.join(arguments[:2])}` ended with status {status}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tool", action="append", choices=TOOLS, help="only this tool; may be repeated")
    parser.add_argument("--simulate", metavar="CARD", help="run TraceML and stormlog on this simulated card")
    parser.add_argument("cases", nargs="*", type=Path, metavar="CASE", help="a folder with a train.py")
    options = parser.parse_args()
    tools = TOOLS_ON_A_CARD if options.simulate else TOOLS
    launcher = ["caulk", "run", "--simulate", options.simulate, "--to-end", "--"] if options.simulate else []
    if not set(options.tool or []) <= tools.keys():
        parser.error(f"--simulate is for {' and '.join(tools)}")
    for name in options.tool or tools:
        for case in options.cases or sorted(path.parent for path in CASES.glob("*/train.py")):
            print(f"\n== {name} on {case.name}", flush=True)
            run(case, tools[name], launcher)


if __name__ == "__main__":
    main()
