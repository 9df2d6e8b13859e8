"""Forks, threads and greenlets beside the hooks, up to the interpreter's end."""

import pytest

import nursery
from harm_programs import THREADS, assert_finds_the_leak, program
from nursery import same_as_plain, sizes

pytestmark = nursery.shares_the_nursery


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
        open("entries", "w").write(str(rig.calls()))
        train()
    """)
    assert_finds_the_leak(same_as_plain(workspace, source, prelude=THREADS))
    assert int((workspace.folder / "entries").read_text()) > 0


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
