"""`caulk completion`: it knows all that --help does, and its scripts work in the real shells."""

import os
import pty
import re
import select
import shutil

import pytest

from harness import CAULK, TIMEOUT


def candidates(workspace, *words):
    run = workspace.caulk("completion", "--words", *words)
    assert (run.status, run.stderr) == (0, "")
    return [line.split("\t")[0] for line in run.stdout.splitlines()]


def test_every_command_and_option_in_the_help_is_completed(workspace):
    commands = re.findall(r"^  (\w+)", workspace.caulk("--help").stdout, re.MULTILINE)
    assert {"run", "report", "diff", "completion"} <= set(commands)
    assert candidates(workspace, "") == commands
    for command in commands:
        run = workspace.caulk(command, "--help")
        assert run.status == 0
        # Other commands' options are named in backquotes, or in the prose.
        listed = "\n".join(line for line in run.stdout.splitlines() if re.match(r"usage:| +(caulk|\[|-)", line))
        names = re.sub(r"(?m)^(  -\S+( \S+)?)  .*", r"\1", listed)
        options = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", names)) - {"-m"}
        assert sorted(candidates(workspace, command, "-")) == sorted({*options, "--help"})


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("re", "report"),
        ("--v", "--version"),
        ("run --ht", "--html"),
        ("run --html ", ":files"),
        ("run -o ", ":folders"),
        ("run --steps ", ""),
        ("run --fail-on ", "leak waste"),
        ("run --fail-on=w", "--fail-on=waste"),
        ("run --fail-on = w", "waste"),
        ("run --fail-on =", "leak waste"),
        ("run --fail-on leak --unt", "--until-verdict"),
        ("run --json=a.json --unt", "--until-verdict"),
        ("run ", ":files"),
        ("run train.py --unt", ":files"),
        ("run -- ", ":commands"),
        ("run -- python ", ":files"),
        ("report --by ", "phase line op module"),
        ("report --format ", "text github"),
        ("report runs/a --pe", "--peak"),
        ("export --format ", "perfetto memory-viz csv"),
        ("explain graph-c", "graph-carried graph-cycle"),
        ("explain graph-cycle ", ""),
        ("schema ", "report diff"),
        ("completion ", "bash zsh fish"),
        ("diff a ", ":files"),
        ("fix --ap", "--apply"),
        ("fix --al", "--allow-network"),
        ("fix --json ", ":files"),
        ("fix --steps 5 ", ":files"),
        ("nonsense -", ""),
    ],
)
def test_what_comes_next(workspace, line, expected):
    assert candidates(workspace, *line.split(" ")) == expected.split()


def test_every_cause_is_completed(workspace):
    causes = re.findall(r"^(\S+)", workspace.caulk("explain").stdout, re.MULTILINE)
    assert candidates(workspace, "explain", "") == causes


def test_an_unknown_shell_is_refused(workspace):
    run = workspace.caulk("completion", "tcsh")
    assert (run.status, run.stdout) == (2, "")
    assert "bash, zsh or fish" in run.stderr


# What is typed, and what Tab makes of it.
TYPED = {
    "rep": "report",
    "run --fail-on wa": "run --fail-on waste",
    "run --fail-on=wa": "run --fail-on=waste",
    "run --until": "run --until-verdict",
    "run my": "run my script.py",
    "run -o tr": "run -o traces",
    "explain hooks": "explain hooks-piled",
}
SHELLS = {
    "bash": (["--norc", "-i"], 'eval "$(caulk completion bash)"'),
    "zsh": (["-f", "-i"], 'autoload -U compinit; compinit -u -D; eval "$(caulk completion zsh)"'),
}


@pytest.fixture
def workspace(workspace):
    workspace.env |= {"PATH": f"{CAULK.parent}:{os.environ['PATH']}", "HOME": str(workspace.folder), "TERM": "dumb"}
    workspace.write("my script.py", "")
    workspace.write("traces/a", "")
    workspace.write("trap", "")
    return workspace


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_real_shell(workspace, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    options, set_up = SHELLS[shell]
    # Ctrl-A and `say` turn the completed line into one that prints itself.
    keys = [set_up, 'say() { shift; echo "<$*>"; }; bindkey -e']
    keys += [f"caulk {typed}\t\x01say " for typed in TYPED]
    ours, theirs = pty.openpty()
    with workspace.start("setsid", "-cw", shell, *options, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        os.write(ours, "".join(f"{line}\n" for line in [*keys, "say caulk end"]).encode())
        seen = b""
        while b"<end>\r" not in seen:
            assert select.select([ours], [], [], TIMEOUT)[0], seen
            seen += os.read(ours, 4096)
        os.close(ours)
    assert [line.rstrip("/") for line in re.findall(r"<([a-z][^<>]*)>\r", seen.decode())] == [*TYPED.values(), "end"]


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
def test_fish(workspace):
    script = "caulk completion fish | source" + "".join(f"; complete -C 'caulk {typed}'" for typed in TYPED)
    run = workspace.run("fish", "-c", script)
    assert run.stderr == ""
    offered = [line.split("\t")[0].rstrip("/") for line in run.stdout.splitlines()]
    assert offered == [done[typed.rfind(" ") + 1 :] for typed, done in TYPED.items()]
