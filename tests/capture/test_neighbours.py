"""Profilers, debuggers and allocators in the same process."""

import ctypes.util
import shutil
import sys

import pytest

import nursery
from harm_programs import KEEPS, program
from harness import kept_at, marked_line
from nursery import same_as_plain

pytestmark = nursery.shares_the_nursery


NEIGHBOURS = {
    "torch.profiler": """
        # Not with_stack: that reads freed names, and now and then fails without caulk too.
        with torch.profiler.profile(profile_memory=True) as profile:
            train(20)
        events = profile.key_averages()
        print([(e.key, e.count, e.cpu_memory_usage) for e in events if e.key in ("aten::addmm", "aten::tanh")])
    """,
    "coverage": """
        import coverage

        measure = coverage.Coverage(data_file=None, include=[__file__], branch=True)
        measure.start()
        train()
        measure.stop()
        print(sorted(measure.get_data().arcs(__file__)))
    """,
    "coverage, started while caulk traces": """
        import coverage

        measure = coverage.Coverage(data_file=None, include=[__file__])
        for steps in 1, 1, 1, 1, 1, 1, 1, 1, 20:
            train(1)
            measure.start()
            train(steps)
            measure.stop()
            print(sorted(measure.get_data().lines(__file__)))
    """,
    "cProfile": """
        import cProfile, pstats

        with cProfile.Profile() as profile:
            train()
        rows = pstats.Stats(profile).stats.items()
        print(sorted((name, row[0]) for (file, _, name), row in rows if file == __file__))
    """,
    "pdb": f"""
        import io, pdb

        commands = "break {KEEPS.split(":")[1]}, step % 7 == 5\\n" + "continue\\np step\\nnext\\n" * 4
        pdb.Pdb(stdin=io.StringIO(commands + "continue\\n"), stdout=sys.stdout, readrc=False).runcall(train)
    """,
}


@pytest.mark.parametrize("tool", NEIGHBOURS)
def test_another_tool_sees_what_it_would_see_alone(workspace, tool):
    run = same_as_plain(workspace, program(NEIGHBOURS[tool]))
    assert len(run.stdout) > 50
    assert run.report["verdict"] == "growing"
    assert kept_at(run.faults[0]) == KEEPS


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_a_native_debugger_meets_no_fault_of_caulks(workspace):
    workspace.write("train.py", "import torch\nfor _ in range(30): torch.ones(3, requires_grad=True).sum().backward()")
    debugger = ["gdb", "-batch", "-iex", "set auto-solib-add off", "-ex", "run", "--args", sys.executable]
    run = workspace.watch("--", *debugger, "train.py")
    assert "exited normally" in run.stdout
    assert run.report["steps"] == 30


@pytest.mark.parametrize("name", ["jemalloc", pytest.param("tcmalloc_minimal", marks=pytest.mark.thorough)])
def test_another_malloc_is_preloaded(workspace, name):
    if not (library := ctypes.util.find_library(name)):
        pytest.skip(f"lib{name} is not installed")
    workspace.env["LD_PRELOAD"] = library
    source = """
        import os, threading, torch

        weight, outputs = torch.ones(10_000, requires_grad=True), []
        for step in range(40):
            output = weight * 2
            output.sum().backward()
            outputs.append(output.detach())  # keeps
            thread = threading.Thread(target=torch.ones, args=[1 << 20])
            thread.start()
            thread.join()
        print(weight.grad[0].item(), os.environ["LD_PRELOAD"] in open("/proc/self/maps").read())
    """
    run = workspace.diagnose(source)
    assert (run.status, run.stdout, run.report["verdict"]) == (0, "80.0 True\n", "growing")
    assert kept_at(run.faults[0]) == marked_line(source, "keeps")
