"""The programs in tests/cases, and their answers."""

import json

from harness import ROOT, kept_at, names_in

CASES = ROOT / "tests" / "cases"
NAMES = sorted(str(path.parent.relative_to(CASES)) for path in CASES.glob("*/*/train.py"))


def expectation(name):
    return json.loads((CASES / name / "expect.json").read_text())


def check_diagnosis(run, expect):
    assert run.status == 0
    assert run.report["verdict"] == expect["verdict"]
    assert set(expect.get("notes", [])) <= set(run.causes)
    if not expect["causes"]:
        assert run.faults == []
        return
    assert run.faults
    first = run.faults[0]
    assert first["cause"] in expect["causes"]
    assert first["severity"] == ("leak" if expect["verdict"] == "growing" else "waste")
    assert not expect["lines"] or kept_at(first) in expect["lines"]
    assert not expect["holders"] or names_in(first) & set(expect["holders"])


def check_fault_is_gone(fault, fixed):
    assert fixed.status == 0
    assert fixed.report["verdict"] != "inconclusive"
    for finding in fixed.faults:
        # Freeing what was kept can leave holes in glibc's heap, which is another fault.
        if finding["cause"] == "heap-fragmented" != fault["cause"]:
            continue
        if finding["severity"] == "leak":
            assert finding["bytes_per_step"] <= 0.1 * fault["bytes_per_step"]
        else:
            assert finding["cause"] != fault["cause"]
