"""A Python or a PyTorch that caulk does not know runs unwatched, and the user is told why."""

import pytest

from harness import ROOT

pytestmark = pytest.mark.versions


@pytest.mark.parametrize("disguise", ["sys.abiflags = 't'", "sys.version_info = (3, 15)", "sys.version_info = (3, 9)"])
def test_an_unsupported_python_is_not_told_to_install_caulk(workspace, disguise):
    boot = str(ROOT / "python" / "caulk" / "_boot")
    source = f"import sys; sys.path.insert(0, {boot!r}); import caulk_start; {disguise}; caulk_start.load_capture('.')"
    last_line = workspace.python("-c", source).stderr.splitlines()[-1]
    assert last_line == "ImportError: caulk works in CPython 3.10 to 3.14, and not in a free-threaded build"


def test_a_pytorch_with_another_interface_is_named(workspace):
    workspace.write("torch/__init__.py", "__version__ = '9.1'")
    run = workspace.diagnose("import torch; print('ran')")
    assert (run.status, run.stdout, run.report["verdict"]) == (0, "ran\n", "inconclusive")
    assert run.stderr.count("the program goes on") == 1
    assert "PyTorch 9.1 is not supported" in run.report["blind_spots"][0]


def test_a_pytorch_with_another_layout_is_a_blind_spot(workspace):
    run = workspace.diagnose("""
        import caulk_specimens

        make = caulk_specimens.make
        caulk_specimens.make = lambda torch: make(torch) | {"numel": 12345}
        import torch

        weight = torch.ones(100, requires_grad=True)
        for step in range(40):
            weight.square().sum().backward()
        print("ran")
    """)
    assert (run.status, run.stdout, run.report["verdict"]) == (0, "ran\n", "inconclusive")
    assert "lays out its tensors in an unknown way" in run.report["blind_spots"][0]
