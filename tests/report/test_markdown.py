"""`--markdown`, read back with a CommonMark parser."""

import pickle
import re
import shutil

import pytest
from markdown_it import MarkdownIt

from made_up_snapshots import leaking
from made_up_traces import gpu_trace

pytestmark = pytest.mark.xdist_group("recordings")

TOKEN = "hf_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xYzA"
HOSTILE = [
    "<img src=x onerror=alert(1)> [a](https://example.invalid) ![b](c) <https://example.invalid>",
    "@someone #12 www.example.invalid https://example.invalid :smile: &amp; $x$",
    "` **bold** `` _it_ ``` ~~gone~~ \\",
    "`a``<b>`c` `",
    "first\n# heading\n```\n| a |\n|---|\r\n- item \x1b[2J \u202e",
]


def parse(markdown):
    """The kinds of all elements, the text outside code, and all text."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    tokens = [token for block in blocks for token in block.children or [block]]
    prose = "".join(token.content if token.type == "text" else "\n" for token in tokens)
    return [token.type for token in tokens], prose, "".join(token.content or "\n" for token in tokens)


def bug_report(workspace, *arguments):
    run = workspace.caulk("report", "--markdown", *arguments)
    assert (run.status, run.stderr) == (0, "")
    return run.stdout


def test_it_has_the_versions_the_growth_the_line_and_the_holder(recordings):
    markdown = bug_report(recordings, recordings.trace("before"))
    _, _, text = parse(markdown)
    assert re.search(r"memory is growing by [\d.]+ kB a step", text)
    assert re.search(r"Python 3\.\d+\.\d+, PyTorch 2\.\S+, caulk \d", text)
    assert f"src/train.py:{recordings.line('before', 'halved')}" in text
    assert "```python\nhalved.append(output.repeat(2, 1))\n```" in markdown
    assert "**holder:** `halved[*]" in markdown
    assert "Left out: 1 smaller finding." in text
    assert len(markdown.splitlines()) < 60
    assert str(recordings.folder) not in markdown


def test_a_gate_speaks_beside_it(recordings):
    run = recordings.caulk("report", "--markdown", "--fail-on", "leak", recordings.trace("before"))
    assert (run.status, run.stdout) == (3, bug_report(recordings, recordings.trace("before")))
    assert "gate" in run.stderr


def test_a_run_that_does_not_fit_has_its_peak_and_its_settings(workspace):
    trace = gpu_trace()
    trace.add("setting", reading=1, knob="package", name="peft", value="0.17.1")
    trace.add("setting", reading=1, knob="batch", name="batch_size", value="64")
    trace.add("end", how=3)
    _, _, text = parse(bug_report(workspace, trace.save(workspace)))
    assert "5.1 GB on cuda:0: activations 5 GB" in text.replace(".00", "").replace(".10", ".1")
    assert "train.py:9" in text
    assert "peft 0.17.1" in text
    assert "batch_size=64" in text
    assert "/app" not in text


def test_a_snapshot_has_one_too(workspace):
    (workspace.folder / "s.pickle").write_bytes(pickle.dumps(leaking().snapshot()))
    assert "#### `leak[" in bug_report(workspace, "s.pickle")


def report_with(workspace, text):
    """The text is a command's argument, a blind spot, and each part of a proof."""
    trace = gpu_trace(command=f"train.py {text}", torch="2.13")
    trace.add("blind_spot", text=f"cannot see {text}")
    trace.save(workspace)
    (workspace.folder / "run/fix.proof").write_text(f"+{text}\n\0change\0{text}\0")
    return bug_report(workspace, "run")


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text(workspace, text):
    def structure(kinds):
        return [kind for kind in kinds if kind not in ("text", "code_inline")]

    kinds, prose, shown = parse(report_with(workspace, text))
    assert structure(kinds) == structure(parse(report_with(workspace, "plain"))[0])
    assert not re.search(r"[@#$&<]|www\.|://|:smile:", prose)
    assert not re.search("[\x1b\r\u202e]", shown)
    assert text.splitlines()[0] in shown


def test_no_secret_and_no_home_folder(workspace):
    workspace.env |= {"HOME": "/nfs/u/alice", "DB_PASSWORD": "correct-horse-7"}
    markdown = report_with(workspace, f"'{TOKEN}' '/nfs/u/alice/data' '/home/bob/x' 'correct-horse-7'")
    assert "'***' '~/data' '~/x' '***'" in markdown
    assert not re.search(f"{TOKEN}|alice|bob|horse", markdown)


def test_a_long_diff_is_cut_and_a_torn_proof_is_read(workspace):
    gpu_trace().save(workspace)
    (workspace.folder / "run/fix.proof").write_text("+x\n" * 500 + "\0change\0" + "é" * 5000 + "\0peak\0torn")
    markdown = bug_report(workspace, "run")
    assert len(markdown) < 2000
    assert "torn" not in markdown


LEAK = """
import torch

weight, total = torch.ones(50, requires_grad=True), 0
for _ in range(60):
    loss = (weight * 2).tanh().exp().sin().sum()
    loss.backward()
    weight.grad = None
    total += loss
print(f"{total:.1f}")
"""


@pytest.mark.thorough
def test_the_proof_of_caulk_fix_joins_the_run_that_showed_the_fault(workspace, recordings):
    workspace.diagnose(LEAK)
    [faulty] = (workspace.folder / "cache/caulk/runs").iterdir()
    assert "fix, untried" in bug_report(workspace)
    shutil.copytree(recordings.trace("before"), faulty.with_name("99990101-000000.000-1"))

    fix = workspace.caulk("fix", "--markdown", "train.py")
    assert fix.status == 0
    for markdown in fix.stdout, bug_report(workspace, faulty):
        assert "Kept at `train.py:9`" in markdown
        assert re.search(r"```diff\n--- a/train.py\n(.*\n)+-    total \+= loss\n\+    total \+= loss\.", markdown)
        assert re.search(r"\*\*growth:\*\* .* a step → none", markdown)
        assert "**training:**" in markdown
        assert "untried" not in markdown
    assert "```diff" not in bug_report(workspace)


@pytest.mark.parametrize(
    "arguments", ["report --peak", "report --json -", "report --sarif -", "report --html -", "fix --json - -m x"]
)
def test_one_thing_takes_stdout(workspace, arguments):
    command, *rest = arguments.split()
    run = workspace.caulk(command, "--markdown", *rest)
    assert (run.status, run.stdout) == (2, "")
    assert "--markdown and" in run.stderr
