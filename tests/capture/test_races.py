"""The extension, built with ThreadSanitizer, under native threads that drive its real hooks while a model trains."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nursery
from harness import ROOT

PROGRAM = """
import os, pathlib, threading
import torch, rig

threads, plugin = rig.threads(), rig.plugin("first")
os.environ["CAULK_TRACE_DIR"] = "traces"
import caulk.auto

weight, outputs = torch.ones(10_000, requires_grad=True), []


def train(steps, each_step):
    for _ in range(steps):
        output = weight * 2
        output.sum().backward()
        outputs.append(output.detach())
        each_step()
        threads.allocate(300)


def serve():
    total = 0
    for _ in range(200):
        total = total + (weight * 2).sum()
        threads.allocate(20)


train(20, lambda: threads.threads_run(3, 100))
threads.threads_start(3, 0)
others = [threading.Thread(target=work) for work in (serve, serve, lambda: train(20, list))]
for thread in others:
    thread.start()
for thread in others:
    thread.join()
# Last, because the sanitizer cannot bear a malloc hook in a thread that is starting or ending.
[trace] = pathlib.Path("traces").glob("*.caulk")
while b"libfirst.so" not in trace.read_bytes().replace(pathlib.Path(__file__).read_bytes(), b""):
    pathlib.Path("traces/census.request").write_text(str(len(outputs)))
    train(10, plugin.first_leaks)
    assert len(outputs) < 2000, "malloc is never sampled"
print(weight.grad[0].item() == 2 * len(outputs), caulk.__file__.startswith(os.getcwd()))
"""


def build_extension(folder):
    cmake = shutil.which("cmake", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    options = ["-DCMAKE_C_FLAGS=-g -fsanitize=thread", f"-DPython_EXECUTABLE={sys.executable}", "--log-level=WARNING"]
    subprocess.run([cmake, "-S", ROOT, "-B", folder / "build", *options], check=True)
    subprocess.run([cmake, "--build", folder / "build", "--target", "_capture", "--parallel", "2"], check=True)
    shutil.copytree(nursery.PACKAGE, folder / "caulk")
    shutil.copy(*folder.glob("build/_capture*.so"), folder / "caulk")


@pytest.mark.thorough
def test_the_hooks_and_the_ledger_have_no_races(workspace):
    runtime = subprocess.check_output(["cc", "-print-file-name=libtsan.so"], text=True).strip()
    # The sanitizer cannot run where addresses are randomized widely. PyTorch and Python are not instrumented.
    options = "TSAN_OPTIONS=ignore_noninstrumented_modules=1 report_thread_leaks=0"
    sanitized = ["setarch", platform.machine(), "-R", "env", options]
    works = [*sanitized, f"LD_PRELOAD={runtime}", sys.executable, "-c", ""]
    if not os.path.isabs(runtime) or not shutil.which("setarch") or workspace.run(*works).status:
        pytest.skip("ThreadSanitizer does not run here")
    folder = workspace.folder
    build_extension(folder)
    nursery.compile_threads(folder, "-fsanitize=thread")
    nursery.compile_library("plugin.c", folder / "libfirst.so", "-DNAME=first_leaks", "-DGIVES_TOTALS")
    workspace.write("train.py", PROGRAM)
    workspace.env |= {"PYTHONPATH": str(nursery.SOURCES), "HARM_LIBRARIES": str(folder)}
    run = workspace.run(*sanitized, f"LD_PRELOAD={runtime} {folder}/libfirst.so", sys.executable, "train.py")
    assert "ThreadSanitizer" not in run.stderr
    assert (run.status, run.stdout) == (0, "True True\n")
    assert workspace.report("traces").report["ended"] == "exit"
