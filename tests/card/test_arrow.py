"""Arrow's own allocator. It comes with `datasets`, which only this folder's environment has."""

import pytest

from loops import program

pytest.importorskip("pyarrow")


@pytest.mark.parametrize("backend", ["", "system"])
def test_what_arrow_holds_is_counted_once(workspace, backend):
    workspace.env |= {"ARROW_DEFAULT_MEMORY_POOL": backend} if backend else {}
    run = workspace.diagnose(program("kept.append(pyarrow.array(['w' * 10_000] * 50))", "import pyarrow"))
    [leak] = run.faults
    assert leak["holders"][0].startswith("kept[*]")
    assert run.report["growth"]["bytes_per_step"] == pytest.approx(500_000, rel=0.15)
