"""docs/causes.md is true: `caulk explain` prints it, and each example shows its own cause."""

import pytest

from causes_page import EXAMPLES, SECTIONS
from harness import thorough

pytestmark = pytest.mark.skips_import

DEPEND_ON_THE_HEAPS_LAYOUT = {"heap-fragmented", "allocator-reserve"}
# Other tests that always run show these causes.
SHOWN_ELSEWHERE = {
    "cycle-uncollected",
    "gradients-uncleared",
    "graph-accumulated",
    "graph-carried",
    "graph-cycle",
    "graph-retained",
    "graph-stored",
    "graph-unused",
    "hooks-piled",
    "models-kept",
    "native-growth",
    "objects-stored",
    "optimizer-state",
    "second-backward",
    "storage-pinned",
    "tensors-stored",
    "worker-copies",
}


def test_explain_lists_every_cause(workspace):
    run = workspace.caulk("explain")
    assert run.status == 0
    assert len(SECTIONS) > 15
    assert set(SECTIONS) <= set(run.stdout.split())


@pytest.mark.parametrize("cause", SECTIONS)
def test_explain_prints_one_section(workspace, cause):
    run = workspace.caulk("explain", cause)
    assert (run.status, run.stderr) == (0, "")
    printed = " ".join(run.stdout.split())
    for other, text in SECTIONS.items():
        summary = " ".join(text.strip().split("\n\n")[0].split())
        assert (summary in printed) == (other == cause)
    for line in EXAMPLES.get(cause, "").splitlines():
        assert line in run.stdout


@pytest.mark.parametrize(
    "cause",
    [
        thorough(cause) if cause in SHOWN_ELSEWHERE else cause
        for cause in sorted(EXAMPLES.keys() - DEPEND_ON_THE_HEAPS_LAYOUT)
    ],
)
def test_example_shows_its_cause(workspace, cause):
    run = workspace.diagnose(EXAMPLES[cause])
    assert run.status == (1 if cause == "second-backward" else 0)
    if "This is a note, not a fault." in " ".join(SECTIONS[cause].split()):
        assert run.report["verdict"] == "steady"
        assert run.faults == []
        assert cause in run.causes
    else:
        # The error is filed under what led to it, and the report still sends the user to the error's own section.
        assert run.faults[0]["cause"] == {"second-backward": "graph-carried"}.get(cause, cause)
        assert f"`caulk explain {cause}`" in run.prose
