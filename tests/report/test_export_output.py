"""Where `caulk export` writes, and what it refuses."""

import os
import pickle
import pty

import pytest

from export_readers import assert_refused, export
from harness import CAULK, finish
from made_up_traces import Trace, gpu_trace

FORMATS = ["perfetto", "memory-viz", "csv"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("output", [[], ["-o", "-"], ["-o", "/dev/stdout"]])
def test_stdout_gets_the_same_bytes(workspace, format, output):
    trace = gpu_trace().save(workspace)
    with workspace.start(CAULK, "export", f"--format={format}", *output, trace) as process:
        assert process.stdout.buffer.read() == export(workspace, format, trace)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("by_name", [False, True])
def test_only_text_goes_to_a_terminal(workspace, format, by_name):
    trace = gpu_trace().save(workspace)
    screen, terminal = pty.openpty()
    output, streams = (["-o", os.ttyname(terminal)], {}) if by_name else ([], {"stdout": terminal})
    with workspace.start(CAULK, "export", "--format", format, *output, trace, **streams) as process:
        run = finish(process)
    os.close(screen)
    os.close(terminal)
    if format == "csv":
        assert run.status == 0
    else:
        assert_refused(run, "not written to a terminal")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run", "needs --format"),
        ("run --format", "needs --format"),
        ("--format xml run", "unknown format 'xml'"),
        ("--format csv --json run", "unknown option"),
        ("--format csv run other", "one trace or folder"),
        ("--format csv run -o", "-o needs a file name"),
        ("--format csv -o old", "no run in"),
        ("--format csv -o old missing", "cannot open missing"),
        ("--format csv -o old notes.txt", "not a caulk trace"),
        ("--format csv -o old empty", "holds no trace"),
        ("--format perfetto -o old mixed", "not a caulk trace"),
        ("--format memory-viz -o old mixed", "not a caulk trace"),
        ("--format memory-viz -o old idle.caulk", "no live tensors"),
        ("--format perfetto -o old code.pickle", "code.pickle"),
        ("--format perfetto -o old bare.pickle", "no history"),
        ("--format csv -o empty run", "it is a folder"),
        ("--format csv -o missing/out run", "cannot write missing/out"),
        ("--format csv -o /dev/full run", "No space left"),
        ("--format csv -o run/7.caulk run", "is an input"),
        ("--format csv -o hard run", "is an input"),
        ("--format csv -o soft run/7.caulk", "is an input"),
        ("--format csv -o bare.pickle ./bare.pickle", "is an input"),
        ("--format csv -o bare.pickle run", "names a trace"),
        ("--format csv -o run/new.caulk run", "names a trace"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(workspace, arguments, words):
    folder = workspace.folder
    gpu_trace().save(workspace)
    gpu_trace().save(workspace, "mixed/1.caulk")
    Trace().save(workspace, "idle.caulk")
    for name in ["old", "notes.txt", "mixed/2.caulk"]:
        workspace.write(name, "some text")
    (folder / "code.pickle").write_bytes(pickle.dumps(print))
    (folder / "bare.pickle").write_bytes(pickle.dumps({"segments": []}))
    (folder / "empty").mkdir()
    (folder / "hard").hardlink_to(folder / "run/7.caulk")
    (folder / "soft").symlink_to("run/7.caulk")

    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = files()
    assert_refused(workspace.caulk("export", *arguments.split()), words)
    assert files() == before


def test_stdout_may_not_be_an_input(workspace):
    trace = gpu_trace().save(workspace)
    assert_refused(workspace.run("sh", "-c", f'"$0" export --format csv run >> {trace}', CAULK), "is an input")


def test_a_failed_write_leaves_the_old_file(workspace):
    gpu_trace().save(workspace)
    old = workspace.write("old", "some text")
    run = workspace.run("sh", "-c", 'ulimit -f 1; exec "$0" export --format memory-viz -o old run', CAULK)
    assert_refused(run, "cannot write old: File too large")
    assert old.read_text() == "some text"
    assert sorted(os.listdir(workspace.folder)) == ["old", "run"]


def test_replacing_a_file_keeps_its_mode_and_links_to_it(workspace):
    real = workspace.write("real", "some text")
    real.chmod(0o640)
    (workspace.folder / "out.csv").symlink_to(real)
    assert export(workspace, "csv", gpu_trace().save(workspace)) == real.read_bytes()
    assert real.stat().st_mode & 0o777 == 0o640
