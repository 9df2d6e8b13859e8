"""Timers, blocked signals and crashes: caulk takes SIGSEGV only while it reads the heap."""

import pytest

import nursery
from harm_programs import assert_finds_the_leak, program
from nursery import same_as_plain

pytestmark = nursery.shares_the_nursery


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
