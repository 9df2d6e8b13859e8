"""`caulk top`, through a pipe and in a real terminal. One program is watched, and its trace serves the other tests."""

import os
import re
import runpy
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness import CAULK, ROOT, TIMEOUT, Workspace, finish, marked_line

pytestmark = pytest.mark.xdist_group("top")
Template = runpy.run_path(ROOT / "bench" / "many_ranks.py")["Template"]

# It is healthy until the file `leak` appears, and ends when `stop` does. The comment would set a terminal's title.
PROGRAM = """
    import os, time, torch

    model = torch.nn.Linear(200, 200)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    kept = []
    while not os.path.exists("stop"):
        output = model(torch.randn(100, 200))
        loss = output.square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if os.path.exists("leak"):
            kept.append(output)  # \x1b]2;owned\x07 # keeps
        time.sleep(0.02)
"""
KEEPING_LINE = marked_line(PROGRAM, "keeps")
PROMPT = "ready>"


def wait_until(look):
    deadline = time.monotonic() + TIMEOUT
    while not (seen := look()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return seen


class Terminal:
    """A shell in a tmux server of its own."""

    def __init__(self, workspace, socket):
        self.env = workspace.env | {"PS1": PROMPT + " ", "HISTFILE": os.devnull}
        self.socket = socket
        self.tmux("new-session", "-d", "-x", 100, "-y", 24, "-c", workspace.folder, "bash", "--norc", "--noediting")
        self.expect(PROMPT)

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self.socket, *map(str, arguments)]
        return subprocess.check_output(command, env=self.env, encoding="utf-8", timeout=TIMEOUT)

    def show(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def ask(self, question):
        return self.tmux("display-message", "-p", question).strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, line):
        self.press("-l", line)
        self.press("Enter")

    def top(self, *arguments, prefix=""):
        self.enter(prefix + shlex.join(map(str, [CAULK, "top", *arguments])))
        return self.expect("q quits")

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def expect(self, pattern):
        match = wait_until(lambda: re.search(pattern, self.show(), re.MULTILINE))
        assert match, f"no {pattern!r} in:\n{self.show()}"
        return match.string

    def job(self):
        shell = self.ask("#{pane_pid}")
        return int(Path(f"/proc/{shell}/stat").read_text().rpartition(")")[2].split()[5])

    def assert_restored(self):
        assert wait_until(lambda: self.ask("#{alternate_on} #{cursor_flag} #{wrap_flag}") == "0 1 1")
        modes = subprocess.check_output(["stty", "-a", "-F", self.ask("#{pane_tty}")], text=True).split()
        assert {"icanon", "echo"} <= set(modes)


@pytest.fixture
def terminal(workspace):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    # A socket's path has to be short.
    with tempfile.TemporaryDirectory() as folder:
        terminal = Terminal(workspace, f"{folder}/tmux")
        yield terminal
        terminal.tmux("kill-server")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The program's folder, with the log of a piped `caulk top`, and its trace as it was at three moments."""
    workspace = Workspace(tmp_path_factory.mktemp("top"))
    folder = workspace.folder
    workspace.write("train.py", PROGRAM)
    log = workspace.write("log", "")

    def keep_trace(name):
        [trace] = [path for path in folder.glob("cache/caulk/runs/*/*.caulk") if path.stem != "launcher"]

        def copy_is_whole():
            """One that is made during a write has a torn end."""
            return not workspace.report(shutil.copy(trace, folder / name)).report["blind_spots"]

        assert wait_until(copy_is_whole)

    with workspace.start(CAULK, "run", "train.py") as program, log.open("w") as stream:
        assert wait_until(lambda: list(folder.glob("cache/caulk/runs/*")))
        with workspace.start(CAULK, "top", stdout=stream) as top:
            assert wait_until(lambda: "memory is steady" in log.read_text()), log.read_text()
            keep_trace("steady")
            workspace.write("leak", "")
            assert wait_until(lambda: KEEPING_LINE in log.read_text()), log.read_text()
            keep_trace("growing")
            workspace.write("stop", "")
            assert finish(program).status == 0
            assert finish(top).status == 0
            keep_trace("ended")
    return folder


def place(run, moment, workspace, rank=0):
    """Puts that moment's trace in the folder `job`. It names another host, so its process is taken to be alive."""
    (workspace.folder / "job").mkdir(exist_ok=True)
    Template((run / moment).read_bytes()).write(workspace.folder / "job", rank)


@pytest.mark.thorough
def test_a_pipe_gets_plain_lines_until_the_run_ends(run):
    log = (run / "log").read_text()
    lines = log.splitlines()
    assert all(re.match(r"\d\d:\d\d:\d\d ", line) for line in lines)
    assert "\x1b" not in log
    assert log.index("memory is steady") < log.index("memory is growing by")
    assert re.search(r"main process \(pid \d+\): growing; [\d,]+ steps, .* in use, .* resident, \+.* a step", log)
    assert log.count(KEEPING_LINE) == 1
    assert lines[-1].endswith("the run has ended")


def test_once_prints_the_latest_run(run):
    shown = Workspace(run).caulk("top", "--once")
    assert shown.status == 0
    assert re.search(r"the run has ended · .*train\.py", shown.stdout)
    assert re.search(r"main process .*[▁-█]{2}.*grew, ended", shown.stdout)
    assert KEEPING_LINE in shown.stdout


def test_a_killed_run_has_ended(run, workspace):
    shown = workspace.caulk("top", run / "steady")
    assert shown.status == 0
    assert "the run has ended (killed)" in shown.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "there is no run"),
        (["missing"], "cannot open missing"),
        (["notes.txt"], "notes.txt"),
        (["train.py"], "caulk run train.py"),
        (["--twice"], "unknown option"),
        (["a", "b"], "one trace or folder"),
    ],
)
def test_mistakes_get_one_line(workspace, arguments, message):
    workspace.write("notes.txt", "no trace at all")
    shown = workspace.caulk("top", *arguments)
    assert (shown.status, shown.stdout, shown.stderr.count("\n")) == (2, "", 1)
    assert message in shown.stderr


def test_the_screen_follows_the_run(run, workspace, terminal):
    workspace.write("job/half-made.caulk", "CAULK")
    assert "waiting for the program to start" in terminal.top("job")
    place(run, "steady", workspace)
    terminal.expect(r"rank 0 .* steady$")
    place(run, "growing", workspace)
    screen = terminal.expect(r"rank 0 .*[▁-█]{2}.*\+.* growing$")
    assert re.search(r"memory is growing by .* is full near step", screen)
    assert re.search(rf"at +{KEEPING_LINE} +kept\.append\(output\)", screen)
    assert re.search(r"fix +\S", screen)
    assert r"\x1b]2;owned\x07" in screen
    assert terminal.ask("#{pane_title}") != "owned"
    place(run, "ended", workspace)
    shutil.copy(next(run.glob("cache/caulk/runs/*/launcher.caulk")), workspace.folder / "job")
    terminal.expect("the run has ended")


def test_resizing(run, workspace, terminal):
    place(run, "growing", workspace)
    terminal.top("job")
    terminal.resize(40, 12)
    assert "resident" not in terminal.expect(r"^rank 0 .* growing\n(.*\n)*q quits")
    terminal.resize(12, 2)
    terminal.expect(r"\Amemory is\nrank 0.*…$")
    terminal.resize(1, 1)
    terminal.expect("…")
    terminal.resize(150, 40)
    assert terminal.expect(r"resident(.*\n)*q quits.*\n\Z").count("caulk top") == 1


def test_many_processes_scroll(run, workspace, terminal):
    for rank in range(64):
        place(run, "growing" if rank == 41 else "steady", workspace, rank)
    assert re.search(r"state\nrank 41 .*growing\nrank 0 ", terminal.top("job"))
    terminal.press("j", "Down", "j")
    terminal.expect(r"state\nrank 2 (.*\n)*.*4-\d+ of 64")
    terminal.press("k", "Up")
    terminal.expect(r"state\nrank 0 ")
    terminal.press("G", "j")
    assert KEEPING_LINE in terminal.expect(r"^rank 63 (.*\n)*.*-64 of 64")
    terminal.press("Home")
    terminal.expect(r"state\nrank 41 ")


def test_finished_workers_become_a_count(run, workspace):
    place(run, "steady", workspace)
    for worker in range(30):
        # Left on this host, where their process is gone.
        template = Template((run / "steady").read_bytes())
        template.write(workspace.folder / "job", 0, worker, host=os.uname().nodename, pid=2**30 + worker)
    shown = workspace.caulk("top", "--once", "job").stdout
    assert re.search(r"state\nrank 0 .*\nand 30 finished workers\n", shown)


@pytest.mark.parametrize(("how", "status"), [("q", 0), ("C-c", 130), (signal.SIGTERM, 143)])
def test_the_terminal_is_restored(run, terminal, how, status):
    terminal.top(run / "ended")
    assert terminal.ask("#{alternate_on} #{cursor_flag}") == "1 0"
    if isinstance(how, str):
        terminal.press(how)
    else:
        os.kill(terminal.job(), how)
    terminal.assert_restored()
    terminal.enter("echo status $?")
    terminal.expect(f"status {status}$")


def test_suspending(run, terminal):
    terminal.top(run / "ended")
    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.assert_restored()
    terminal.resize(70, 15)
    terminal.enter("fg")
    terminal.expect(r"q quits.*\n\Z")
    terminal.press("q")
    terminal.assert_restored()


@pytest.mark.parametrize(("prefix", "has_colour"), [("", True), ("NO_COLOR=1 ", False)])
def test_colour(run, terminal, prefix, has_colour):
    terminal.top(run / "ended", prefix=prefix)
    assert ("\x1b[" in terminal.show("-e")) == has_colour
