"""The command line: help, mistakes, colour, and where runs are kept."""

import importlib.metadata
import importlib.util
import os
import pty
import re
import select
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from harness import CAULK, TIMEOUT, finish


def test_version_is_the_packages(workspace):
    assert workspace.caulk("--version").stdout == f"caulk {importlib.metadata.version('caulk')}\n"


def test_installing_caulk_installs_only_its_two_parsers():
    needs = [need for need in importlib.metadata.requires("caulk") if "extra ==" not in need]
    assert [re.match(r"[\w-]+", need)[0] for need in needs] == ["libcst", "tomli"]


@pytest.mark.parametrize("command", ["", "run", "report", "explain"])
def test_help(workspace, command):
    run = workspace.caulk(*command.split(), "--help")
    assert (run.status, run.stderr) == (0, "")
    assert f"usage: caulk {command}" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run missing.py", "cannot open missing.py"),
        ("run torchrun train.py", "caulk run -- torchrun"),
        ("run -- ./missing", "cannot run ./missing"),
        ("run", "nothing to run"),
        ("run -m", "-m needs an argument"),
        ("run --fast train.py", "unknown option '--fast'"),
        ("run --to-end=yes train.py", "unknown option '--to-end=yes'"),
        ("run -mtrain", "unknown option '-mtrain'"),
        ("run --json --steps 5 train.py", "--json needs a file name"),
        ("run -o", "-o needs a folder"),
        ("run --json train.py", "train.py is a script"),
        ("fix --upstream train.py train.py", "train.py is a script"),
        ("report --json train.py", "train.py is a script"),
        ("run --json job.sh -- true", "job.sh is a script"),
        ("run analysis.ipynb", "analysis.ipynb is a notebook"),
        # Permissions do not stop root, but nobody can write inside a file.
        ("run -o train.py/traces train.py", "cannot write to the folder train.py/traces"),
        ("run --json missing/report.json train.py", "cannot write missing/report.json"),
        ("train.py", "caulk run train.py"),
        ("profile", "unknown command 'profile'"),
        ("report", "there is no run"),
        ("report missing", "cannot open missing"),
        ("report train.py", "train.py is not a caulk trace"),
        ("report .", "holds no trace"),
        ("explain gremlins", "no cause named 'gremlins'"),
        ("run \033[2J.py", "\\x1b[2J.py"),
    ],
)
def test_a_mistake_gets_one_clear_line(workspace, arguments, words):
    script = workspace.write("train.py", "print('ran')")
    run = workspace.caulk(*arguments.split())
    assert (run.status, run.stdout) == (2, "")
    [line] = run.stderr.splitlines()
    assert line.startswith("caulk: ")
    assert words in line
    assert script.read_text() == "print('ran')"


@pytest.mark.parametrize("options", [["-o", "traces"], ["-o=traces"], ["-otraces"]])
def test_options_end_where_the_program_begins(workspace, options):
    theirs = ["--help", "-o", "--", "--json=x", "-h"]
    run = workspace.caulk("run", *options, "--", "printf", "%s ", *theirs)
    assert (run.status, run.stdout.split()) == (0, theirs)
    assert (workspace.folder / "traces").is_dir()


def test_a_runs_traces_are_never_overwritten(workspace):
    workspace.diagnose("print('ran')", "-o", "traces")
    again = workspace.caulk("run", "-o", "traces", "train.py")
    assert (again.status, again.stdout) == (2, "")
    assert "already holds the traces of a run" in again.stderr


def python_without_caulk(workspace):
    """One that has caulk installed starts watching by itself, whatever PYTHONPATH says."""
    assert workspace.python("-m", "venv", "--without-pip", "bare").status == 0
    return workspace.folder / "bare/bin/python"


@pytest.mark.versions
def test_another_python_version_runs_unwatched_and_is_told_so(workspace):
    """An installation whose extension has another version's name stands in for another Python."""
    package = shutil.copytree(Path(importlib.util.find_spec("caulk").origin).parent, workspace.folder / "other/caulk")
    [extension] = package.glob("_capture.*.so")
    extension.rename(package / extension.name.replace(sys.implementation.cache_tag, "cpython-39"))
    (workspace.folder / "other/bin").mkdir()
    caulk = shutil.copy(CAULK, workspace.folder / "other/bin")
    run = workspace.run(caulk, "run", "--", python_without_caulk(workspace), "-c", "print('ran'); exit(3)")
    assert (run.status, run.stdout) == (3, "ran\n")
    [line] = [line for line in run.stderr.splitlines() if "cannot watch" in line]
    assert sys.version.split()[0] in line
    assert "installed for another Python" in line
    assert "no verdict" in run.stderr


def test_a_python_that_keeps_caulk_out_is_a_blind_spot(workspace):
    run = workspace.watch("--", python_without_caulk(workspace), "-I", "-c", "pass")
    assert (run.status, run.report["verdict"]) == (0, "inconclusive")
    assert "-I" in run.report["blind_spots"][0]


def test_report_takes_the_latest_run(workspace):
    workspace.diagnose("pass")
    last = workspace.diagnose("raise ValueError")
    assert last.report["ended"] == "exception"
    assert workspace.report().report == last.report


def test_old_runs_leave_the_cache(workspace):
    workspace.diagnose("pass")
    [first] = workspace.folder.glob("cache/caulk/runs/*")
    copy = shutil.copytree(first, first.with_name(f"{first.name}-baseline"))
    for _ in range(25):
        workspace.diagnose("pass")
    assert 21 <= len(list(workspace.folder.glob("cache/caulk/runs/*"))) <= 22
    assert copy.exists() and not first.exists()


def test_no_output_goes_over_a_checkpoint(workspace):
    checkpoint = workspace.write("model.pt", "weights")
    run = workspace.caulk("run", "--json", "model.pt", "--", "true")
    assert (run.status, checkpoint.read_text()) == (2, "weights") and "looks like a checkpoint" in run.prose


def on_a_terminal(workspace, stream, *arguments):
    ours, theirs = pty.openpty()
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, workspace.start(CAULK, *arguments, **{stream: theirs}) as process:
        os.close(theirs)
        with suppress(OSError):  # how a terminal says that its other end is closed
            while select.select([terminal], [], [], TIMEOUT)[0] and (more := terminal.read(4096)):
                shown += more
        assert finish(process).status == 0
    assert shown
    return shown


@pytest.mark.parametrize(
    ("stream", "arguments"),
    [("stderr", ["run", "-c", "pass"]), ("stdout", ["explain", "graph-stored"])],
    ids=["run", "explain"],
)
@pytest.mark.parametrize(
    ("variables", "has_colour"),
    [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_colour_is_for_terminals_that_want_it(workspace, stream, arguments, variables, has_colour):
    workspace.env |= variables
    assert (b"\033[" in on_a_terminal(workspace, stream, *arguments)) == has_colour
    assert "\033" not in getattr(workspace.caulk(*arguments), stream)
