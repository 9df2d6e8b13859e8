"""`steady` is a promise: it is never said of a job in which anything rises, and it is said of its healthy twin."""

import re
import sys

import pytest

import nursery
from harness import kept_at, marked_line, names_in, thorough

pytestmark = nursery.shares_the_nursery

HEAD = """
import collections, ctypes, mmap, multiprocessing, os, subprocess, sys, tempfile, threading
from multiprocessing import shared_memory
import numpy, torch

weight = torch.ones(64, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.0)
kept, MB = [], 1_000_000

def region(size=MB, flags=mmap.MAP_PRIVATE):
    made = mmap.mmap(-1, size, flags=flags)
    made.write(bytes(size))
    return made
"""


def program(body, before="", after="", steps=200):
    lines = [
        f"for step in range({steps}):",
        "weight.sum().backward()",
        "optimizer.step()",
        "optimizer.zero_grad()",
        body,
    ]
    loop = "\n    ".join(lines)
    return "\n".join([HEAD, before, loop, after, ""])


def watch(workspace, source):
    workspace.write("train.py", source)
    run = nursery.run(workspace)
    assert run.status == 0
    run.stderr += workspace.caulk("report", "traces").stdout
    print(run.stderr, file=sys.stderr)
    return run


@pytest.mark.parametrize(
    ("body", "cause", "rate"),
    [
        ("kept.append(region())", "objects-stored", 1e6),
        ("kept.append(region(flags=mmap.MAP_SHARED))", "objects-stored", 1e6),
        ("kept.append(region(20_480))", "objects-stored", 20_480),
        ("kept.append(torch.frombuffer(region(), dtype=torch.uint8))", "tensors-stored", 1e6),
        ("kept.extend(torch.rand(20_000).tolist())", "objects-stored", 800_000),
        ("kept.append(torch.randn(250_000))", "tensors-stored", 1e6),
    ],
)
def test_what_a_list_keeps_is_one_leak_whoever_gave_the_memory(workspace, body, cause, rate):
    source = program(f"{body}  # keeps")
    run = watch(workspace, source)
    [fault] = run.faults
    assert (run.report["verdict"], fault["cause"], kept_at(fault)) == ("growing", cause, marked_line(source, "keeps"))
    assert "kept" in names_in(fault)
    assert fault["bytes_per_step"] == pytest.approx(rate, rel=0.2)
    assert run.report["growth"]["bytes_per_step"] == pytest.approx(rate, rel=0.2)


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("import array; kept = array.array('d')", "kept.extend([1.0] * 25_000)"),
        ("import io; kept = io.StringIO()", "kept.write('x' * 200_000)"),
        thorough("kept = bytearray()", "kept.extend(bytes(200_000))"),
        thorough("import io; kept = io.BytesIO()", "kept.write(bytes(200_000))"),
    ],
)
def test_a_buffer_that_is_written_to_is_a_holder(workspace, before, body):
    source = program(f"{body}  # keeps", before)
    [fault] = watch(workspace, source).faults
    assert (fault["cause"], kept_at(fault)) == ("objects-stored", marked_line(source, "keeps"))
    assert "kept" in names_in(fault) and not fault["kept_at_inferred"]
    assert fault["bytes_per_step"] == pytest.approx(200_000, rel=0.2)


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("line = multiprocessing.Queue(); line.cancel_join_thread()", "line.put(os.urandom(100_000))"),
        ("line = collections.deque(maxlen=10**9)", "line.append(torch.ones(25_000))"),
    ],
)
def test_a_bound_beyond_all_memory_is_none(workspace, before, body):
    run = watch(workspace, program(body, before))
    [fault] = run.faults
    assert (run.report["verdict"], fault["severity"]) == ("growing", "leak")
    assert "line" in names_in(fault)
    assert re.search(r"it stops at [\d,]+ items, but those would take [\d.]+ TB", run.prose)


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("line = collections.deque(maxlen=900)", "line.append(torch.ones(300 * step))"),
        (
            "import functools; line = functools.lru_cache(900)(lambda key: [])",
            "line(step % 150).append(torch.ones(50_000))",
        ),
    ],
)
def test_a_bound_on_the_items_is_none_on_their_size(workspace, before, body):
    run = watch(workspace, program(body, before, steps=400))
    assert run.report["verdict"] == "growing"
    assert "line" in names_in(run.faults[0])


NATIVE_MAP = "libc = ctypes.CDLL(None)\nlibc.mmap.restype = ctypes.c_void_p"
SEGMENT = "made = shared_memory.SharedMemory(create=True, size=200_000); made.buf[:] = bytes(200_000); made.close()"
REMOVE_SEGMENTS = "for name in kept: shared_memory.SharedMemory(name).unlink()"


@pytest.mark.parametrize(
    ("source", "words", "rate"),
    [
        (program("ctypes.memset(libc.mmap(None, MB, 3, 0x22, -1, 0), 1, MB)", NATIVE_MAP), "mmap", 1e6),
        (program("one.resize(len(one) + MB); one[-MB:] = bytes(MB)", "one = region()"), "mmap", 1e6),
        (program(f"{SEGMENT}; kept.append(made.name)", after=REMOVE_SEGMENTS), "/dev/shm", 200_000),
        (program("os.write(file, bytes(200_000))", "file = os.memfd_create('log')"), "memfd", 200_000),
        (program("file.write(bytes(200_000))", "file = tempfile.TemporaryFile(dir='/dev/shm')"), "tmpfs", 200_000),
    ],
    ids=["native", "resized", "closed segments", "memfd", "unnamed file"],
)
def test_memory_without_an_owner_is_unexplained_growth(workspace, source, words, rate):
    run = watch(workspace, source)
    [fault] = run.faults
    assert (run.report["verdict"], fault["cause"]) == ("growing", "unexplained")
    assert words in fault["title"]
    assert fault["bytes_per_step"] == pytest.approx(rate, rel=0.2)


LOADER = """
loader = torch.utils.data.DataLoader(torch.arange(400), 2, num_workers=1, multiprocessing_context="fork")
batches = iter(loader)
"""


@pytest.mark.parametrize(
    ("source", "cause", "headline"),
    [
        (program("kept.append(next(batches).numpy())  # keeps", LOADER), "shared-memory-kept", "open files"),
        (program("kept.append(open(os.devnull, 'rb', 0))  # keeps"), "objects-stored", "open files"),
        (program("os.open(os.devnull, os.O_RDONLY)  # keeps"), "handles-kept", "open files"),
        (program("libc.mmap(None, 4096, 3, 0x21, -1, 0)  # keeps", NATIVE_MAP), "handles-kept", "mappings"),
        (
            program("libc.pthread_create(ctypes.byref(ctypes.c_long()), None, libc.pause, None)  # keeps", NATIVE_MAP),
            "handles-kept",
            "threads",
        ),
        (program("os.posix_spawnp('true', ['true'], {})"), "handles-kept", "child processes"),
    ],
    ids=["batches", "files", "descriptors", "mappings", "threads", "zombies"],
)
def test_handles_that_pile_up_are_a_leak_however_small(workspace, source, cause, headline):
    run = watch(workspace, source)
    [fault] = run.faults
    assert (run.report["verdict"], fault["cause"]) == ("growing", cause)
    assert kept_at(fault) == (marked_line(source, "keeps") if "# keeps" in source else None)
    assert f"{headline} are piling up, 1 a step" in run.prose


DATA_SET = "numpy.ones(200 * MB, 'u1').tofile('data')\ndata = numpy.memmap('data', mode='{}')"
SHARDS = "for n in range(20): numpy.save(f'shard{n}', numpy.ones(100_000))"
TREE = """
import random
random.seed(1)
class Node:
    def __init__(self):
        self.left = self.right = None
        self.value = torch.ones(20_000)
root = Node()
"""
PLANT = """at = root
    while getattr(at, side := random.choice(["left", "right"])): at = getattr(at, side)
    setattr(at, side, Node())"""
TRIE = "import random\nrandom.seed(1)\nroot = {}"
SPELL = """at = root
    for letter in random.choices("abcd", k={letters}): at = at.setdefault(letter, {{}})
    at["state"] = torch.ones(20_000)"""
SAMPLED = """for sample in draw.integers(2000, size=64).tolist():
        own = seen[sample]
        own.append(numpy.ones(100))  # keeps"""

HEALTHY = {
    "a mapped data set": program("data[step * MB:][:MB].sum()", DATA_SET.format("r"), "os.remove('data')"),
    "a file written through a mapping": program(
        "data[step * MB:][:MB] = 2", DATA_SET.format("r+"), "os.remove('data')"
    ),
    "shards": program("step % 10 or kept.append(numpy.load(f'shard{step // 10}.npy', 'r')); kept[-1].sum()", SHARDS),
    "a buffer being filled": program("buffer[step] = 1", "buffer = numpy.empty((1000, MB), 'u1')"),
    "a window of mappings": program("window.append(region())", "window = collections.deque(maxlen=30)"),
    "a window that is not yet full": program("window.append(region())", "window = collections.deque(maxlen=300)"),
    "a window whose length is a flag": program(
        "kept.append(torch.ones(25_000))\n    if len(kept) > args.most_kept: kept.pop(0)",
        "import argparse; parser = argparse.ArgumentParser(); parser.add_argument('--most-kept', default=900)\n"
        "args = parser.parse_args([])",
    ),
    "mappings emptied each epoch": program("kept.append(region()); step % 40 == 39 and kept.clear()"),
    "segments that are removed": program(f"{SEGMENT}; made.unlink()"),
    "copied batches": program("kept.append(next(batches).tolist())", LOADER),
    "some numbers": program("kept.extend(torch.rand(64).tolist())"),
    "a thread for each step": program("thread = threading.Thread(target=int); thread.start(); thread.join()"),
    "one late copy": program("step == 150 and kept.append(torch.ones(5 * MB))"),
    "inputs of random lengths": program(
        "torch.ones(int(MB * random.paretovariate(3)))", "import random; random.seed(1)"
    ),
    "inputs sorted by length in each epoch": program("torch.ones(step % 50 * 100_000)"),
    "inputs that reach their full length": program("torch.ones(min(step, 120) * 50_000)"),
    "arrays of random lengths": program("numpy.ones(draw.integers(8 * MB))", "draw = numpy.random.default_rng(0)"),
    "a tree that is replaced": program(f"root = root if step % 40 else Node()\n    {PLANT}", TREE, steps=400),
    "bounded queues in nested tables": program(
        'tables["ab"[step % 2]]["abcde"[step % 5]]["a"].append(torch.ones(20_000))',
        'tables = {i: {j: {"a": collections.deque(maxlen=90)} for j in "abcde"} for i in "ab"}',
        steps=400,
    ),
    "bounded queues for each sample": program(
        SAMPLED,
        "draw = numpy.random.default_rng(0)\nseen = collections.defaultdict(lambda: collections.deque(maxlen=50))",
        steps=400,
    ),
    "a list for each epoch, emptied after it": program(
        "step % 50 or [old.clear() for old in epochs.values()]\n"
        "    epochs.setdefault(step // 50, []).append(torch.ones(9000))",
        "epochs = {}",
        steps=400,
    ),
    "conversations that end": program(
        "talks.setdefault(who := random.randrange(20), []).append(torch.ones(9000))\n"
        "    if len(talks[who]) == 5: del talks[who]",
        "import random\nrandom.seed(0)\ntalks = {}",
        steps=400,
    ),
    "a trie of few words": program(SPELL.format(letters=3), TRIE, steps=1000),
    "a best copy that is replaced": program("best = torch.ones(5 * MB) if step % 60 == 59 else best", "best = None"),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_what_is_bounded_or_no_memory_of_its_own_is_steady(workspace, name):
    run = watch(workspace, HEALTHY[name])
    assert (run.report["verdict"], run.faults) == ("steady", [])


@pytest.mark.parametrize(
    "body",
    [
        "torch.ones(20_000 * step)",
        "kept.append(torch.ones(80_000))\n    if len(kept) > 10 + step // 6: kept.clear()",
        "numpy.ones(40_000 * step)",
        "kept.append(numpy.ones(300_000))\n    if len(kept) > 10 + step // 6: kept.clear()",
    ],
    ids=["in each step", "in each epoch", "arrays in each step", "arrays in each epoch"],
)
def test_a_peak_that_rises_throughout_is_not_steady(workspace, body):
    run = watch(workspace, program(body, steps=400))
    assert (run.report["verdict"], run.faults) == ("inconclusive", [])
    assert "the peak rose by" in run.report["reason"]


@pytest.mark.parametrize(("body", "before"), [(PLANT, TREE), (SPELL.format(letters=8), TRIE)], ids=["tree", "trie"])
def test_a_tree_is_one_leak_under_the_name_of_its_root(workspace, body, before):
    run = watch(workspace, program(body, before, steps=400))
    (leak,) = run.report["findings"]
    assert (leak["cause"], leak["holders"][0].split("[")[0].split(".")[0]) == ("tensors-stored", "root")
    assert "`root` keeps more and more tensors" in run.prose
    assert leak["bytes_per_step"] == pytest.approx(80_000, rel=0.1)


@pytest.mark.parametrize("table", ["collections.defaultdict(list)", "[[] for _ in range(2000)]"])
def test_lists_for_each_sample_are_one_leak_with_its_line(workspace, table):
    source = program(SAMPLED, f"draw = numpy.random.default_rng(0)\nseen = {table}", steps=400)
    run = watch(workspace, source)
    (leak,) = run.report["findings"]
    assert (leak["cause"], leak["holders"][0]) == ("objects-stored", "seen[*][*]")
    assert kept_at(leak) == marked_line(source, "keeps")
    assert "inferred" not in run.prose
    assert leak["bytes_per_step"] == pytest.approx(64 * 950, rel=0.1)


@pytest.mark.parametrize(
    ("item", "join"), [("torch.ones(20_000)", "torch.cat"), ("numpy.ones(10_000)", "numpy.concatenate")]
)
def test_a_list_that_is_joined_now_and_then_is_a_leak(workspace, item, join):
    source = program(f"kept.append({item})  # keeps\n    if len(kept) == 50: kept = [{join}(kept)]", steps=400)
    (leak,) = watch(workspace, source).faults
    assert (leak["holders"][0], kept_at(leak)) == ("kept[*]", marked_line(source, "keeps"))
    assert leak["bytes_per_step"] == pytest.approx(80_000, rel=0.1)


LAYERS = """
class Layer(torch.nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.seen = []
        self.left, self.right = (Layer(depth - 1), Layer(depth - 1)) if depth else (None, None)
    def forward(self):
        self.seen.append(torch.ones(500))  # keeps
        if self.left: self.left(), self.right()
net = Layer(3)
"""


def test_lists_in_nested_layers_are_not_taken_for_a_tree(workspace):
    source = program("net()", LAYERS, steps=400)
    run = watch(workspace, source)
    (leak,) = run.faults
    assert kept_at(leak) == marked_line(source, "keeps")
    assert ".seen` keeps more and more tensors" in run.prose


@pytest.mark.versions
@pytest.mark.parametrize("body", ["bits <<= 160_000", "kept.append(bits << 160_000)"])
def test_a_large_integer_counts_with_all_its_digits(workspace, body):
    run = watch(workspace, program(body, "bits = 1"))
    (leak,) = run.faults
    assert (leak["cause"], leak["holders"][0][:4]) == ("objects-stored", body[:4])
    assert leak["bytes_per_step"] == pytest.approx(160_000 / 30 * 4, rel=0.1)


BLOCKS = """
class Block:
    def __init__(self, previous):
        self.items, self.previous = [], previous
last = Block(None)
"""


@pytest.mark.parametrize("item", ["torch.ones(20_000)", "numpy.ones(10_000)"])
@pytest.mark.parametrize("steps", [400, thorough(1500)])
def test_linked_blocks_that_fill_in_turn_are_a_leak(workspace, item, steps):
    body = f"last.items.append({item})\n    if len(last.items) == 60: last = Block(last)"
    run = watch(workspace, program(body, BLOCKS, steps=steps))
    (leak,) = run.faults
    assert leak["holders"][0].startswith("last.previous")
    assert leak["bytes_per_step"] == pytest.approx(80_000, rel=0.2)  # the older blocks gain only once in 60 steps


def test_a_list_that_was_handed_over_once_and_fills_again_is_not_steady(workspace):
    body = "part.append(numpy.ones(10_000))\n    if len(part) == 250: kept.append(part); part = []"
    run = watch(workspace, program(body, "part = []", steps=400))
    assert (run.report["verdict"], run.faults) == ("inconclusive", [])


UNSETTLED = {
    "tensors twice": "step % 400 == 399 and kept.append(torch.ones(5 * MB))",
    "arrays twice": "step % 400 == 399 and kept.append(numpy.ones(MB))",
    "mappings twice": "step % 400 == 399 and kept.append(region(10 * MB))",
    "first in the warm-up": "step % 600 == 0 and kept.append(torch.ones(5 * MB))",
    "last after the steps": "step % 500 == 499 and kept.append(torch.ones(5 * MB))",
    # Less later on saves memory. Far less would be a rise that slows.
    "late mappings": "step > 982 and kept.append(region(2 * MB if step < 1000 else 409_600))",
    "late small mappings": "step > 982 and kept.append(region(512_000))",
}


@pytest.mark.parametrize("name", UNSETTLED)
def test_a_rise_too_short_to_judge_says_how_long_to_run_and_that_is_enough(workspace, name):
    run = watch(workspace, program(UNSETTLED[name], steps=1000))
    assert run.report["verdict"] == "inconclusive"
    assert workspace.caulk("report", "--fail-on", "leak", "traces").status == 4
    advised = int(re.search(r"run for ([\d,]+) steps", run.report["reason"])[1].replace(",", ""))
    assert watch(workspace, program(UNSETTLED[name], steps=advised)).report["verdict"] == "growing"


@pytest.mark.parametrize("thing", ["numpy.ones(250_000)", "torch.ones(500_000)", "region(2 * MB)"])
@pytest.mark.parametrize(
    ("steps", "onset"), [(300, 290), thorough(300, 270), thorough(1000, 975), thorough(3000, 2940)]
)
def test_a_leak_that_begins_in_the_last_steps_is_not_steady(workspace, thing, steps, onset):
    run = watch(workspace, program(f"step >= {onset} and kept.append({thing})", steps=steps))
    assert run.report["verdict"] in ("growing", "inconclusive")


def test_a_mapping_that_fills_beyond_all_of_malloc_is_in_doubt(workspace):
    run = watch(
        workspace, program("one.write(bytes(2 * MB))", "one = mmap.mmap(-1, 1000 * MB, flags=mmap.MAP_PRIVATE)")
    )
    assert (run.report["verdict"], "mapping" in run.report["reason"]) == ("inconclusive", True)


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


@pytest.mark.parametrize(("ending", "verdict"), [("pass", "steady"), ("raise KeyboardInterrupt", "inconclusive")])
def test_a_growing_loop_after_the_training_is_bounded_only_if_it_ends(workspace, ending, verdict):
    later = f"for request in range(600):\n    kept.append(torch.ones(20_000))\n{ending}"
    workspace.write("train.py", program("time.sleep(0.005)", "import time", later))
    assert nursery.run(workspace).report["verdict"] == verdict


def test_a_run_that_dies_of_memory_is_not_steady(workspace):
    workspace.write("train.py", program("step == 100 and torch.empty(1 << 60, dtype=torch.uint8)"))
    report = nursery.run(workspace).report
    assert (report["ended"], report["verdict"]) == ("out-of-memory", "inconclusive")


@pytest.mark.parametrize(("limit", "status"), [("600M", 4), ("2G", 0)])
def test_a_spike_inside_a_step_does_not_pass_for_a_low_peak(workspace, limit, status):
    watch(workspace, program("step == 100 and numpy.ones(100 * MB).sum()"))
    assert workspace.caulk("report", "--max-peak", limit, "traces").status == status
