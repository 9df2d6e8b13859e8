"""A job is not steady while one of its children grows, whether or not caulk runs inside that."""

import re

import pytest

import nursery
from harness import kept_at, marked_line
from loops import program, watch

pytestmark = nursery.shares_the_nursery

CHILD = """
SERVES = '''
import sys
kept = []
for line in sys.stdin:
    {work}
    print(flush=True)
'''
def start():
    command = [sys.executable, "-I", "-c", SERVES]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
def ask(child):
    child.stdin.write(b"\\n")
    child.stdout.readline()
children = [start() for _ in range({count})]
"""


def with_children(work, count=1, body="for child in children: ask(child)"):
    return program(body, CHILD.format(work=work, count=count))


@pytest.mark.parametrize(
    ("source", "verdict", "rate"),
    [
        (with_children("kept.append(b'x' * 1_000_000)"), "growing", 1e6),
        (with_children("kept.append(b'x' * 10_000)", 40), "growing", 400_000),
        (with_children("kept.append(b'x' * 50_000)"), "inconclusive", 0),
        (with_children("kept = [*kept[-20:], b'x' * 1_000_000]"), "steady", 0),
        (
            with_children(
                "kept.append(b'x' * 1_000_000)",
                body="ask(children[0]); step % 70 == 69 and (children.pop().communicate(), children.append(start()))",
            ),
            "steady",
            0,
        ),
    ],
    ids=["one", "many small", "too little to be sure", "bounded", "replaced"],
)
def test_a_child_that_cannot_be_watched_is_measured_from_outside(workspace, source, verdict, rate):
    run = watch(workspace, source)
    assert run.report["verdict"] == verdict
    assert [(fault["process"]["role"], fault["bytes_per_step"]) for fault in run.faults] == (
        [("child", pytest.approx(rate, rel=0.2))] if rate else []
    )


@pytest.mark.thorough
def test_one_leak_among_hundreds_of_children_is_found(workspace):
    idle = "idle = [subprocess.Popen(['cat'], stdin=subprocess.PIPE) for _ in range(300)]\n"
    source = program("ask(children[0])", idle + CHILD.format(work="kept.append(b'x' * 200_000)", count=1), steps=1000)
    [fault] = watch(workspace, source).faults
    assert fault["bytes_per_step"] == pytest.approx(200_000, rel=0.2)


@pytest.mark.parametrize(("limit", "status"), [("400M", 4), ("1G", 0)])
def test_a_limit_on_the_peak_covers_a_child_that_cannot_be_watched(workspace, limit, status):
    watch(workspace, with_children("kept = kept or b'x' * 500_000_000"))
    assert workspace.caulk("report", "--max-peak", limit, "traces").status == status


# The child goes by the clock, so that a busy machine changes neither its shape nor its share of the job.
AFTER_THE_STEPS = """
import multiprocessing, os, time
began = time.monotonic()
import torch

def plot():
    frames, start = [], time.monotonic()
    seconds = max(3, (start - began) / 2)
    while len(frames) < 150:
        while len(frames) < 150 * min(1, (time.monotonic() - start) / seconds):
            frames.append(b"x" * 1_000_000)
        time.sleep(0.02)

weight = torch.ones(64, requires_grad=True)
for step in range(50):
    weight.sum().backward()
child = multiprocessing.get_context("fork").Process(target=plot)
child.start()
os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
time.sleep(0.5)  # it is seen as a zombie too
child.join()
"""


def test_the_launcher_sees_a_child_that_grows_while_no_step_is_taken(workspace):
    run = workspace.diagnose(AFTER_THE_STEPS, "--fail-on", "leak")
    assert (run.status, run.report["verdict"]) == (4, "inconclusive")
    assert re.match(r"in process \d+ \(python.*\), memory rose by", run.report["reason"])


SLOW_COPIES = """
import torch
from torch.utils.data import DataLoader, Dataset

class Captions(Dataset):
    def __init__(self):
        self.words = [[f"word {n} {k}" for k in range(10)] for n in range(60_000)]

    def __len__(self):
        return len(self.words)

    def __getitem__(self, index):
        return float(sum(map(len, self.words[index])))  # reads

weight = torch.ones((), requires_grad=True)
for step, x in zip(range(300), DataLoader(Captions(), 32, num_workers=1, multiprocessing_context="fork")):
    (x * weight).mean().backward()
"""


def test_a_worker_whose_pages_are_still_turning_private_grows(workspace):
    run = watch(workspace, SLOW_COPIES)
    [fault] = run.faults
    assert (run.report["verdict"], fault["cause"], fault["severity"]) == ("growing", "worker-copies", "leak")
    assert kept_at(fault) == marked_line(SLOW_COPIES, "reads")


SIMULATOR = """
class Simulator:
    def __init__(self):
        self.frames = []

    def advance(self):
        self.frames.append(numpy.ones(50_000, dtype="uint8"))  # kept
        del self.frames[:-{most}]
        return self.frames[-1]

def answer(pipe):
    simulator = Simulator()
    while pipe.recv():
        pipe.send(simulator.advance())

def produce(queue):
    simulator = Simulator()
    while True:
        queue.put(simulator.advance())

def serve_by_library(pipe):
    # Stands for a library's loop: no line of the user's is running when it writes.
    loop = "while pipe.recv():\\n    pipe.send(simulator.advance())"
    exec(compile(loop, numpy.__file__, "exec"), {{"pipe": pipe, "simulator": globals().setdefault("one", Simulator())}})

class Child:
    def __init__(self, target):
        context = multiprocessing.get_context("fork")
        self.queue, (self.pipe, end) = context.Queue(2), context.Pipe()
        self.process = context.Process(target=target, args=(self.queue if target is produce else end,), daemon=True)
        self.process.start()
        self.ask = self.queue.get if target is produce else lambda: (self.pipe.send(True), self.pipe.recv())

child = Child({target})
"""


@pytest.mark.parametrize("target", ["answer", "produce", "serve_by_library"])
def test_a_leak_in_a_child_that_makes_no_tensors_gets_its_line(workspace, target):
    source = program("child.ask()", SIMULATOR.format(target=target, most=10**6), steps=400)
    run = watch(workspace, source)
    [fault] = run.faults
    assert (run.report["verdict"], fault["cause"], fault["process"]["role"]) == ("growing", "objects-stored", "child")
    assert kept_at(fault) == marked_line(source, "kept")
    assert fault["bytes_per_step"] == pytest.approx(50_000, rel=0.1)


@pytest.mark.parametrize(
    ("most", "body"),
    [
        (150, "child.ask()"),
        (10**6, "step or [child.ask() for _ in range(400)]"),
        (
            10**6,
            "child.ask(); step % 200 == 199 and (child.process.kill(), child.process.join(), child.__init__(answer))",
        ),
        (10**6, "child.ask() if step < 250 else (child.process.kill(), child.process.join())"),
    ],
    ids=["bounded", "idle", "replaced", "ended"],
)
def test_such_a_child_is_no_leak_if_its_memory_does_not_last(workspace, most, body):
    run = watch(workspace, program(body, SIMULATOR.format(target="answer", most=most), steps=590))
    assert (run.report["verdict"], run.faults) == ("steady", [])


def test_a_buffer_that_is_still_filling_in_such_a_child_is_no_leak(workspace):
    bounded = SIMULATOR.replace("frames = []", "frames = collections.deque(maxlen=2000)").replace("del self.", "# ")
    run = watch(workspace, program("child.ask()", bounded.format(target="answer", most=0), steps=1200))
    assert (run.report["verdict"], run.faults) == ("steady", [])


SLOW_IN_WORKERS = """
import torch
from torch.utils.data import DataLoader, Dataset

class Rows(Dataset):
    seen = []

    def __len__(self):
        return 200

    def __getitem__(self, index):
        self.seen.append(torch.ones(1000))
        return torch.ones(8)

weight, loader = torch.ones(8, requires_grad=True), DataLoader(Rows(), num_workers=1, multiprocessing_context="fork")
{before}
for epoch in range({epochs}):
    for x in loader:
        (x @ weight).sum().backward()
"""


def test_a_worker_whose_epoch_happens_to_be_slow_is_still_replaced(workspace):
    source = SLOW_IN_WORKERS.format(before="import time", epochs=4) + "        time.sleep(0.001 if epoch else 0.015)\n"
    assert watch(workspace, source).report["verdict"] == "steady"


@pytest.mark.parametrize(
    ("before", "epochs", "verdict", "traced"), [("", 3, "steady", 1), ("next(iter(loader))", 1, "growing", None)]
)
def test_a_worker_that_repeats_a_known_one_needs_no_trace(workspace, before, epochs, verdict, traced):
    run = watch(workspace, SLOW_IN_WORKERS.format(before=before, epochs=epochs))
    assert run.report["verdict"] == verdict
    assert traced in (None, sum(each["process"]["role"] == "worker" for each in run.report["processes"]))


WITHOUT_PYTORCH = """
import sqlite3, sys
database = sqlite3.connect(":memory:")
database.execute("create table frames (pixels)")
for line in sys.stdin:
    database.execute("insert into frames values (zeroblob(60000))")  # kept
    print("done", flush=True)
"""


def test_a_native_leak_in_a_child_that_never_loads_pytorch(workspace):
    workspace.write("child.py", WITHOUT_PYTORCH)
    start = 'child = subprocess.Popen([sys.executable, "child.py"], stdin=-1, stdout=-1, bufsize=0)'
    workspace.write("train.py", program('child.stdin.write(b"\\n"); assert child.stdout.readline()', start, steps=400))
    run = workspace.watch("train.py")
    [fault] = run.faults
    assert (run.status, fault["cause"]) == (0, "native-growth")
    assert kept_at(fault) == marked_line(WITHOUT_PYTORCH, "kept").replace("train", "child")
    assert "delete the rows" in run.prose
