"""How tools inside a process have broken it: forks, threads, the loader, signals, exits and neighbours."""

import ctypes.util
import json
import shutil
import stat
import struct
import subprocess
import sys
from textwrap import dedent

import pytest

import nursery
from harness import CAULK, ROOT, kept_at, marked_line
from nursery import same_as_plain, sizes

pytestmark = nursery.shares_the_nursery

THREADS = "rig.threads()"
# It leaks, so that censuses, probes and the line search all run.
TRAINING = """\
import os, sys, time
import rig, torch

model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.Dropout(), torch.nn.Tanh())
optimizer = torch.optim.Adam(model.parameters())
outputs = []


def train(steps=30, each_step=lambda step: None):
    for step in range(steps):
        output = model(torch.randn(128, 64))
        optimizer.zero_grad()
        output.square().mean().backward()
        optimizer.step()
        outputs.append(output.detach())  # keeps
        each_step(step)
    print(outputs[-1].sum().item().hex())

"""
KEEPS = marked_line(TRAINING, "keeps")


def program(rest):
    return TRAINING + dedent(rest)


def assert_finds_the_leak(run):
    assert run.report["verdict"] == "growing"
    assert KEEPS in map(kept_at, run.faults)
    assert run.stderr == getattr(run, "plain_stderr", run.stderr)


def test_results_and_generators_are_the_same_to_the_bit(workspace):
    source = program("""
        import hashlib, random
        import numpy

        random.seed(0), numpy.random.seed(0)
        state, total = hashlib.sha256(), 0

        def digest(step):
            global total
            total = total + model(torch.randn(2, 64)).sum()
            moments = [value for entry in optimizer.state.values() for value in entry.values()]
            for tensor in *model.parameters(), *(p.grad for p in model.parameters()), *moments, torch.get_rng_state():
                state.update(tensor.detach().numpy().tobytes() + bytes([tensor._version % 256]))

        train(each_step=digest)
        print(state.hexdigest(), random.random(), numpy.random.rand(), torch.is_grad_enabled(), torch.get_num_threads())
    """)
    assert_finds_the_leak(same_as_plain(workspace, source))


def test_no_object_lives_longer_and_none_is_collected_early(workspace):
    source = program("""
        import gc, weakref

        gc.disable()
        events, references = [], []

        def follow(name, thing):
            references.append(weakref.ref(thing, lambda _: events.append(name)))
            return thing

        class Saving(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: follow("ctx", ctx).save_for_backward(x) or x * 2)

        class Log:
            def __getattr__(self, name):
                events.append("asked for " + name)

            def __len__(self):
                events.append("asked for its length")

        def make(step):
            global kept, log
            space = {"torch": torch}
            exec(compile("def f(): return torch.ones(9999)", __file__, "exec"), space)
            function = follow("function", space.pop("f"))
            follow("code", function.__code__)
            leaf = follow("leaf", function().requires_grad_())
            follow("storage", leaf.untyped_storage())
            with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: events.append("unpacked") or x):
                kept = follow("module", torch.nn.Linear(2, 2)), follow("output", Saving.apply(leaf.exp()))
            cycle = follow("cycle", Log())
            cycle.me = cycle
            if step % 20 == 0:
                log = follow("log", Log())
                log.rows = []
            log.rows.append(follow("row", torch.ones(9999)))
            events.append(step)

        train(50, make)
        print(events, sys.getrefcount(model), sys.getrefcount(outputs), sys.getrefcount(outputs[0]), gc.isenabled())
    """)
    run = same_as_plain(workspace, source)
    assert all(f"'{name}'" in run.stdout for name in ("function", "code", "leaf", "storage", "module", "ctx", "row"))
    assert_finds_the_leak(run)


@pytest.mark.parametrize("compiled", ["whole_step", pytest.param("optimizer.step", marks=pytest.mark.thorough)])
def test_the_compiler_makes_the_same_graphs_and_breaks(workspace, compiled):
    source = program(f"""
        from torch._dynamo.utils import counters

        def whole_step(x):
            output = model(x)
            optimizer.zero_grad()
            output.square().mean().backward()
            optimizer.step()
            return output

        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        {compiled} = torch.compile({compiled}, backend="eager")
        for step in range(30):
            outputs.append(whole_step(torch.randn(128, 64)).detach())
        print(dict(counters["frames"]), dict(counters["stats"]), sorted(counters["graph_break"].items()), sep="\\n")
    """)
    run = same_as_plain(workspace, source)
    assert run.stderr.count("\n") == run.plain_stderr.count("\n")
    assert (run.report["verdict"], run.report["steps"]) == ("growing", 30)


@sizes(30, 1000)
def test_forks_while_threads_allocate(workspace, size):
    source = program(f"""
        import warnings

        warnings.simplefilter("ignore", DeprecationWarning)
        rig.threads().threads_start(3, 0)

        def fork(step):
            for _ in range({size // 30} + (step < {size % 30})):
                if not (pid := os.fork()):
                    os._exit(int(torch.ones(7).sum()))
                assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7

        train(each_step=fork)
        rig.threads().threads_join()
    """)
    assert_finds_the_leak(same_as_plain(workspace, source, prelude=THREADS))


def test_threads_allocate_and_die_while_their_caller_keeps_the_gil(workspace):
    source = program("train(each_step=lambda step: rig.threads(keep_gil=True).threads_run(3, 100))")
    assert_finds_the_leak(same_as_plain(workspace, source, prelude=THREADS))


def test_an_allocation_inside_a_hook_passes_through(workspace):
    source = program("""
        import ctypes

        rig.faults().inside_mmap = ctypes.cast(rig.threads().allocate_once, ctypes.c_void_p).value
        crowd = [torch.ones(1) for _ in range(10_000)]  # the ledger has to grow
        train()
    """)
    assert_finds_the_leak(same_as_plain(workspace, source, prelude=THREADS))


def test_training_in_a_thread_that_blocks_every_signal(workspace):
    source = program("""
        import signal, threading

        thread = threading.Thread(target=train)
        thread.start()
        thread.join()
        print(len(signal.pthread_sigmask(signal.SIG_BLOCK, [])))
    """)
    prelude = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())"
    assert_finds_the_leak(same_as_plain(workspace, source, prelude=prelude))


@pytest.mark.parametrize("blocked", ["[]", "signal.valid_signals()"])
def test_a_bad_address_on_the_heap_stops_only_caulk(workspace, blocked):
    source = program(f"""
        import ctypes, gc, signal

        signal.pthread_sigmask(signal.SIG_BLOCK, {blocked})
        gc.disable()
        broken = (model, optimizer)
        ctypes.c_size_t.from_address(id(broken) + tuple.__basicsize__).value = 64
        train(100)
    """)
    run = same_as_plain(workspace, source)
    assert run.stderr == "caulk: watching stopped early: the heap could not be read; the program goes on\n"
    assert run.report["verdict"] == "inconclusive"


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_a_native_debugger_meets_no_fault_of_caulks(workspace):
    workspace.write("train.py", "import torch\nfor _ in range(30): torch.ones(3, requires_grad=True).sum().backward()")
    debugger = ["gdb", "-batch", "-iex", "set auto-solib-add off", "-ex", "run", "--args", sys.executable]
    run = workspace.watch("--", *debugger, "train.py")
    assert "exited normally" in run.stdout
    assert run.report["steps"] == 30


def test_a_timer_fires_every_millisecond(workspace):
    source = program("""
        import signal

        ticks = []
        signal.signal(signal.SIGALRM, lambda *_: ticks.append(torch.ones(1).item()))
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        train()
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert ticks
    """)
    run = same_as_plain(workspace, source)
    assert_finds_the_leak(run)
    assert (run.report["steps"], run.report["blind_spots"]) == (30, [])


def test_a_crash_still_meets_the_programs_own_handler(workspace):
    workspace.write(
        "train.py", program("import ctypes, faulthandler\nfaulthandler.enable()\ntrain()\nctypes.string_at(8)")
    )
    run = nursery.run(workspace, prelude="import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))")
    assert (run.status, run.report["ended"]) == (-11, "signal")
    assert "Fatal Python error: Segmentation fault" in run.stderr


def test_greenlets_switch_in_the_middle_of_a_step(workspace):
    pytest.importorskip("greenlet")
    source = program("""
        from greenlet import greenlet

        def load():
            while True:
                main.switch(torch.ones(100))

        main, loader = greenlet.getcurrent(), greenlet(load)
        model[1].register_forward_hook(lambda *_: loader.switch().sum() is None or None)
        train(each_step=lambda step: greenlet(lambda: torch.ones(3)).switch())
    """)
    run = same_as_plain(workspace, source)
    assert_finds_the_leak(run)
    assert run.faults[0]["allocated_at"]["code"] == "output = model(torch.randn(128, 64))"


# Growth in malloc makes caulk patch every library and name addresses, which is where the loader is in play.
NATIVE = """
import ctypes, os, sys
import rig, torch

weight, threads, first = torch.ones(4, requires_grad=True), rig.threads(), rig.plugin("first")
optimizer = torch.optim.SGD([weight], lr=0.0)


def train(steps, each_step):
    for step in range(steps):
        weight.sum().backward()
        optimizer.step()
        each_step()

"""


def leaking_function(run):
    [fault] = run.faults
    assert fault["cause"] == "native-growth"
    return json.dumps(fault)


def test_a_library_is_found_by_origin_while_threads_allocate(workspace):
    source = NATIVE + dedent("""
        threads.threads_start(2, 0)
        train(60, lambda: (first.first_leaks(), print(first.load_neighbour(b"libsecond.so"), end="")))
        threads.threads_join()
    """)
    run = same_as_plain(workspace, source, prelude=THREADS)
    assert run.stdout == "1" * 60
    assert "first_leaks() in libfirst.so" in leaking_function(run)


def test_a_library_takes_the_place_of_one_that_is_unloaded(workspace):
    source = NATIVE + dedent("""
        import _ctypes

        train(60, first.first_leaks)
        _ctypes.dlclose(first._handle)
        second = rig.plugin("second")
        train(int(sys.argv[1]), second.second_leaks if sys.argv[2] == "second" else lambda: None)
        print("libfirst" in open("/proc/self/maps").read())
    """)
    run = same_as_plain(workspace, source, "20", "nothing", prelude=THREADS)
    assert run.stdout == "False\n"
    assert "libsecond" not in json.dumps(run.report), "it leaked nothing"
    run = nursery.run(workspace, "200", "second", prelude=THREADS)
    assert "second_leaks() in libsecond.so" in leaking_function(run)


@pytest.mark.parametrize("library", ["constructing", "relocating"])
def test_training_goes_on_while_another_thread_is_inside_dlopen(workspace, library):
    source = NATIVE + dedent(f"""
        leak, let_go, path = first.first_leaks, threads.let_go, f"{{rig.LIBRARIES}}/lib{library}.so".encode()
        train(1, leak)
        threads.park_in_loader(path)
        train(60, leak)
        let_go()
        print("loaded")
    """)
    assert "first_leaks() in libfirst.so" in leaking_function(same_as_plain(workspace, source, prelude=THREADS))


def test_a_child_is_forked_while_another_thread_lists_the_libraries(workspace):
    source = NATIVE + dedent("""
        train(40, first.first_leaks)
        threads.park_in_loader(None)
        if not (pid := os.fork()):
            train(40, first.first_leaks)
            os._exit(7)
        threads.let_go()
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    """)
    assert same_as_plain(workspace, source, prelude=THREADS).stdout == "7\n"


def test_the_interpreter_shuts_down_under_threads_that_allocate(workspace):
    source = program("""
        import atexit, threading

        class Late:
            def __del__(self, ones=torch.ones, write=os.write):
                write(1, b"%d\\n" % int(ones(5).sum()))

        late = Late()
        atexit.register(train, 3)
        rig.threads().threads_start(2, 0)
        threading.Thread(target=lambda forever=rig.threads().allocate_for_ever: forever(), daemon=True).start()
        train()
    """)
    run = same_as_plain(workspace, source, prelude=THREADS, shuts_down=True)
    assert_finds_the_leak(run)
    assert (run.report["ended"], run.report["steps"]) == ("exit", 33)


def test_os_exit_ends_the_trace_and_exec_does_not_pass_for_an_ending(workspace):
    healthy = program("train(each_step=lambda step: outputs.pop(0) if step else None)\nsys.stdout.flush()\n")
    run = same_as_plain(workspace, healthy + "os._exit(0)")
    assert (run.report["verdict"], run.report["steps"]) == ("steady", 30)
    (workspace.folder / "traces" / "launcher.caulk").unlink()
    assert workspace.report("traces").report["ended"] == "exit", "its own word is enough"
    run = same_as_plain(workspace, healthy + "os.execvp('echo', ['echo', 'replaced'])")
    assert (run.stdout.split()[1], run.report["verdict"]) == ("replaced", "inconclusive")
    assert "left by exec" in run.report["blind_spots"][0]


def test_a_caulk_that_has_given_up_leaves_no_hook(workspace):
    source = NATIVE + dedent("""
        import shutil

        def slots():
            maps = [line.split() for line in open("/proc/self/maps")]
            spans = [(line[-1], line[1], *(int(end, 16) for end in line[0].split("-"))) for line in maps]
            [(start, end)] = [(a, b) for name, access, a, b in spans if "/_capture." in name and "x" in access]
            patched = "/libc10.so", "/libfirst.so"
            tables = [(a, b) for name, access, a, b in spans if access[0] == "r" and name.endswith(patched)]
            words = (word for a, b in tables for word in memoryview(ctypes.string_at(a, b - a)).cast("Q"))
            return sum(start <= word < end for word in words)

        train(40, first.first_leaks)
        before = slots()
        shutil.rmtree("traces")
        rig.faults().skipped_us = 10**6
        train(3, first.first_leaks)
        print(before > 2, slots())
    """)
    workspace.write("train.py", source)
    assert nursery.run(workspace).stdout == "True 0\n"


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


@sizes(5_000, 100_000)
def test_caulk_itself_does_not_grow(workspace, size):
    """At full size there are also a hundred million allocations and releases."""
    source = NATIVE + dedent(f"""
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

        train({size // 5}, lambda: threads.allocate({size // 200}))
        before = resident()
        train({size - size // 5}, lambda: threads.allocate({size // 200}))
        print(resident() - before)
    """)
    workspace.write("train.py", source)
    run = nursery.run(workspace, prelude=THREADS)
    written = sum(path.stat().st_size for path in workspace.folder.glob("traces/*"))
    print(f"growth: {run.stdout.strip()} B; trace: {written} B")
    assert (run.report["verdict"], run.report["steps"], run.faults) == ("steady", size, [])
    assert int(run.stdout) < 10**6
    assert written < 10**6


def test_traces_are_private_and_hold_no_values_and_no_environment(workspace):
    source = """
        import os, torch

        secret = os.environ["TOKEN"]
        settings = {"environment": dict(os.environ), "header": secret * 999, "raw": secret.encode() * 999}
        weight, kept = torch.full([9999], float(os.environ["VALUE"]), requires_grad=True), []
        for step in range(30):
            weight.sum().backward()
            kept.append((weight.detach().clone(), weight.detach().numpy().copy(), weight[0].item(), secret + str(step)))
    """
    workspace.env |= {"TOKEN": "hunter-2-secret", "VALUE": "1234.5625"}
    workspace.write("train.py", source)
    run = workspace.run("sh", "-c", 'umask 0; exec "$@"', "sh", CAULK, "run", "train.py")
    assert "`kept`" in run.stderr
    made = list((workspace.folder / "cache" / "caulk").rglob("*"))
    assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in made] == [0] * len(made)
    written = b"".join(path.read_bytes() for path in made if path.is_file())
    assert b"kept" in written
    for private in b"hunter-2", b"1234.56", struct.pack("f", 1234.5625), struct.pack("d", 1234.5625)[4:], b"XDG_CACHE":
        assert private not in written


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-gcc is not installed")
def test_musl_is_refused_when_building():
    command = ["musl-gcc", "-fsyntax-only", "-D_GNU_SOURCE", "-Isrc", "src/capture/core/libraries.c"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode
    assert "musl (Alpine) is not supported" in result.stderr
