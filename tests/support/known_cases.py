"""The programs in tests/cases, and their answers."""

import json

from harness import ROOT

CASES = ROOT / "tests" / "cases"
NAMES = sorted(str(path.parent.relative_to(CASES)) for path in CASES.glob("*/*/train.py"))


def expectation(name):
    return json.loads((CASES / name / "expect.json").read_text())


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
