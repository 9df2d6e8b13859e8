"""A trial of `caulk fix` sees its own writes, and the user's files see none. No PyTorch is needed for that."""

import ctypes
import os
import platform
import signal
import time
from pathlib import Path

import pytest

import caulk
from harness import CAULK, finish

LIBRARY = Path(caulk.__file__).with_name("libtrial.so")

# Prints the outcome of each of many random operations, and then all that it can see.
CHURN = """
    import os, random, shutil, sys
    from pathlib import Path

    rng = random.Random(int(sys.argv[1]))
    FOLDERS, FILES = ["", "logs/", "logs/new/", "new/"], ["a", "b", "c"]

    def append(path):
        with open(path, "a") as file:
            file.write("more")

    def overwrite_start(path):
        with open(path, "r+") as file:
            file.write("X")

    def inside(folder):
        start = os.getcwd()
        os.chdir(folder)
        try:
            Path("a").write_text("from inside")
            return os.path.relpath(os.getcwd(), start), sorted(os.listdir())
        finally:
            os.chdir(start)

    def link(a, b):
        os.symlink(os.path.abspath(a), b + ".link")
        append(b + ".link")
        os.remove(b + ".link")

    OPERATIONS = [
        lambda a, b, d: Path(a).write_text(b), lambda a, b, d: Path(a).read_text(), lambda a, b, d: append(a),
        lambda a, b, d: overwrite_start(a), lambda a, b, d: open(a, "x").close(), lambda a, b, d: os.remove(a),
        lambda a, b, d: os.replace(a, b), lambda a, b, d: shutil.copy2(a, b), lambda a, b, d: os.truncate(a, 1),
        lambda a, b, d: os.chmod(a, 0o640), lambda a, b, d: os.path.getsize(a), lambda a, b, d: link(a, b),
        lambda a, b, d: os.makedirs(d), lambda a, b, d: os.mkdir(d), lambda a, b, d: os.rmdir(d),
        lambda a, b, d: rng.random() < 0.2 and shutil.rmtree(d), lambda a, b, d: sorted(os.listdir(d)),
        lambda a, b, d: inside(d), lambda a, b, d: os.access(a, os.W_OK),
    ]
    for _ in range(400):
        a, b = (rng.choice(FOLDERS) + rng.choice(FILES) for _ in range(2))
        number, folder = rng.randrange(len(OPERATIONS)), rng.choice(FOLDERS[1:])
        try:
            print(number, a, b, folder, a != b and OPERATIONS[number](a, b, folder))
        except OSError as error:
            print(number, a, b, folder, type(error).__name__)
    for path in sorted(Path().rglob("*")):
        print(path, path.is_file() and (path.read_text(), oct(path.stat().st_mode)))
"""


def contents(folder):
    paths = (path for path in sorted(folder.rglob("*")) if "cache" not in path.parts)
    return {
        path: (path.is_file() and path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) for path in paths
    }


def make_project(folder):
    for name in ["a", "b", "logs/a", "logs/c", "runs/b"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"the user's {name}")
    return folder


@pytest.mark.parametrize("seed", range(6))
def test_the_overlay_behaves_as_the_file_system_does(workspace, seed):
    script, base = workspace.write("churn.py", CHURN), workspace.folder
    workspace.folder = make_project(base / "real")
    expected = workspace.python(script, str(seed))

    workspace.folder = make_project(base / "protected")
    before = contents(workspace.folder)
    for name in ("files", "gone"):
        (base / "trial" / name).mkdir(parents=True)
    workspace.env |= {"LD_PRELOAD": str(LIBRARY), "CAULK_TRIAL": str(base / "trial"), "CAULK_TRIAL_DIRECT": "/dev"}
    overlaid = workspace.python(script, str(seed))
    assert (overlaid.status, overlaid.stdout) == (0, expected.stdout)
    assert contents(workspace.folder) == before


def test_other_programs_write_through_it_too(workspace):
    make_project(workspace.folder)
    (workspace.folder / "linked").symlink_to("runs")
    workspace.write(
        "train.sh",
        """
        set -e
        echo more >> a; sed -i s/user/trial/ a; cp -a logs old; rm -rf logs; mkdir -p logs/x; mv old/c logs/x
        echo new > linked/b; touch b; mv runs moved; ls . logs logs/x moved; cat a linked/b
        exit 7
        """,
    )
    before = contents(workspace.folder)
    run = workspace.caulk("fix", "--", "sh", "-c", "sh train.sh 2>&1 | tr -d \\' | xargs >&2; exit 7")
    assert run.status == 2
    assert "a b linked logs moved old train.sh logs: x logs/x: c moved: b the trials a" in run.stderr
    assert "the program fails as it is" in run.prose
    assert contents(workspace.folder) == before


@pytest.mark.skipif(ctypes.CDLL(None).syscall(444, None, 0, 1) < 2, reason="this kernel has no Landlock")
def test_a_write_past_libc_is_refused(workspace):
    make_project(workspace.folder)
    openat = {"x86_64": 257, "aarch64": 56}[platform.machine()]
    call = f"ctypes.CDLL(None).syscall({openat}, -100, b'a', os.O_WRONLY | os.O_TRUNC)"
    workspace.write("train.py", f"import ctypes, os\nraise SystemExit('opened as %d' % {call})")
    assert "opened as -1" in workspace.caulk("fix", "train.py").stderr
    assert (workspace.folder / "a").read_text() == "the user's a"


def test_an_interruption_leaves_no_process_and_no_file(workspace):
    scratch = workspace.folder / "scratch"
    scratch.mkdir()
    workspace.env["TMPDIR"] = str(scratch)
    workspace.write(
        "train.py",
        """
        import os, subprocess, time
        child = subprocess.Popen(["sleep", "200"], start_new_session=True)
        os.symlink(str(child.pid), os.environ["TMPDIR"] + "/pid")
        time.sleep(200)
        """,
    )
    with workspace.start(CAULK, "fix", "train.py") as process:
        while not (links := [path for path in scratch.glob("*/trial/tmp/*") if path.is_symlink()]):
            assert process.poll() is None
            time.sleep(0.02)
        pid = os.readlink(links[0])
        process.send_signal(signal.SIGINT)
        run = finish(process)
    assert (run.status, list(scratch.iterdir())) == (-signal.SIGINT, [])
    assert "no file was changed" in run.stderr
    assert not Path("/proc", pid).exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "nothing to run"),
        (["missing.py"], "cannot open missing.py"),
        (["--force", "train.py"], "unknown option '--force'"),
        (["--steps", "5", "train.py"], "at least 20 steps"),
        (["-c", "pass"], "no file to patch"),
        (["--try", "train.py", "train.py"], "FILE=NEW_FILE"),
        (["--try", "train.py=new.py", "train.py"], "cannot read new.py"),
        (["--json", "nowhere/fix.json", "train.py"], "cannot write nowhere/fix.json"),
    ],
)
def test_bad_input_is_refused_before_any_run(workspace, arguments, words):
    workspace.write("train.py", "pass")
    run = workspace.caulk("fix", *arguments)
    assert (run.status, run.stdout) == (2, "")
    assert words in run.stderr
    assert "will run" not in run.stderr
