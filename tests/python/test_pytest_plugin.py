"""The plug-in, found through its entry point by a real run of pytest."""

import re
from xml.etree import ElementTree

import pytest

from harness import Workspace, marked_line

pytestmark = pytest.mark.xdist_group("pytest_plugin")

SUITE = """
    import logging, sys, unittest, warnings
    import pytest

    def train(steps=20, history=None, log=False):
        import torch
        model = torch.nn.Linear(100, 100)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(steps):
            output = model(torch.randn(64, 100))
            optimizer.zero_grad()
            output.square().mean().backward()
            optimizer.step()
            if history is not None:
                history.append(output.detach())  # keeps
            if log:
                logging.warning("step %d: %s", step, output.mean())
                for _ in range(3):
                    warnings.warn("old" * 100, DeprecationWarning)
                print("step", step)

    def test_unused():
        loaded = {name for name in sys.modules if name.startswith(("caulk", "torch"))}
        assert loaded == {"caulk", "caulk._marks", "caulk.pytest_plugin"}

    @pytest.mark.caulk
    def test_leaks():
        train(history=[])

    @pytest.mark.caulk(fail_on="waste", max_peak=["8G", "tensors=10MB"])
    def test_healthy():
        train(100, log=True)

    @pytest.mark.caulk(allow_inconclusive=True)
    def test_asks_for_the_records(caplog, recwarn):
        warnings.simplefilter("always")
        train(5, log=True)
        assert (len(caplog.records), len(recwarn)) == (5, 15)

    @pytest.mark.caulk
    def test_own_failure():
        train(history=[])
        assert "mine" == "first"

    @pytest.mark.caulk
    def test_too_short():
        train(2)

    @pytest.mark.caulk(allow_inconclusive=True)
    def test_too_short_and_allowed():
        train(2)

    @pytest.mark.caulk(fail_on=None, max_peak="tensors=20MB")
    def test_over_the_peak():
        import torch
        torch.ones(10_000_000)

    @pytest.mark.caulk(max_peak="tensors=20MB")
    class TestLimited:
        @pytest.mark.caulk(allow_inconclusive=True)
        def test_over_its_class_peak(self):
            test_over_the_peak()

    @pytest.mark.caulk(max_peak="lots")
    def test_bad_size():
        train()

    @pytest.mark.caulk(fail_on="leaky")
    def test_bad_level():
        pass

    def test_fixture_leaks(no_leaks):
        with no_leaks():
            train(history=[])

    def test_fixture_watches_only_its_block(no_leaks, monkeypatch, tmp_path):
        history, replay = [], []
        train(history=history)
        with no_leaks() as watch:
            train()
        assert watch.report().verdict == "steady"
        monkeypatch.chdir(tmp_path)
        with no_leaks() as watch:
            train(history=replay)
        assert watch.report().findings[0].accepted

    def test_watched_already(no_leaks):
        import caulk
        with caulk.watch(), pytest.raises(pytest.fail.Exception, match="not be checked"), no_leaks():
            train(history=[])

    @pytest.mark.caulk
    class TestClassic(unittest.TestCase):
        def test_unittest_leaks(self):
            train(history=[])
"""
PROJECT = """
    [tool.pytest.ini_options]
    addopts = "--strict-markers"

    [[tool.caulk.accept]]
    holder = "replay"
    reason = "a replay buffer"
"""


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """By test, the text of its failure or None."""
    workspace = Workspace(tmp_path_factory.mktemp("suite"))
    workspace.write("train.py", SUITE)
    workspace.write("pyproject.toml", PROJECT)
    run = workspace.python("-m", "pytest", "train.py", "--junitxml=results.xml")
    print(run.stdout)
    assert run.status == 1
    cases = ElementTree.parse(workspace.folder / "results.xml").iter("testcase")
    return {case.get("name"): "".join(case.itertext()) or None for case in cases}


@pytest.mark.parametrize(
    "name",
    [
        "unused",
        "healthy",
        "asks_for_the_records",
        "too_short_and_allowed",
        "fixture_watches_only_its_block",
        "watched_already",
    ],
)
def test_passes(failures, name):
    assert failures[f"test_{name}"] is None


@pytest.mark.parametrize("name", ["leaks", "fixture_leaks", "unittest_leaks"])
def test_a_leak_fails_with_the_finding(failures, name):
    text = failures[f"test_{name}"]
    assert text.startswith(f"leak[tensors-stored] at {marked_line(SUITE, 'keeps')}\n")
    assert "| history.append(output.detach())" in text


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("own_failure", r"assert 'mine' == 'first'"),
        ("too_short", r"a leak cannot be ruled out: too few steps(?s:.*)allow_inconclusive=True"),
        ("over_the_peak", r"the peak of tensors, 40.\d MB, is 20.\d MB over"),
        ("over_its_class_peak", r"the peak of tensors, 40.\d MB, is 20.\d MB over"),
        ("bad_size", r"max-peak.*lots"),
        ("bad_level", r"fail_on takes 'leak', 'waste' or None, not 'leaky'"),
    ],
)
def test_fails_for_its_own_reason(failures, name, pattern):
    assert re.search(pattern, failures[f"test_{name}"])
    assert "leak[" not in failures[f"test_{name}"]
