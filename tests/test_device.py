"""The device path without a GPU, over the stand-ins in device/."""

import importlib.util
import json
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest

from harness import kept_at, marked_line, names_in

MB = 1_000_000
MIB = 1 << 20
SOURCES = Path(__file__).with_name("device")
TORCH_LIBRARIES = Path(importlib.util.find_spec("torch").origin).with_name("lib")

needs_cuda_build = pytest.mark.skipif(
    not (TORCH_LIBRARIES / "libc10_cuda.so").exists(), reason="this PyTorch has no libc10_cuda.so: install a CUDA build"
)

MODEL = """
import json
import torch
from torch import nn

model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

def train(batch=64):
    optimizer.zero_grad()
    output = model(torch.randn(batch, 256))
    output.square().mean().backward()  # backward
    optimizer.step()
    return output.detach()
"""


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    driver = [f"-L{folder}", "-l:libcuda.so.1"]
    c10 = [f"-L{TORCH_LIBRARIES}", "-lc10", f"-Wl,-rpath,{TORCH_LIBRARIES}"]
    for source, name, links in [
        ("driver.c", "libcuda.so.1", []),
        ("nvml.c", "libnvidia-ml.so.1", driver),
        ("runtime.c", "libstand_in_runtime.so", driver),
        ("allocator.c", "libc10_stand_in.so", driver + c10),  # caulk hooks the libraries named libc10*
    ]:
        flags = ["-shared", "-fPIC", "-O1", "-fexceptions", "-pthread", "-D_GNU_SOURCE"]
        subprocess.run(["cc", *flags, SOURCES / source, "-o", folder / name, *links], check=True)
    return folder


@pytest.fixture
def watch(workspace, libraries):
    """Runs a set-up line, the model and a loop. The run's `line` finds a marked line of that program."""

    def run_on_device(set_up, loop, **variables):
        for name, folder in [("LD_LIBRARY_PATH", libraries), ("PYTHONPATH", SOURCES)]:
            workspace.env[name] = ":".join(filter(None, [str(folder), workspace.env.get(name)]))
        workspace.env |= {"PYTHONDONTWRITEBYTECODE": "1", **variables}
        source = f"from stand_ins import *\n{set_up}\n{MODEL}\n{dedent(loop)}"
        run = workspace.diagnose(source)
        run.line = lambda mark: marked_line(source, mark)
        return run

    return run_on_device


def the_device(run):
    [device] = run.report["devices"]
    assert device["device"] == "cuda:0"
    return device


def notes(run, words):
    return [f for f in run.report["findings"] if f["cause"] == "allocator-reserve" and words in f["title"]]


@pytest.mark.versions
def test_a_leak_has_its_device_its_line_and_the_devices_forecast(watch):
    run = watch(
        "allocator = use_copied_allocator(total=900 * MB, others=300 * MB)",
        """
        gradients = []
        for step in range(60):
            train()
            gradients.append(model[0].weight.grad)  # keeps
        print(figure(allocator, "allocator_frameless_reports"))
        """,
    )
    [leak] = run.faults
    assert (leak["cause"], leak["device"], kept_at(leak)) == ("tensors-stored", "cuda:0", run.line("keeps"))
    assert "gradients" in names_in(leak)
    assert leak["bytes_per_step"] == pytest.approx(MIB, rel=0.02)
    # The gradients were allocated on threads without a Python frame.
    assert int(run.stdout) > 60
    assert f"train.py:{leak['allocated_at']['line']}" == run.line("backward")
    assert "570 MB is full near step 5" in run.prose
    [others] = notes(run, "other processes hold")
    assert others["bytes"] == 300 * MB


def test_a_cache_is_no_leak_and_the_figures_are_the_allocators(watch):
    run = watch(
        "allocator = use_copied_allocator(total=1000 * MB, context=250 * MB)",
        """
        torch.empty(120 * MB, dtype=torch.uint8)
        for step in range(40):
            train(32 + step % 5 * 16)
        print(json.dumps({name: figure(allocator, f"allocator_{name}") for name in ("peak", "reserved")}))
        """,
    )
    assert (run.report["verdict"], run.faults) == ("steady", [])
    device, truth = the_device(run), json.loads(run.stdout)
    assert (device["source"], device["failures"]) == ("reports", 0)
    assert (device["peak_allocated"], device["reserved"]) == (truth["peak"], truth["reserved"])
    assert device["driver_process"] == device["driver_used"] == truth["reserved"] + 250 * MB
    assert device["driver_total"] == 1000 * MB
    [cache], [outside] = notes(run, "cache"), notes(run, "outside PyTorch")
    assert cache["bytes"] == device["reserved"] - device["allocated"]
    assert outside["bytes"] == 250 * MB
    assert "GB by the driver" in run.prose


@pytest.mark.thorough
def test_a_leak_that_fills_the_device_ends_the_run(watch):
    run = watch(
        "use_copied_allocator(total=140 * MB, context=20 * MB)",
        """
        outputs = []
        for step in range(1000):
            outputs.append(train(512).repeat(3, 1))  # keeps
        """,
    )
    assert (run.status, run.report["ended"]) == (1, "out-of-memory")
    assert "OutOfMemoryError" in run.stderr
    assert the_device(run)["failures"] == 1
    assert any((kept_at(f), f["device"]) == (run.line("keeps"), "cuda:0") for f in run.faults)
    assert not notes(run, "caught")


@pytest.mark.versions
def test_an_error_that_is_caught_and_retried_is_told_of(watch):
    run = watch(
        "use_copied_allocator(total=140 * MB, context=20 * MB, listing=LISTS_NO_SIZE)",
        """
        batch = 800_000
        for step in range(30):
            try:
                train(batch)
            except torch.OutOfMemoryError:
                batch //= 20
        """,
    )
    assert (run.status, run.report["ended"], run.report["verdict"]) == (0, "exit", "steady")
    assert the_device(run)["failures"] == 2
    assert the_device(run)["driver_process"] is None
    assert notes(run, "ran out of memory 2 times")
    assert not notes(run, "fragmented")


def test_fragmentation_is_told_from_a_full_device(watch):
    run = watch(
        "use_copied_allocator(total=140 * MB, context=20 * MB)",
        """
        train()
        blocks = [torch.empty(4 << 20, dtype=torch.uint8) for _ in range(25)]
        survivors = blocks[::5]
        del blocks
        torch.empty(40 << 20, dtype=torch.uint8)
        """,
    )
    assert run.report["ended"] == "out-of-memory"
    [note] = notes(run, "fragmented")
    assert 80 * MIB <= note["bytes"] <= 86 * MIB
    assert "expandable_segments" in run.prose
    assert "empty_cache() cannot help" in run.prose


def test_growth_outside_pytorch_is_a_leak_on_the_device(watch):
    run = watch(
        "use_copied_allocator(total=2000 * MB)",
        """
        for step in range(80):
            train()
            take_outside_pytorch(2 << 20)
        """,
    )
    [leak] = run.faults
    assert (run.report["verdict"], leak["cause"], leak["device"]) == ("growing", "native-growth", "cuda:0")
    assert leak["bytes_per_step"] == pytest.approx(2 * MIB, rel=0.02)
    assert run.report["growth"]["bytes_per_step"] == pytest.approx(2 * MIB, rel=0.02)
    assert "is full near step 9" in run.prose


@pytest.mark.thorough
def test_in_a_container_another_process_that_grows_is_not_blamed_on_this_one(watch):
    run = watch(
        "use_copied_allocator(total=2000 * MB, others=600 * MB, listing=LISTS_HOST_PID)",
        """
        import os

        for step in range(40):
            train()
            card.others += 4 * MB
        if os.fork() == 0:
            calls = card.calls
            for step in range(10):
                train()
            print(card.calls - calls, flush=True)
            os._exit(0)
        os.wait()
        """,
    )
    assert (run.report["verdict"], run.faults) == ("inconclusive", [])
    assert the_device(run)["driver_process"] is None
    assert notes(run, "container")
    assert run.stdout == "0\n", "a forked child must leave the driver alone"


def test_an_allocator_that_reports_nothing_is_covered_by_censuses(watch):
    run = watch(
        "plug_in(total=500 * MB, context=30 * MB, others=0, listing=LISTS_OWN_PID)",
        """
        import mmap

        pages = memoryview(mmap.mmap(-1, 60 * MB))
        kept = []
        for step in range(60):
            train()
            tensor = torch.frombuffer(pages, dtype=torch.uint8, count=MB, offset=step * MB)
            kept.append(relabel_as_cuda(tensor))  # keeps
        """,
    )
    [leak] = run.faults
    assert (leak["device"], kept_at(leak)) == ("cuda:0", run.line("keeps"))
    assert run.report["growth"]["bytes_per_step"] == pytest.approx(MB, rel=0.02)
    device = the_device(run)
    assert (device["source"], device["reserved"]) == ("censuses", None)
    assert 40 * MB <= device["allocated"] <= 60 * MB
    assert notes(run, "reports nothing")


@needs_cuda_build
@pytest.mark.versions
def test_the_real_allocator_leaks_until_it_is_out_of_memory(watch):
    run = watch(
        "runtime = use_real_allocator(total=200 * MB); serve_cpu_tensors_too()",
        """
        kept = []
        try:
            for step in range(1000):
                train()
                kept.append(torch.empty(2 << 20, dtype=torch.uint8, device="cuda"))  # keeps
        finally:
            print(json.dumps([torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()]))
            assert figure(runtime, "runtime_synchronisations") == 0
        """,
    )
    assert run.report["ended"] == "out-of-memory"
    assert "CUDA out of memory. Tried to allocate" in run.stderr and "AssertionError" not in run.stderr
    device = the_device(run)
    assert [device["peak_allocated"], device["peak_reserved"]] == json.loads(run.stdout)
    assert (device["source"], device["failures"], device["driver_total"]) == ("reports", 1, 200 * MB)
    [leak] = [finding for finding in run.faults if finding["cause"] == "tensors-stored"]
    assert (leak["device"], kept_at(leak)) == ("cuda:0", run.line("keeps"))
    assert leak["bytes_per_step"] == pytest.approx(2 * MIB, rel=0.02)


@needs_cuda_build
@pytest.mark.parametrize(
    ("variables", "source"),
    [
        ({"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}, "counters"),
        ({"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}, "censuses"),
    ],
)
@pytest.mark.versions
def test_the_real_allocators_that_report_nothing(watch, variables, source):
    run = watch(
        "use_real_allocator(total=500 * MB)",
        """
        staging = torch.empty(3 << 20, dtype=torch.uint8, pin_memory=True)
        kept = []
        for step in range(60):
            train()
            kept.append(torch.empty(1 << 20, dtype=torch.uint8, device="cuda"))  # keeps
        print(hasattr(torch.cuda, "host_memory_stats"))
        """,
        **variables,
    )
    [leak] = run.faults
    assert (leak["device"], kept_at(leak)) == ("cuda:0", run.line("keeps"))
    device = the_device(run)
    counts_pinned_memory = run.stdout == "True\n"  # from PyTorch 2.7
    assert (device["source"], device["pinned_host"]) == (source, 4 * MIB if counts_pinned_memory else None)
    assert 40 * MIB <= device["allocated"] <= 60 * MIB
    assert notes(run, "reports nothing")
