"""--fail-on, --max-peak, accepted findings and annotations. test_gate.c has the finer points of the readers."""

import json
import pickle
import re
import shutil
from urllib.parse import unquote

import pytest

from harness import Workspace, names_in
from made_up_snapshots import leaking

pytestmark = pytest.mark.xdist_group("recordings")

PASSED, TROUBLE, FAILED, UNDECIDED = 0, 2, 3, 4
MB = 10**6


@pytest.mark.parametrize(
    ("name", "status", "last_words"),
    [
        ("steady", PASSED, "gate passed: no leak"),
        ("wasteful", PASSED, "gate passed: no leak"),
        ("before", FAILED, "gate failed: leak[tensors-stored] at src/train.py:"),
        ("short", UNDECIDED, "gate undecided: a leak cannot be ruled out: "),
        ("out-of-memory", 1, "gate undecided: a leak cannot be ruled out: the program ran out of memory"),
    ],
)
def test_run_exits_as_the_gate_says_unless_the_program_failed(recordings, name, status, last_words):
    run = recordings.recorded(name)
    assert run.status == status
    assert run.stderr.splitlines()[-1].startswith(last_words)
    assert run.report["gate"]["outcome"] == last_words.split()[1].rstrip(":")


@pytest.mark.parametrize(
    ("name", "options", "status"),
    [
        ("before", "", PASSED),
        ("before", "--format github", PASSED),
        ("before", "--fail-on waste", FAILED),
        ("before", "--fail-on leak --allow-inconclusive", FAILED),
        ("before", "--fail-on leak --peak", FAILED),
        ("before", "--max-peak 8G", PASSED),
        ("wasteful", "--fail-on=waste", FAILED),
        ("wasteful", "--fail-on waste --fail-on leak", FAILED),
        ("wasteful", "--fail-on leaks,waste", FAILED),
        ("steady", "--fail-on waste --max-peak 8 GiB", PASSED),
        ("steady", "--max-peak 1mb --max-peak 8G", FAILED),
        ("steady", "--max-peak cuda=8G", UNDECIDED),
        ("steady", "--max-peak cuda=8G --max-peak 1M", FAILED),
        ("short", "--fail-on leak --allow-inconclusive", PASSED),
        ("short", "--max-peak 8G", PASSED),
        ("out-of-memory", "--max-peak 8G", UNDECIDED),
    ],
)
def test_report_exits_as_the_gate_says(recordings, name, options, status):
    run = recordings.caulk("report", *options.split(), recordings.trace(name))
    assert (run.status, run.stderr) == (status, "")
    assert ("gate passed" in run.stdout) <= (status == PASSED)


@pytest.mark.parametrize(("name", "spike"), [("steady", 300 * MB), ("short", 4 * MB)])
def test_a_peak_outside_the_steps_counts_to_the_byte(recordings, name, spike):
    trace, highest = recordings.trace(name), recordings.recorded(name).report["highest"]
    assert spike <= highest["tensor_bytes"] < spike + 2 * MB
    assert highest["in_use_bytes"] > highest["tensor_bytes"] + 20 * MB
    for scope, peak in [("", highest["in_use_bytes"]), ("tensors=", highest["tensor_bytes"])]:
        assert recordings.caulk("report", "--max-peak", f"{scope}{peak}", trace).status == PASSED
        run = recordings.as_json("report", "--max-peak", f"{scope}{peak - 1}", trace)
        [check] = run.report["gate"]["checks"]
        assert (run.status, check["peak_bytes"], check["limit_bytes"]) == (FAILED, peak, peak - 1)
        assert "is 1 B over the limit" in run.stderr


@pytest.mark.parametrize(
    ("command", "status"),
    [(["true"], UNDECIDED), (["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -TERM $$"], -15)],
)
@pytest.mark.parametrize("gate", ["--fail-on=leak", "--max-peak=8G"])
def test_a_run_that_shows_nothing_does_not_pass(workspace, gate, command, status):
    run = workspace.watch(gate, "--", *command)
    assert run.status == status
    assert run.report["gate"]["exit_status"] == UNDECIDED
    assert "no process imported PyTorch" in run.prose.split("gate undecided")[1]


def test_a_report_that_cannot_be_written_fails_only_a_gate(workspace):
    assert workspace.caulk("run", "--json", "/dev/full", "--", "true").status == PASSED
    run = workspace.caulk("run", "--fail-on=leak", "--allow-inconclusive", "--json", "/dev/full", "--", "true")
    assert run.status == TROUBLE
    assert "cannot write /dev/full" in run.stderr


def test_a_snapshot_is_gated_too(recordings, tmp_path):
    path = tmp_path / "snapshot.pickle"
    path.write_bytes(pickle.dumps(leaking().snapshot()))
    run = recordings.as_json("report", "--fail-on", "leak", "--format", "github", path)
    assert run.status == FAILED
    assert "leak[unexplained] at /app/train.py:14" in run.stderr
    peak = run.report["snapshot"]["peak_bytes"]
    assert recordings.caulk("report", f"--max-peak=cuda:0={peak - 1}", path).status == FAILED
    assert recordings.caulk("report", f"--max-peak=cuda={peak}", path).status == PASSED
    path.write_bytes(pickle.dumps(leaking().snapshot(last_events=500)))
    assert recordings.caulk("report", "--max-peak=cuda=8G", path).status == UNDECIDED


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--fail-on growth", "--fail-on takes leak or waste, not 'growth'"),
        ("--fail-on=", "--fail-on takes leak or waste"),
        ("--max-peak 8", "'8' needs a unit, as in 8GB"),
        ("--max-peak 8 gigs", "'8' needs a unit"),
        ("--max-peak lots", "'lots' is not a size"),
        ("--max-peak 1,500MB", "could mean 1.5 or 1500 MB"),
        ("--max-peak gpu=8G", "cuda=SIZE"),
        ("--format json", "use --json FILE"),
        ("--allow-inconclusive", "needs --fail-on, --max-peak or --must-fit"),
        ("--config missing.toml", "cannot open missing.toml"),
    ],
)
def test_a_bad_option_is_refused_before_the_run(workspace, options, complaint):
    for run in (
        workspace.caulk("run", *options.split(), "--", "echo", "started"),
        workspace.caulk("report", *options.split()),
    ):
        assert (run.status, run.stdout) == (TROUBLE, "")
        assert complaint in run.stderr


def accepted_among(report, names):
    faults = [finding for finding in report["findings"] if finding["severity"] == "leak"]
    assert len(faults) == len(names)
    return {name for finding in faults if finding["accepted"] for name in names & names_in(finding)}


def test_comments_accept_findings_and_leave_them_visible(recordings):
    run = recordings.recorded("commented")
    names = {"plain", "named", "spread", "above", "quoted", "misnamed"}
    assert accepted_among(run.report, names) == {"plain", "named", "spread", "above"}
    assert (run.status, run.report["verdict"], run.stderr.count("gate failed")) == (FAILED, "growing", 2)
    assert "leak[tensors-stored] (accepted): " in run.stderr
    assert [finding["accepted"] for finding in run.faults] == [False] * 2 + [True] * 4
    words = " ".join(finding["acceptance"] or "" for finding in run.faults)
    assert re.search(r"by the comment on line \d+: saved at the end", words)
    assert "names [graph-stored], and this is tensors-stored" in words


@pytest.fixture
def with_config(recordings):
    path = recordings.folder / "pyproject.toml"
    yield path.write_text
    path.unlink(missing_ok=True)


ALL = {"outputs", "doubled", "halved", "dropped"}


@pytest.mark.parametrize(
    ("entries", "accepted"),
    [
        ('"tensors-stored"', ALL),
        ('"graph-stored"', set()),
        ('{ file = "src/train.py" }', ALL),
        ('{ file = "./src/" }', ALL),
        ('{ file = "tr*.py" }', ALL),
        ('{ file = "**/train.py" }', ALL),
        (r"{ file = 'src\train.py' }", ALL),
        ('{ file = "rain.py" }, { file = "lib/train.py" }', set()),
        ('{ function = "train" }', ALL),
        ('{ function = "step" }', set()),
        ('{ holder = "outputs" }, { holder = "double" }', {"outputs"}),
        ('{ code = "output * 2" }, { code = "repeat", cause = "graph-stored" }', {"doubled"}),
        ('{ cause = "tensors-stored", max-size = "8 MB" }', ALL - {"halved"}),
    ],
)
def test_pyproject_accepts_what_an_entry_matches(recordings, with_config, entries, accepted):
    trace = recordings.trace("before")
    with_config(f"[tool.caulk]\naccept = [{entries}]\n")
    run = recordings.as_json("report", "--fail-on", "leak", trace)
    assert accepted_among(run.report, ALL) == accepted
    assert run.status == (PASSED if accepted == ALL else FAILED)


def test_the_nearest_table_within_the_repository_counts(recordings, with_config):
    trace = recordings.trace("before")
    with_config('[[tool.caulk.accept]]\nfile = "src/*"\nreason = "kept for a plot"\n')
    below = Workspace(recordings.folder / "src")
    package = below.write("pyproject.toml", '[project]\ndependencies = ["caulk"]\nbroken = [\n')
    try:
        run = below.caulk("report", "--fail-on", "leak", trace)
        assert run.status == PASSED
        assert "by pyproject.toml:1: kept for a plot" in run.stdout
        assert run.stdout.endswith("gate passed: no leak but the 4 accepted\n")
        assert below.caulk("report", "--fail-on", "leak", "--config", "/dev/null", trace).status == FAILED
        below.write(".git", "")
        assert below.caulk("report", "--fail-on", "leak", trace).status == FAILED
    finally:
        package.unlink()
        (below.folder / ".git").unlink(missing_ok=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_bad_config_is_refused_before_the_run(workspace, encoding):
    text = '[tool.caulk]\r\naccept = [\r\n  "tensor-stored",\r\n]\r\n'
    (workspace.folder / "pyproject.toml").write_bytes(text.encode(encoding))
    run = workspace.caulk("run", "--", "echo", "started")
    assert (run.status, run.stdout) == (TROUBLE, "")
    assert ("UTF-16" if encoding == "utf-16" else "toml:3: there is no cause named 'tensor-stored'") in run.stderr


def annotations(text):
    """As the runner of GitHub Actions parses them."""
    found = []
    for level, properties, message in re.findall(r"^::(\w+) (.*?)::(.*)$", text, re.MULTILINE):
        pairs = (item.split("=", 1) for item in properties.split(","))
        found.append({"level": level, "message": unquote(message), **{key: unquote(value) for key, value in pairs}})
    return found


def test_annotations_are_escaped_and_on_the_keeping_lines(recordings, with_config):
    trace = recordings.trace("after")
    with_config('[tool.caulk]\naccept = [{ holder = "extra", reason = "100%0A\\n::error::\\u001b" }]\n')
    run = recordings.caulk("report", "--format", "github", "--fail-on", "leak", "--max-peak", "1M", trace)
    *leaks, peak = annotations(run.stdout)
    assert {(leak["file"], leak["title"]) for leak in leaks} == {("lib/fit, 100%.py", "caulk: leak[tensors-stored]")}
    assert {int(leak["line"]): leak["level"] for leak in leaks} == {
        recordings.line("after", mark): "notice" if mark == "extra" else "error"
        for mark in ["halved", "extra", "outputs", "doubled"]
    }
    assert leaks[-1]["message"].endswith("100%0A\n::error::\ufffd")
    assert (peak["level"], "file" in peak) == ("error", False)
    assert "over the limit of 1.0 MB" in peak["message"]
    ungated = annotations(recordings.caulk("report", "--format=github", trace).stdout)
    assert {leak["level"] for leak in ungated} == {"notice", "warning"}


def test_annotations_name_files_from_the_root_of_the_repository(recordings, tmp_path):
    def files(trace):
        return {found["file"] for found in annotations(workspace.caulk("report", "--format=github", trace).stdout)}

    # The checkout is in a subfolder of the job's, and the program is run from inside a submodule.
    workspace = Workspace(tmp_path / "checkout/vendor/models")
    workspace.write(".git", "")
    (tmp_path / "checkout/.git").mkdir()
    workspace.env["GITHUB_WORKSPACE"] = str(tmp_path)
    recordings.recorded("before")
    shutil.copy(recordings.folder / "src/train.py", workspace.folder)
    run = workspace.caulk("run", "--format", "github", "-o", tmp_path / "run", "train.py")
    assert run.status == PASSED
    assert {found["file"] for found in annotations(run.stderr)} == {"vendor/models/train.py"}
    del workspace.env["GITHUB_WORKSPACE"]
    assert files(tmp_path / "run") == {"train.py"}
    assert files(recordings.trace("before")) == {"src/train.py"}


def test_json_on_stdout_stays_json(recordings):
    run = recordings.caulk("report", "--json", "-", "--format=github", "--fail-on=leak", recordings.trace("short"))
    assert json.loads(run.stdout)["gate"]["exit_status"] == run.status == UNDECIDED
    assert [(found["level"], found["title"]) for found in annotations(run.stderr)] == [
        ("error", "caulk: gate undecided")
    ]


TWO_BUFFERS = """
    import torch

    class Buffer(list):
        def add(self, item):
            self.append(item)

    weight, replay, debug = torch.ones(1, requires_grad=True), Buffer(), Buffer()
    for _ in range(40):
        weight.sum().backward()
        replay.add(torch.ones(100_000))
        debug.add(torch.ones(30_000))
"""


def test_an_accepted_holder_does_not_hide_another_that_its_line_fills(workspace):
    workspace.write("pyproject.toml", '[[tool.caulk.accept]]\nholder = "replay"\n')
    assert workspace.diagnose(TWO_BUFFERS, "--fail-on", "leak").status == FAILED


def test_a_job_that_catches_its_failure_and_ends_does_not_fit(workspace):
    source = "import contextlib, torch\nwith contextlib.suppress(RuntimeError):\n    torch.empty(10**15)\n"
    assert workspace.diagnose(source, "--must-fit").status == FAILED
