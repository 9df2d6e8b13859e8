"""A watched program sees and does what it would unwatched."""

import os
import signal
import sys

import pytest

from harness import CAULK, finish

pytestmark = pytest.mark.versions

INTROSPECTION = """\
    import sys, signal, os
    main = sys.modules["__main__"]
    print(sys.argv, sys.orig_argv[1:], sys.path, sys.flags, sys.prefix, sep="\\n")
    print(__name__, vars(main) is globals(), sorted(vars(main)), globals().get("__file__"), __package__)
    print(sys._getframe().f_back is None, sys.gettrace(), sys.getprofile(), sys.excepthook)
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []), [signal.getsignal(n) for n in range(1, 32)])
    print(os.getcwd(), sorted(os.listdir("/proc/self/fd")), os.listdir("/proc/self/task") == [str(os.getpid())])
"""


def same_as_plain(workspace, *arguments, stdin=""):
    plain, watched = workspace.python(*arguments, stdin=stdin), workspace.watch(*arguments, stdin=stdin)
    assert (watched.status, watched.stdout) == (plain.status, plain.stdout)
    assert watched.stderr.startswith(plain.stderr + "\ncaulk: ")
    return watched


@pytest.mark.parametrize(
    "program",
    [["app/train.py"], ["app"], ["-m", "app.train"], ["-m", "app"], ["-c", "exec(open('app/train.py').read())"]],
    ids=["script", "folder", "module", "package", "string"],
)
def test_program_starts_as_it_would(workspace, program):
    workspace.write("app/train.py", INTROSPECTION)
    workspace.write("app/__main__.py", INTROSPECTION)
    run = same_as_plain(workspace, *program, "--json", "x", "", "a b", "--help", "-o", "--", "é")
    assert run.status == 0


@pytest.mark.skipif(sys.version_info < (3, 11), reason="-P came with Python 3.11")
def test_a_safe_path_stays_safe(workspace):
    workspace.write("app/train.py", INTROSPECTION)
    plain, watched = workspace.python("-P", "app/train.py"), workspace.watch("--", sys.executable, "-P", "app/train.py")
    assert watched.stdout == plain.stdout
    assert "safe_path=True" in plain.stdout
    assert "never imported PyTorch" in watched.prose, "so it was watched"


def test_a_finder_that_asks_all_the_others_still_finds_torch(workspace):
    workspace.write("torch/__init__.py", "__version__ = '9.1'")
    run = workspace.diagnose("""
        import sys

        class Delegating:
            def find_spec(self, *request):
                others = (finder for finder in sys.meta_path if finder is not self)
                return next(filter(None, (finder.find_spec(*request) for finder in others)), None)

        sys.meta_path.insert(1, Delegating())
        import torch
        print(torch.__version__)
    """)
    assert (run.status, run.stdout) == (0, "9.1\n")
    assert "PyTorch 9.1" in run.report["blind_spots"][0], "so caulk saw the import"


def test_pythonpath_keeps_its_order(workspace):
    workspace.env["PYTHONPATH"] = os.pathsep.join(str(workspace.folder / name) for name in ("b", "a"))
    workspace.write("train.py", INTROSPECTION)
    assert str(workspace.folder / "a") in same_as_plain(workspace, "train.py").stdout


@pytest.mark.parametrize("ending", ["", "raise ValueError('broken')"], ids=["sound", "broken"])
def test_the_users_own_sitecustomize_runs(workspace, ending):
    workspace.env["PYTHONPATH"] = str(workspace.folder / "site")
    workspace.write("site/sitecustomize.py", f"print('customized')\nOWNER = 'user'\n{ending}")
    workspace.write("train.py", "" if ending else "import sitecustomize; print(sitecustomize.OWNER)")
    assert same_as_plain(workspace, "train.py").stdout.count("customized") == 1


def test_streams_are_the_programs_own(workspace):
    workspace.write("train.py", "import sys; sys.stdout.write(sys.stdin.read().upper()); sys.stderr.write('log\\n')")
    assert same_as_plain(workspace, "train.py", stdin="line\n" * 50_000).stdout == "LINE\n" * 50_000


@pytest.mark.parametrize(
    ("source", "status", "ended"),
    [
        ("pass", 0, "exit"),
        ("raise SystemExit(3)", 3, "exit"),
        ("raise SystemExit('no data')", 1, "exit"),
        ("import os; os._exit(7)", 7, "exit"),
        ("def load():\n    return {}['key']\n\nload()", 1, "exception"),
        ("def broken(:", 1, "exception"),
        ("raise MemoryError", 1, "out-of-memory"),
        ("raise KeyboardInterrupt", -signal.SIGINT, "signal"),
        ("import signal; signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM, "signal"),
        ("import signal; signal.raise_signal(signal.SIGKILL)", -signal.SIGKILL, "signal"),
        ("import signal; signal.raise_signal(signal.SIGSEGV)", -signal.SIGSEGV, "signal"),
    ],
)
def test_program_ends_as_it_would(workspace, source, status, ended):
    workspace.write("train.py", source)
    run = same_as_plain(workspace, "train.py")
    assert (run.status, run.report["ended"]) == (status, ended)


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to caulk", "to the group"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1"])
def test_a_signal_arrives_once(workspace, name, send):
    # Signals are passed on in order, so a second copy would arrive before the SIGUSR2 that ends the program.
    workspace.write(
        "train.py",
        f"""
        import signal
        awaited = [signal.{name}, signal.SIGUSR2]
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        open("ready", "w").close()
        while signal.sigwait(awaited) != signal.SIGUSR2:
            print("{name}")
            open("received", "w").close()
        print(*signal.sigpending(), end="")
        raise SystemExit(5)
        """,
    )
    with workspace.start(CAULK, "run", "train.py") as process:
        workspace.wait_for("ready", process)
        send(process.pid, signal.Signals[name])
        workspace.wait_for("received", process)
        os.kill(process.pid, signal.SIGUSR2)
        run = finish(process)
    assert (run.status, run.stdout) == (5, f"{name}\n")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_works(workspace, method):
    workspace.write(
        "train.py",
        f"""
        import multiprocessing

        def square(n):
            return n * n

        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                print(sum(pool.map(square, range(10))))
        """,
    )
    assert same_as_plain(workspace, "train.py").stdout == "285\n"


def test_any_command_can_be_watched(workspace):
    workspace.write("train.py", "print('trained')")
    run = workspace.watch("--", "sh", "-c", '"$0" train.py; exit 4', sys.executable)
    assert (run.status, run.stdout) == (4, "trained\n")
    assert "PyTorch" in run.prose, "the reason for having no verdict"


def test_torch_is_not_imported_for_the_program(workspace):
    run = workspace.diagnose("import sys; print({'torch', 'numpy'} & set(sys.modules))")
    assert run.stdout == "set()\n"
    assert run.report["verdict"] == "inconclusive"
    assert "never imported PyTorch" in run.prose


def test_torch_imported_late_is_watched_and_its_errors_read_the_same(workspace):
    workspace.write(
        "train.py",
        """
        import importlib.util, os

        def main():
            assert importlib.util.find_spec("torch")
            os.chdir("/")
            import torch

            torch.manual_seed(0)
            weight, total = torch.randn(64, 64, requires_grad=True), 0
            for _ in range(100):
                total += (weight @ torch.randn(64, 64)).tanh().mean()
            print(total.item(), torch.rand(1).item())
            torch.ones(1).backward()

        main()
        """,
    )
    run = same_as_plain(workspace, "train.py")
    assert "does not require grad" in run.stderr
    assert run.report["verdict"] == "growing"


@pytest.mark.thorough
@pytest.mark.skips_import
def test_compiled_code_is_not_compiled_again(workspace):
    run = workspace.diagnose(
        """
        import torch
        import torch._dynamo.utils

        torch._dynamo.config.error_on_recompile = True
        layers = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.Tanh())
        model = torch.compile(layers, fullgraph=True, backend="aot_eager")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        outputs = []
        for step in range(200):
            output = model(torch.randn(128, 64))
            optimizer.zero_grad()
            output.square().mean().backward()
            optimizer.step()
            outputs.append(output.detach())
        print(torch._dynamo.utils.counters["stats"]["unique_graphs"])
        """
    )
    assert (run.status, run.stdout) == (0, "1\n")
    # So lines were being traced while the compiled code ran.
    assert run.faults[0]["kept_at"]["code"] == "outputs.append(output.detach())"
    assert not run.faults[0]["kept_at_inferred"]
