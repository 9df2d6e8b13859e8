"""Before PyTorch is imported, so these run first."""

import sys
from pathlib import Path

import caulk
from support import Trainer


def check_importing_and_marking_start_nothing():
    assert [name for name in sys.modules if name.startswith(("caulk.", "caulk_", "torch"))] == ["caulk._marks"]
    caulk.step()
    with caulk.phase("idle"):
        pass
    assert "caulk._capture" not in sys.modules
    assert all(getattr(caulk, name) for name in caulk.__all__)
    assert "torch" not in sys.modules
    assert (Path(caulk.__file__).parent / "py.typed").exists()


def check_a_watch_without_torch():
    finders = list(sys.meta_path)
    with caulk.watch() as w:
        kept = {"blob": bytearray(3_000_000)}
        assert caulk.why(kept["blob"]).paths == ("kept['blob']",)
    assert sys.meta_path == finders
    assert w.report().verdict == "inconclusive"
    assert "never imported PyTorch" in w.report().reason
    assert "torch" not in sys.modules


def check_torch_imported_inside_the_watch():
    history = []
    with caulk.watch() as w:
        Trainer().train(20, history)
    assert [finding.holders[0].split()[0] for finding in w.report().faults] == ["history[*]"]
