"""The Python API. One process runs all the scenarios in api/, which also shows that a watch can be repeated."""

import json
import re

import pytest

from card.devices import MODEL, plug_in
from harness import ROOT, Workspace, kept_at, marked_line

SCENARIOS = ROOT / "tests/python/api"
SOURCE = "".join(path.read_text() for path in sorted(SCENARIOS.glob("*.py")))


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    run = Workspace(tmp_path_factory.mktemp("api")).python(SCENARIOS)
    assert run.status == 0
    return run


@pytest.mark.xdist_group("api")
@pytest.mark.parametrize("name", re.findall(r"^def check_(\w+)", SOURCE, re.MULTILINE))
def test_scenario(scenarios, name):
    failure = json.loads(scenarios.stdout)[f"check_{name}"]
    if failure:
        pytest.fail(failure, pytrace=False)


@pytest.mark.xdist_group("api")
def test_no_scenario_draws_a_warning_from_caulk(scenarios):
    assert "caulk:" not in scenarios.stderr


MARKED = """
    import torch, caulk
    kept = []
    with caulk.watch() as w:
        for _ in range(20):
            with caulk.phase("rollout"):
                kept.append(torch.ones(10_000))  # keeps
            caulk.step()
    print(w.is_shared, w.report().verdict, w.report().steps, caulk.why(kept).paths)
    for _ in range(1000):
        kept.append(torch.ones(10_000))
        caulk.step()
"""


@pytest.mark.versions
def test_under_caulk_run_a_watch_joins_and_marks_count(workspace):
    run = workspace.diagnose(MARKED, "--steps", "25")
    assert run.stdout == "True growing 20 ('kept',)\n"
    assert (run.report["steps"], run.report["step_unit"], run.report["ended"]) == (25, "marked step", "stopped")
    assert kept_at(run.faults[0]) == marked_line(MARKED, "keeps")
    assert re.search(r"20 +40.0 kB .* rollout", workspace.caulk("report", "--by", "phase").stdout)


def test_a_killed_watch_leaves_its_run_and_a_full_cache_stops_none(workspace):
    script = """
        import os, sys, caulk
        with caulk.watch() as w:
            if sys.argv[1:]:
                os.kill(os.getpid(), 9)
        print(w.report().ended)
    """
    workspace.write("train.py", script)
    assert workspace.python("train.py", "die").status == -9
    assert workspace.report().report["ended"] == "signal"
    workspace.env["XDG_CACHE_HOME"] = str(workspace.folder / "train.py")
    assert workspace.python("train.py").stdout == "exit\n"


def test_a_lost_trace_is_an_error_only_for_the_report(workspace):
    script = """
        import os, shutil, caulk
        with caulk.watch() as w:
            shutil.rmtree(os.environ["XDG_CACHE_HOME"])
        print("went on")
        w.report()
    """
    run = workspace.python(workspace.write("train.py", script))
    assert run.stdout == "went on\n"
    assert re.search(r"^caulk.Error: .*\.caulk", run.stderr, re.MULTILINE)


@pytest.mark.thorough
def test_hundreds_of_starts_and_stops_beside_working_threads(workspace):
    workspace.env["STARTS"] = "300"
    run = workspace.python(SCENARIOS, "check_other_threads_may_work_through_starts_and_stops")
    assert (run.status, list(json.loads(run.stdout).values()), run.stderr) == (0, [None], "")


@pytest.mark.thorough
def test_a_model_that_is_on_a_device_before_the_watch(workspace):
    plug_in(workspace, mib=400)
    loop = """
import caulk
history = [train()]
with caulk.watch() as w:
    for _ in range(20):
        history.append(train())
print(json.dumps([w.report().json(), caulk.census().json()]))
"""
    report, census = json.loads(workspace.python(workspace.write("train.py", MODEL + loop)).stdout)
    assert (report["peak"]["device"], report["peak"]["parts"]["parameters"]) == ("cuda:0", 4 * 525_568)
    assert [(finding["cause"], finding["device"]) for finding in report["findings"]] == [("tensors-stored", "cuda:0")]
    assert [device["device"] for device in census["devices"]] == ["cuda:0"]


@pytest.mark.thorough
def test_marks_change_nothing_under_torch_compile(workspace):
    script = """
        import torch, caulk
        def body(x):
            with caulk.phase("inside"):
                y = x.sin()
            caulk.step()
            return y.cos()
        compiled, x = torch.compile(body, backend="eager", fullgraph=True), torch.ones(1000)
        assert torch.equal(compiled(x), body(x))
        with caulk.watch() as w:
            for _ in range(10):
                assert torch.equal(compiled(x), x.sin().cos())
                caulk.step()
        print(w.report().steps, "inside" in w.report().table("phase"))
    """
    run = workspace.python(workspace.write("train.py", script))
    assert (run.stdout, run.stderr) == ("10 False\n", "")
