"""What is found when censuses are dear, and in the libraries' share of the heap, which is pruned as it is walked."""

import pytest

import nursery
from harness import kept_at, marked_line

pytestmark = nursery.shares_the_nursery

# By caulk's clock each census and each reading of the heaps takes 0.7 s, so the first steps use up every budget.
DEAR = "rig.faults().read_us = 700_000"
LEAKS = """
import sys, torch

model = torch.nn.Linear(64, 256)
optimizer = torch.optim.Adam(model.parameters())
kept, total = [], 0
for step in range(600):
    output = model(torch.randn(64, 64))
    loss = output.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if sys.argv[1] == "tensors-stored":
        kept.append(output.detach())  # tensors-stored
    if sys.argv[1] == "objects-stored" and step > 400:
        kept.append(output.detach().numpy().copy())  # objects-stored
    if sys.argv[1] == "graph-accumulated":
        total = total + loss  # graph-accumulated
    if sys.argv[1] == "window":
        kept = [*kept[-50:], output.detach()]
"""


@pytest.mark.parametrize("cause", ["tensors-stored", "objects-stored", "graph-accumulated"])
def test_a_leak_is_named_after_the_budgets_are_spent(workspace, cause):
    workspace.write("train.py", LEAKS)
    run = nursery.run(workspace, cause, prelude=DEAR)
    assert run.report["verdict"] == "growing"
    assert [(fault["cause"], kept_at(fault)) for fault in run.faults] == [(cause, marked_line(LEAKS, cause))]
    if cause != "graph-accumulated":
        rates = [run.report["growth"]["bytes_per_step"], run.faults[0]["bytes_per_step"]]
        assert rates == pytest.approx([64 * 256 * 4] * 2, rel=0.1)


def test_one_census_and_its_probe_are_enough_to_name_a_leak(workspace):
    workspace.write("train.py", LEAKS.replace('== "tensors-stored":', '== "tensors-stored" and step > 545:'))
    run = nursery.run(workspace, "tensors-stored", prelude=DEAR)
    [fault] = run.faults
    assert (fault["cause"], kept_at(fault)) == ("tensors-stored", marked_line(LEAKS, "tensors-stored"))
    assert run.report["growth"]["bytes_per_step"] == pytest.approx(64 * 256 * 4, rel=0.1)


@pytest.mark.parametrize("mode", ["nothing", "window"])
def test_few_censuses_raise_no_alarm(workspace, mode):
    workspace.write("train.py", LEAKS)
    run = nursery.run(workspace, mode, prelude=DEAR)
    assert (run.report["verdict"], run.faults) == ("steady", [])


def test_a_leak_that_no_census_has_time_to_reach_is_still_a_leak(workspace):
    workspace.write("train.py", LEAKS.replace("kept.append", "torch.__dict__.setdefault('kept', []).append"))
    run = nursery.run(workspace, "tensors-stored", prelude=DEAR)
    assert (run.report["verdict"], run.faults[0]["cause"]) == ("growing", "unexplained")
    assert run.report["growth"]["bytes_per_step"] == pytest.approx(64 * 256 * 4, rel=0.1)


LIBRARIES = {
    "early": """
        import types

        far = types.SimpleNamespace(small=[(1.5, [n]) for n in range(3)], near=types.SimpleNamespace())
    """,
    "late": """
        import early, types

        outputs = early.far.near.outputs = []

        class Registry:
            empty, other = {"a": [], "b": ([], [])}, types.SimpleNamespace(a=[], b=[])
            entries = types.SimpleNamespace(first=[], rows=[], last=[])
    """,
}
USES_LIBRARIES = """
import sys, torch

sys.path.insert(0, "site-packages")
import late
from late import Registry

weight = torch.ones(4, requires_grad=True)
for step in range(100):
    weight.sum().backward()
    if sys.argv[1] == "late.outputs":
        late.outputs.append(torch.ones(10_000))  # late.outputs
    else:
        Registry.entries.rows.append({str(n): [n + 0.5] for n in range(40)})  # late.Registry.entries.rows
"""


@pytest.mark.versions
@pytest.mark.parametrize("holder", ["late.outputs", "late.Registry.entries.rows"])
def test_a_librarys_holder_goes_by_that_librarys_own_name(workspace, holder):
    for name, source in LIBRARIES.items():
        workspace.write(f"site-packages/{name}.py", source)
    workspace.write("train.py", USES_LIBRARIES)
    [finding] = nursery.run(workspace, holder).report["findings"]
    assert f"`{holder}`" in finding["title"]
    assert kept_at(finding) == marked_line(USES_LIBRARIES, holder)
