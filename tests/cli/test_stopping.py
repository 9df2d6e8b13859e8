"""`--steps` and `--until-verdict` end a job without running any more of it."""

import gzip
import lzma
import os
import pickle
import shelve
import signal
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from harness import kept_at, marked_line, thorough
from job_programs import ENDLESS, RANKS, TORCHRUN

STUBBORN = """
import atexit, logging, logging.handlers, multiprocessing, os, queue, signal, subprocess, sys, threading
from multiprocessing import shared_memory
import torch

def mark(name):
    open(f"ran-{name}", "w").close()

def helper(ready):
    print("the child printed")
    ready.set()
    try:
        threading.Event().wait()
    finally:
        mark("child")

class Saver:
    def __del__(self):
        mark("destructor")

log = open("log.txt", "w")
log.write("before the fork\\n")
ready = multiprocessing.Event()
child = multiprocessing.get_context("fork").Process(target=helper, args=(ready,))
child.start()
ready.wait()
daemon = subprocess.run("setsid sleep 1000 >/dev/null 2>&1 & echo $!", shell=True, stdout=subprocess.PIPE)
torch.multiprocessing.set_sharing_strategy("file_system")
shared, segment, saver = torch.ones(8).share_memory_(), shared_memory.SharedMemory(create=True, size=4096), Saver()
print(os.getpid(), child.pid, int(daemon.stdout), file=open("processes", "w"), flush=True)
print(segment.name, shared.untyped_storage()._share_filename_cpu_()[1].decode(), file=open("segments", "w"), flush=True)
logging.basicConfig(handlers=[logging.handlers.MemoryHandler(10**6, target=logging.FileHandler("held.log"))], level=0)
threading.Thread(target=queue.Queue().get).start()
atexit.register(mark, "atexit")
signal.signal(signal.SIGTERM, lambda *_: mark("handler"))
weight = torch.ones(64, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
for step in range(1, 1000):
    print(step)
    log.write(f"{step}\\n")
    logging.info("%d", step)
    try:
        weight.sum().backward()
        optimizer.step()
    except BaseException:
        mark("except")
    finally:
        if step == 30:
            mark("finally")
"""


def test_nothing_more_of_the_job_runs_and_nothing_is_lost_or_left(workspace):
    workspace.write("train.py", STUBBORN)
    workspace.env.pop("PYTHONUNBUFFERED", None)
    script = f"trap 'touch ran-trap' EXIT; {sys.executable} train.py | cat && touch ran-and; touch ran-next"
    run = workspace.watch("--steps", "30", "--", "bash", "-c", script)
    steps = [str(step) for step in range(1, 31)]

    def read(name):
        return (workspace.folder / name).read_text()

    assert (run.status, run.report["ended"], run.report["steps"]) == (0, "stopped", 30)
    assert list(workspace.folder.glob("ran-*")) == []
    assert sorted(run.stdout.splitlines()) == sorted([*steps, "the child printed"])
    assert read("log.txt").splitlines() == ["before the fork", *steps]
    assert read("held.log").splitlines()[-30:] == steps
    assert [pid for pid in read("processes").split() if Path("/proc", pid).exists()] == []
    assert [name for name in read("segments").split() if Path(f"/dev/shm/{name}").exists()] == []
    assert "leaked" not in run.stderr


PARENT = """
import subprocess, sys
print("the parent printed")
try:
    subprocess.run([sys.executable, "train.py"])
finally:
    open("published", "w").close()
"""
IN_A_THREAD = """
import threading, torch

def train():
    weight = torch.ones(64, requires_grad=True)
    while True:
        weight.sum().backward()

thread = threading.Thread(target=train)
thread.start()
thread.join()
"""


def test_a_python_parent_neither_goes_on_nor_loses_its_output(workspace):
    workspace.write("parent.py", PARENT)
    workspace.write("train.py", IN_A_THREAD)
    workspace.env.pop("PYTHONUNBUFFERED", None)
    run = workspace.watch("--steps", "25", "parent.py")
    assert (run.status, run.stdout, run.report["ended"], run.report["steps"]) == (
        0,
        "the parent printed\n",
        "stopped",
        25,
    )
    assert not (workspace.folder / "published").exists()


@pytest.mark.thorough
def test_ranks_stop_at_the_same_step_and_their_launcher_reports_no_failure(workspace):
    workspace.write("train.py", RANKS)
    workspace.env["GLOO_SOCKET_IFNAME"] = "lo"
    port = str(20000 + os.getpid() % 10000)
    run = workspace.watch("--steps", "30", "--", *TORCHRUN, "--master-port", port, "train.py", "healthy")
    ranks = [member for member in run.report["processes"] if member["process"]["role"] == "rank"]
    assert [(rank["ended"], rank["steps"]) for rank in ranks] == [("stopped", 30)] * 2
    assert (run.status, run.report["verdict"]) == (0, "steady")
    assert "Traceback" not in run.stderr


@pytest.mark.parametrize("options", [("--steps", "40"), thorough(("--until-verdict",))])
def test_a_stopped_run_has_its_diagnosis(workspace, options):
    run = workspace.diagnose(ENDLESS, *options)
    assert (run.status, run.stdout, run.report["ended"], run.report["verdict"]) == (0, "", "stopped", "growing")
    assert kept_at(run.faults[0]) == marked_line(ENDLESS, "kept")


@pytest.mark.parametrize("steps", ["0", "ten", "-3", ""])
def test_a_bad_number_of_steps_is_refused(workspace, steps):
    run = workspace.caulk("run", f"--steps={steps}", "-c", "print('ran')")
    assert (run.status, run.stdout, run.stderr.count("\n")) == (2, "", 1)


def test_a_program_that_ends_first_ends_as_usual(workspace):
    run = workspace.diagnose("import atexit; atexit.register(print, 'bye'); raise SystemExit(7)", "--steps", "5")
    assert (run.status, run.stdout, run.report["ended"]) == (7, "bye\n", "exit")


SLOW_SAVER = """
import multiprocessing, threading, time, torch

class Slow:
    def __reduce__(self):
        time.sleep(1.5)
        return int, (7,)

weight = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
for step in range(1000):
    weight.sum().backward()
    optimizer.step()
    if step == 28:
        {}(target=torch.save, args=(Slow(), "last.pt")).start()
        time.sleep(0.5)
"""


@pytest.mark.parametrize("saver", ["threading.Thread", thorough("multiprocessing.get_context('fork').Process")])
def test_a_checkpoint_that_is_being_saved_is_finished(workspace, saver):
    workspace.write("train.py", SLOW_SAVER.format(saver))
    assert workspace.watch("--steps", "30", "train.py").report["ended"] == "stopped"
    with zipfile.ZipFile(workspace.folder / "last.pt") as saved:
        assert pickle.loads(saved.read("last/data.pkl")) == 7


ARCHIVES = """
import gzip, io, lzma, multiprocessing, shelve, tarfile, time, zipfile, torch

def write(lines):
    with open("child.log", "w") as file:
        print(*lines, file=file)
        time.sleep(1000)

multiprocessing.get_context("fork").Process(target=write, args=(range(30),)).start()
shelf = shelve.open("shelf")
shelf["steps"] = []

weight = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
log, packed = gzip.open("log.gz", "at"), lzma.open("log.xz", "at")
samples, shards = zipfile.ZipFile("samples.zip", "a"), tarfile.open("shards.tar.gz", "w:gz")
for step in range(1000):
    for stream in (log, packed, None):
        print(step, file=stream)
    samples.writestr(str(step), "")
    shelf["steps"] += [str(step)]
    shards.addfile(tarfile.TarInfo(str(step)), io.BytesIO())
    weight.sum().backward()
    optimizer.step()
"""


def test_archives_are_whole_and_a_filter_writes_what_it_has(workspace):
    workspace.write("train.py", ARCHIVES)
    with zipfile.ZipFile(workspace.folder / "samples.zip", "w") as samples:
        samples.writestr("earlier", "")
    workspace.watch("--steps", "30", "--", "bash", "-c", f"{sys.executable} train.py | sed s/x/y/ > log; touch ran")
    steps, folder = [str(step) for step in range(30)], workspace.folder
    for unpack, name in (
        (gzip.decompress, "log.gz"),
        (lzma.decompress, "log.xz"),
        (bytes, "log"),
        (bytes, "child.log"),
    ):
        assert unpack((folder / name).read_bytes()).decode().split() == steps
    with zipfile.ZipFile(folder / "samples.zip") as samples, tarfile.open(folder / "shards.tar.gz") as shards:
        assert (samples.namelist(), shards.getnames()) == (["earlier", *steps], steps)
    with shelve.open(str(folder / "shelf")) as shelf:
        assert shelf["steps"] == steps
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("number", [signal.SIGXCPU, signal.SIGRTMIN + 1])
def test_a_schedulers_warning_reaches_the_program(workspace, number):
    source = f"""
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [{int(number)}])
        os.kill(os.getppid(), {int(number)})
        print(signal.sigtimedwait([{int(number)}], 20).si_signo)
    """
    run = workspace.diagnose(source)
    assert (run.status, run.stdout) == (0, f"{int(number)}\n")
