"""`caulk run --simulate` and `caulk fix --simulate`: their answers, and what they leave behind."""

import json
import re

import jsonschema
import pytest

from harness import ROOT, kept_at, marked_line
from simulated import needs_cuda_build, places, simulate

pytestmark = needs_cuda_build

GIB = 1 << 30
CARD = "cc=8.6,mib=8192,sms=82"

ADAM = """\
    import torch

    weights = torch.zeros(3 << 28, device="cuda", requires_grad=True)
    optimizer = torch.optim.Adam([weights], fused=True)
    for _ in range(3):
        weights.grad = torch.ones_like(weights)
        optimizer.step()
        optimizer.zero_grad()
    print("done")
"""


def test_a_failure_is_reported_with_what_the_job_needs(workspace):
    workspace.write("train.py", ADAM)
    run = simulate(workspace, CARD, "-o", "traces", "train.py")
    assert (run.status, run.stdout, run.report["ended"]) == (1, "", "out-of-memory")
    assert run.stderr.count("CUDA out of memory") == 1
    assert (run.simulated["answer"], run.simulated["bytes"]) == ("does not fit", 8 * GIB)
    assert run.simulated["needed"] == pytest.approx(4 * 3 * GIB, rel=0.001)
    assert "does not fit: it needs 12.9 GB" in run.prose
    assert workspace.report("traces").report["simulated"] == run.simulated
    jsonschema.validate(run.report, json.loads((ROOT / "src/report/report.schema.json").read_text()))


FILLING = """\
    import sys, torch

    for mebibytes in sys.argv[1:]:
        room = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
        size = int(mebibytes) << 20
        torch.empty(size if size > 0 else room + size, dtype=torch.uint8, device="cuda")
"""


@pytest.mark.parametrize(
    ("sizes", "answer"),
    [
        (["-20"], "too close to tell"),
        # The cache fills the card, and is given back when it has to be.
        (["2500", "2600", "2620"], "fits"),
    ],
)
def test_a_nearly_full_card_fits_only_if_the_margin_does_not_decide(workspace, sizes, answer):
    workspace.write("train.py", FILLING)
    run = simulate(workspace, CARD, "train.py", *sizes)
    simulated = run.simulated
    assert (run.status, simulated["answer"]) == (0, answer)
    assert (simulated["needed"] + simulated["margin"] <= simulated["bytes"]) == (answer == "fits")


ENDLESS = """\
    import itertools, torch

    def evaluate():
        return model(torch.randn(64, 8192, device="cuda")).mean().item()

    model = torch.nn.Linear(8192, 65536, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    try:
        for step in itertools.count(1):
            model(torch.randn(4, 8192, device="cuda")).mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            if step == 1:
                torch.save(model.bias, "best.pt")
            if step % 10**12 == 0:  # periodic
                evaluate()
    finally:
        open("best.pt", "w")
    print("the end")
    evaluate()  # last
"""


def test_it_stops_by_itself_leaves_no_mark_and_says_what_it_did_not_reach(workspace):
    workspace.write("train.py", ENDLESS)
    checkpoint = workspace.write("best.pt", "a week of training")
    run = simulate(workspace, "rtx-4090", "train.py")
    assert (run.status, run.report["ended"], run.simulated["answer"]) == (0, "stopped", "fits")
    assert (run.report["verdict"], run.faults) == ("steady", [])
    assert places(run.simulated["not_reached"]) == {marked_line(ENDLESS, mark) for mark in ("periodic", "last")}
    assert "fits, as far as it ran" in run.prose
    assert checkpoint.read_text() == "a week of training"


LEAK = """\
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(8192, 65536), torch.nn.Tanh()).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    outputs = []
    for step in range(60):
        output = model(torch.randn(64, 8192, device="cuda"))
        loss = output.square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        outputs.append(output[0, :4].detach())  # keeps
    print(len(outputs))
"""


def test_a_leak_that_was_cut_short_is_not_said_to_fit(workspace):
    workspace.write("train.py", LEAK)
    run = simulate(workspace, "rtx-4090", "--steps", "30", "train.py")
    assert (run.report["verdict"], run.simulated["answer"]) == ("growing", "too close to tell")
    assert [(kept_at(fault), fault["device"]) for fault in run.faults] == [(marked_line(LEAK, "keeps"), "cuda:0")]


@pytest.mark.parametrize(("loss", "status"), [("square", 0), pytest.param("abs", 3, marks=pytest.mark.thorough)])
def test_fix_proves_only_a_patch_that_computes_the_same(workspace, loss, status):
    workspace.write("train.py", LEAK)
    workspace.write("new.py", LEAK.replace("output[0, :4].detach()", "step").replace("square", loss))
    run = workspace.caulk("fix", "--simulate", "rtx-4090", "--try", "train.py=new.py", "train.py")
    assert run.status == status
    assert bool(re.search(r"peak +5\.\d+ GB → 4\.\d+ GB on cuda:0", run.stderr)) == (status == 0)
