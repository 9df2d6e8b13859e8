"""A trial of `caulk fix` sees its own writes, and the user's files see none. No PyTorch is needed for that."""

import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness import CAULK, finish, thorough
from isolated import CALLS, contents, old_kernel, python_trial, trial

# Prints the outcome of each of many random operations, and then all that it can see.
CHURN = """
    import os, random, shutil, sys
    from pathlib import Path

    rng = random.Random(int(sys.argv[1]))
    FOLDERS, FILES = ["", "logs/", "logs/new/", "new/", "runs/", "linked/", "logs/../"], ["a", "b", "c", "alias"]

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

    def by_descriptor(folder):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.rename("a", "b", src_dir_fd=handle, dst_dir_fd=handle)
            append(f"/proc/self/fd/{handle}/c")
        finally:
            os.close(handle)

    def change_open_file(path):
        with open(path) as file:
            os.fchmod(file.fileno(), 0o600)
            os.utime(file.fileno(), (1, 1))
        return os.stat(path).st_mtime

    def kinds(folder):
        return sorted((entry.name, entry.is_symlink(), entry.is_file()) for entry in os.scandir(folder))

    OPERATIONS = [
        lambda a, b, d: by_descriptor(d), lambda a, b, d: change_open_file(a), lambda a, b, d: kinds(d),
        lambda a, b, d: os.rename(d[:-1], rng.choice(["logs", "new", "runs", "logs/new"])),
        lambda a, b, d: os.link(a, b), lambda a, b, d: append("/proc/self/cwd/" + a),
        lambda a, b, d: os.path.relpath(os.path.realpath(a)),
        lambda a, b, d: Path(a).write_text(b), lambda a, b, d: Path(a).read_text(), lambda a, b, d: append(a),
        lambda a, b, d: overwrite_start(a), lambda a, b, d: open(a, "x").close(), lambda a, b, d: os.remove(a),
        lambda a, b, d: os.replace(a, b), lambda a, b, d: shutil.copy2(a, b), lambda a, b, d: os.truncate(a, 1),
        lambda a, b, d: os.chmod(a, 0o640), lambda a, b, d: os.path.getsize(a), lambda a, b, d: link(a, b),
        lambda a, b, d: os.makedirs(d), lambda a, b, d: os.mkdir(d[:-1]), lambda a, b, d: os.rmdir(d[:-1]),
        lambda a, b, d: rng.random() < 0.2 and shutil.rmtree(d[:-1]), lambda a, b, d: sorted(os.listdir(d)),
        lambda a, b, d: inside(d), lambda a, b, d: os.access(a, os.W_OK),
    ]
    for _ in range(400):
        a, b = (rng.choice(FOLDERS) + rng.choice(FILES) for _ in range(2))
        number, folder = rng.randrange(len(OPERATIONS)), rng.choice(FOLDERS[1:-1])
        try:
            print(number, a, b, folder, a != b and OPERATIONS[number](a, b, folder))
        except OSError as error:
            print(number, a, b, folder, type(error).__name__)
    for path in sorted(path for path in Path().rglob("*") if "cache" not in path.parts):
        print(path, path.is_file() and (path.read_text(), oct(path.stat().st_mode)))
"""


def make_project(folder):
    for name in ["a", "b", "logs/a", "logs/c", "runs/b"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"the user's {name}")
    (folder / "linked").symlink_to("runs")
    (folder / "alias").symlink_to("logs/c")
    return folder


@pytest.mark.parametrize("seed", [*range(6), *map(thorough, range(6, 60))])
def test_the_overlay_behaves_as_the_file_system_does(workspace, seed):
    script, base = workspace.write("churn.py", CHURN), workspace.folder
    workspace.folder = make_project(base / "real")
    expected = workspace.python(script, str(seed))

    workspace.folder = make_project(base / "protected")
    before = contents(workspace.folder)
    overlaid = trial(workspace, sys.executable, script, str(seed))
    assert overlaid.status == 0
    assert overlaid.output.splitlines() == expected.stdout.splitlines()
    assert contents(workspace.folder) == before


def test_other_programs_write_through_it_too(workspace):
    make_project(workspace.folder)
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
    assert "a alias b linked logs moved old train.sh logs: x logs/x: c moved: b the trials a" in run.stderr
    assert "the program fails as it is" in run.prose
    assert contents(workspace.folder) == before


def test_every_way_to_a_file_leads_to_the_trial_s_copy(workspace):
    make_project(workspace.folder)
    workspace.env |= {"HOME": str(workspace.folder), "HF_HOME": str(workspace.folder / "runs")}
    workspace.write(".cache/torch/best.pt", "trained")
    workspace.write("log", "")
    with closing(sqlite3.connect(workspace.folder / "study.db")) as database, database:
        database.execute("create table runs (loss)")
    before = contents(workspace.folder)
    with (workspace.folder / "log").open("a") as log:
        run = python_trial(
            workspace,
            """
            import ctypes, mmap, os, sqlite3, subprocess, sys, tempfile
            from pathlib import Path
            libc, temporary = ctypes.CDLL(None), tempfile.gettempdir()

            def check(name, write):
                write(name)
                assert Path(name).read_text().startswith("new"), name
                Path(name).write_text("old, but the trial's")

            def through_link(name):
                os.symlink(os.path.abspath(name), f"{temporary}/link")
                Path(temporary, "link").write_text("new")

            def through_hard_link(name):
                os.link(name, f"{temporary}/hard")
                Path(temporary, "hard").write_text("new")

            def through_descriptor(name):
                Path(f"/dev/fd/{os.open(name, os.O_RDONLY)}").write_text("new")

            def through_mapping(name):
                mmap.mmap(os.open(name, os.O_RDWR), 0)[:3] = b"new"

            def past_libc(name):
                os.write(libc.syscall(int(sys.argv[1]), -100, name.encode(), os.O_WRONLY), b"new")

            def spawned(name):
                output = (os.POSIX_SPAWN_OPEN, 1, name, os.O_WRONLY, 0)
                os.waitpid(os.posix_spawnp("echo", ["echo", "new"], {}, file_actions=[output]), 0)

            for name, write in {
                "a": through_link, "b": through_hard_link, "logs/a": through_descriptor, "logs/c": through_mapping,
                os.environ["HF_HOME"] + "/b": past_libc, os.path.expanduser("~/.cache/torch/best.pt"): spawned,
            }.items():
                check(name, write)
            check("a", lambda name: subprocess.run(["env", "-i", "sh", "-c", f"echo new >{name}"], env={}))

            database = sqlite3.connect("study.db")
            database.execute("pragma journal_mode=wal")
            database.execute("insert into runs values (1)")
            database.commit()
            assert sqlite3.connect("study.db").execute("select * from runs").fetchall() == [(1,)]
            os.write(int(sys.argv[2]), b"inherited")
            libc.setxattr(b"log", b"user.note", b"x", 1, 0)
            assert libc.syscall(425, 1, ctypes.create_string_buffer(120)) == -1  # io_uring_setup
            """,
            str(CALLS["openat"]),
            str(log.fileno()),
            pass_fds=[log.fileno()],
        )
    assert run.status == 0
    assert contents(workspace.folder) == before


def test_temporary_files_and_values_in_shared_memory_work_while_other_trials_come_and_go(workspace):
    source = """
        import ctypes, multiprocessing, os, tempfile

        def work(total):
            for _ in range(20):
                multiprocessing.Value("i")
                multiprocessing.heap.Arena(4096)
                os.unlink(tempfile.mkstemp(dir="/dev/shm")[1])
                name = ctypes.create_string_buffer(b"/dev/shm/batch-XXXXXX")
                assert os.fstat(ctypes.CDLL(None).mkstemp(name)).st_ino == os.stat(name.value).st_ino
                os.rmdir(tempfile.mkdtemp(dir="/dev/shm"))
                with total.get_lock():
                    total.value += 1

        if __name__ == "__main__":
            os.environ["TMPDIR"] = "/tmp"
            for context in map(multiprocessing.get_context, ["fork", "spawn", "forkserver"]):
                total = context.Value("i")
                workers = [context.Process(target=work, args=(total,)) for _ in range(2)]
                [worker.start() for worker in workers], [worker.join() for worker in workers]
                print(total.value)
    """
    # Each of the others looks for mirrors that were abandoned.
    others = 'until [ -e over ]; do TMPDIR=/tmp "$0" fix -- true 2>/dev/null; done'
    with workspace.start("sh", "-c", others, CAULK) as process:
        try:
            run = python_trial(workspace, source)
        finally:
            workspace.write("over", "")
        finish(process)
    assert (run.status, run.output.split()) == (0, ["40"] * 3)


def test_a_library_may_write_before_the_trial_s_own_has_started(workspace):
    workspace.write(
        "early.c", '#include <stdio.h>\n__attribute__((constructor)) void log_it(void) { fopen("log", "w"); }'
    )
    workspace.write("main.c", "void log_it(void); int main(int count, char **words) { if (count > 1) log_it(); }")
    build = "cc -shared -fPIC early.c -o early.so && cc -w main.c ./early.so -o main"
    subprocess.run(build, shell=True, cwd=workspace.folder, check=True)
    run = trial(workspace, "sh", "-c", "./main && ls log")
    assert (run.status, run.output.split()[-1], (workspace.folder / "log").exists()) == (0, "log", False)


def test_shared_memory_is_shared_and_is_gone_afterwards(workspace):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as checkpoint:
        Path(checkpoint.name).write_text("trained")
        run = python_trial(
            workspace,
            """
            import ctypes, mmap, multiprocessing, os, sys, _posixshmem

            def work(name, lock):
                with lock:
                    mmap.mmap(_posixshmem.shm_open(name, os.O_RDWR), 2)[:] = b"hi"

            if __name__ == "__main__":
                os.environ["TMPDIR"] = "/tmp"  # short enough for the fork server's socket
                name = f"/{os.path.basename(sys.argv[1])}-batch"
                batch = _posixshmem.shm_open(name, os.O_RDWR | os.O_CREAT, 0o600)
                os.ftruncate(batch, 2)
                memory = mmap.mmap(batch, 2)
                for method in ["fork", "spawn", "forkserver"]:
                    memory[:] = b"no"
                    context = multiprocessing.get_context(method)
                    lock = context.Lock()
                    worker = context.Process(target=work, args=(name, lock))
                    worker.start()
                    worker.join()
                    assert memory[:] == b"hi"
                assert os.fstat(batch).st_dev == os.stat("/dev/shm").st_dev
                open(sys.argv[1], "w").close()
                print(open("/proc/self/maps").read().split(name)[0].split()[-1], ctypes.CDLL(None).shmget(0, 99, 0o600))
            """,
            checkpoint.name,
        )
        assert (run.status, Path(checkpoint.name).read_text()) == (0, "trained")
    folder, segment = run.output.split()
    assert not Path(*Path(folder).parts[:4]).exists()
    assert not Path(f"{checkpoint.name}-batch").exists()
    assert int(segment) >= 0
    assert segment not in [line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]


LARGE = 24_000_000
MAPPED = """
    import mmap, os
    def mapped(name="data"):
        with open(name, "r+b") as file:
            return mmap.mmap(file.fileno(), 0)
"""


def shares_blocks(workspace):
    """A file system that shares blocks between copies counts them for each."""
    return workspace.run("cp", "--reflink", "data", "cache/").status == 0


@pytest.mark.parametrize(
    ("source", "is_copied"),
    [
        ("assert mapped()[-1:] == mapped()[:1] == open('data', 'r+b').read(1) == b'x'", False),
        ("m = mapped(); m[5000:5003] = b'new'; m.flush(); assert m[4999:5003] == b'xnew'; m.close()", False),
        ("os.pwrite(os.open('data', os.O_RDWR), b'xy', 0); assert open('data').read(3) == 'xyx'", True),
        ("os.mkdir('old'); os.rename('data', 'old/data'); assert open('old/data').read(1) == 'x'", False),
        ("m = mapped(); m[-3:] = b'new'; m.close(); assert open('data').read().endswith('xnew')", True),
        ("m = mapped(); m[:1] = b'a'; n = mapped(); n[1:2] = b'b'; assert m[:3] == n[:3] == b'abx'", True),
        ("m = mapped(); f = open('data', 'r+b', 0); f.read(1); f.write(b'a'); assert m[:3] == b'xax'", True),
        ("m = mapped(); m[:1] = b'a'; m.flush(); assert os.popen('head -c2 data').read() == 'ax'", True),
    ],
)
def test_a_large_file_is_copied_only_if_it_is_written_and_read_again(workspace, source, is_copied):
    (workspace.folder / "data").write_bytes(b"x" * LARGE)
    before = contents(workspace.folder)
    run = python_trial(workspace, f"{MAPPED}    {source}")
    assert run.status == 0
    assert shares_blocks(workspace) or (run.scratch_bytes > LARGE) == is_copied
    assert contents(workspace.folder) == before


@pytest.mark.parametrize(("version", "changed", "is_copied"), [(0, 20, False), (3, 11, False), (0, 40, True)])
def test_the_flag_of_an_open_hdf5_file_is_no_reason_to_copy_it(workspace, version, changed, is_copied):
    (workspace.folder / "data").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes([version]) + b"x" * LARGE)
    run = python_trial(
        workspace,
        f"""
        import os
        file = os.open("data", os.O_RDWR)
        header = bytearray(os.read(file, 48))
        header[{changed}] = 1
        assert os.pwrite(file, header, 0) == 48
        """,
    )
    assert run.status == 0
    assert shares_blocks(workspace) or (run.scratch_bytes > LARGE) == is_copied


def test_a_large_database_can_be_changed_after_it_was_read(workspace):
    with closing(sqlite3.connect(workspace.folder / "data")) as database, database:
        database.execute(f"create table samples as select zeroblob({LARGE})")
    before = contents(workspace.folder)
    run = python_trial(
        workspace,
        """
        import sqlite3
        count = lambda database: database.execute("select count(*) from samples").fetchone()[0]
        first, second = sqlite3.connect("data"), sqlite3.connect("data")
        print(count(first), count(second))
        with first:
            first.execute("insert into samples values (1)")
        print(count(first), count(second), count(sqlite3.connect("data")))
        """,
    )
    assert (run.output, contents(workspace.folder)) == ("1 1\n2 2 2\n", before)


@pytest.mark.thorough
def test_a_copy_keeps_the_holes_of_a_file(workspace):
    with (workspace.folder / "data").open("wb") as file:
        file.seek(50 * LARGE)
        file.write(b"end")
    run = python_trial(workspace, f"{MAPPED}    mapped()[:1] = b'a'; print(mapped()[:2], mapped()[-3:])")
    assert run.output == "b'a\\x00' b'end'\n"
    assert run.scratch_bytes < LARGE


def test_what_the_trial_builds_can_be_run_and_loaded(workspace):
    workspace.write("main.c", "int answer(void) { return 42; } int main(void) { return answer(); }")
    workspace.write("outer.c", '#include <dlfcn.h>\nint load(void) { return !!dlopen("libinner.so", RTLD_NOW); }')
    build = "mkdir lib && cc -shared -o lib/libinner.so main.c && cc -shared -fPIC -o outer.so outer.c -ldl"
    assert workspace.run("sh", "-c", build + " -Wl,-rpath,'$ORIGIN/lib'").status == 0
    run = python_trial(
        workspace,
        """
        import ctypes, os, subprocess
        os.system("mkdir bin && cc -o bin/made main.c && cc -shared -o made.so main.c")
        os.environ["PATH"] += ":bin"
        print(subprocess.call(["env", "made"]), ctypes.CDLL("./made.so").answer(), ctypes.CDLL("./outer.so").load())
        """,
    )
    assert run.output == "42 42 1\n"


@pytest.mark.parametrize(
    "command",
    [
        ["./static", "a"],
        ["sh", "-c", "./static a || true"],
        [sys.executable, "-c", "import os; os.system('./static a')"],
    ],
)
def test_a_static_executable_is_stopped_before_it_writes(workspace, command):
    make_project(workspace.folder)
    workspace.write("static.c", '#include <stdio.h>\nint main(int n, char **v) { return n > 1 && !fopen(v[1], "w"); }')
    if workspace.run("cc", "-static", "-o", "static", "static.c").status:
        pytest.skip("no static C library is installed")
    before = contents(workspace.folder)
    assert trial(workspace, "./static").status == 0
    run = workspace.run(*old_kernel(), CAULK, "fix", "--", *command)
    assert run.status == 2
    assert "stopped, and nothing was changed: `static` was about to change a file" in run.prose
    assert contents(workspace.folder) == before


def test_a_go_program_is_stopped_before_it_writes(workspace):
    note = r'__asm__(".section .note.go.buildid,\"a\",%note; .balign 4; .long 4, 0, 4; .asciz \"Go\\0\"; .text");'
    workspace.write("tool.c", f'#include <stdio.h>\n{note}\nint main(void) {{ return !fopen("mark", "w"); }}')
    assert workspace.run("cc", "-o", "tool", "tool.c").status == 0
    assert "`tool` was about to change a file" in trial(workspace, "./tool").caulk.prose
    assert not (workspace.folder / "mark").exists()


def test_the_next_run_frees_the_shared_memory_of_one_that_was_killed(workspace):
    workspace.env["TMPDIR"] = str(workspace.folder)
    assert workspace.caulk("fix", "--", "sh", "-c", "echo >/dev/shm/batch; kill -9 $PPID").status == -signal.SIGKILL
    [mirror] = [link.readlink() for link in workspace.folder.glob("caulk-*/trial/files/dev/shm")]
    assert trial(workspace, "true").status == 0
    assert not mirror.exists()


def test_nothing_runs_where_the_kernel_has_no_filter(workspace):
    run = workspace.run(*old_kernel("prctl"), CAULK, "fix", "--", "touch", "mark")
    assert (run.status, contents(workspace.folder)) == (2, {})
    assert "this system allows no seccomp filter" in run.prose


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
