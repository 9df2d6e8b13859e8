"""`steady` is a promise: it is never said of a job in which anything rises, and it is said of its healthy twin."""

import re

import pytest

import nursery
from harness import kept_at, marked_line, names_in, thorough
from loops import program, watch

pytestmark = nursery.shares_the_nursery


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


def test_what_native_code_keeps_has_the_rate_of_what_was_added(workspace):
    [fault] = watch(workspace, program("atexit.register(id, torch.ones(25_000))", "import atexit")).faults
    assert fault["bytes_per_step"] == pytest.approx(100_000, rel=0.1)


def test_the_hooks_of_stored_graphs_are_no_second_leak(workspace):
    before = """import torch.utils.checkpoint
layer = torch.nn.Linear(128, 128)
def forward(x):
    hidden = layer(x)
    kept.append(hidden.pow(2).mean())  # keeps
    return hidden.relu()"""
    body = "torch.utils.checkpoint.checkpoint(forward, torch.ones(64, 128), use_reentrant=False).sum().backward()"
    source = program(body, before)
    assert [kept_at(fault) for fault in watch(workspace, source).faults] == [marked_line(source, "keeps")]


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
HEALTHY = {
    "a mapped data set": program("data[step * MB:][:MB].sum()", DATA_SET.format("r"), "os.remove('data')"),
    "a file written through a mapping": program(
        "data[step * MB:][:MB] = 2", DATA_SET.format("r+"), "os.remove('data')"
    ),
    "shards": program("step % 10 or kept.append(numpy.load(f'shard{step // 10}.npy', 'r')); kept[-1].sum()", SHARDS),
    "a buffer being filled": program("buffer[step] = 1", "buffer = numpy.empty((1000, MB), 'u1')"),
    "a window of mappings": program("window.append(region())", "window = collections.deque(maxlen=30)"),
    "a window that is not yet full": program("window.append(region())", "window = collections.deque(maxlen=300)"),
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


@pytest.mark.versions
@pytest.mark.parametrize("body", ["bits <<= 160_000", "kept.append(bits << 160_000)"])
def test_a_large_integer_counts_with_all_its_digits(workspace, body):
    run = watch(workspace, program(body, "bits = 1"))
    (leak,) = run.faults
    assert (leak["cause"], leak["holders"][0][:4]) == ("objects-stored", body[:4])
    assert leak["bytes_per_step"] == pytest.approx(160_000 / 30 * 4, rel=0.1)


def test_a_list_that_was_handed_over_once_and_fills_again_is_not_steady(workspace):
    body = "part.append(numpy.ones(10_000))\n    if len(part) == 250: kept.append(part); part = []"
    run = watch(workspace, program(body, "part = []", steps=400))
    assert (run.report["verdict"], run.faults) == ("inconclusive", [])


def test_what_grows_after_the_last_marked_step_is_in_doubt(workspace):
    source = program("caulk.step()", "import caulk", "kept += [torch.ones(MB) for _ in range(30)]", steps=30)
    assert "after the last caulk.step()" in watch(workspace, source).report["reason"]


def test_pages_that_a_librarys_own_allocator_hands_out_are_in_doubt(workspace):
    source = program("arena.write(bytes(MB // 2))", "arena = mmap.mmap(-1, 1000 * MB, flags=mmap.MAP_PRIVATE)")
    assert "the written part of a mapping rose" in watch(workspace, source).report["reason"]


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


@pytest.mark.parametrize(("other_megabytes", "causes"), [(12, []), thorough(0, ["storage-pinned"])])
def test_rows_that_are_kept_for_a_while_are_a_waste_only_as_a_main_part_of_the_peak(workspace, other_megabytes, causes):
    before = f"other = torch.ones({other_megabytes} * MB // 4)"
    source = program("step % 80 or kept.clear()\n    kept.append(torch.ones(50, 200)[0])", before, steps=400)
    assert [fault["cause"] for fault in watch(workspace, source).faults] == causes


@pytest.mark.parametrize(("megabytes", "is_leak"), [(1, True), (0.1, False)])
def test_what_a_loop_after_the_training_gathers_counts_if_it_is_large(workspace, megabytes, is_leak):
    after = f"""
net = torch.nn.Linear(8, {int(250 * megabytes)})
for turn in range(250):
    with torch.no_grad():
        kept.append(net(net.weight.new_ones(1000, 8).tanh().tanh().tanh()))  # keeps"""
    source = program("time.sleep(0.03)", "import time", after, steps=30)
    run = watch(workspace, source)
    assert [kept_at(fault) for fault in run.faults] == [marked_line(source, "keeps")] * is_leak
    assert run.report["step_unit"] == ("loop turn" if is_leak else "optimizer step")


def test_samples_that_are_thinned_ever_more_seldom_are_no_leak(workspace):
    body = """if step % interval == 0: kept.append({"weight": torch.ones(110_000)})
    if len(kept) == 32: kept, interval = kept[1::2], 2 * interval"""
    run = watch(workspace, program(body, "interval = 2", steps=980))
    assert run.faults == []
