"""Dependencies point one way, as docs/architecture.md lays them out."""

import re

import pytest

from harness import ROOT

MAY_USE = {
    "base": [],
    "parse": ["base"],
    "trace": ["base"],
    "capture": ["base", "trace"],
    "graph": ["base", "trace"],
    "diagnose": ["base", "trace", "graph"],
    "snapshot": ["base"],
    "report": ["base", "parse", "trace", "graph", "diagnose", "snapshot"],
    "gate": ["base", "parse", "diagnose", "report"],
    "diff": ["base", "diagnose", "report", "gate"],
    "trial": ["base"],
    "fix": ["base", "diagnose"],
    "cli": ["base", "fix", "parse", "trace", "diagnose", "snapshot", "report", "gate", "diff"],
}
CAPTURE_ORDER = ["cpython", "core", "ledger", "device", "torch", "census", "follow", "run", "api"]


def included_folders(folder, pattern):
    sources = list((ROOT / "src" / folder).rglob("*.[ch]"))
    assert sources
    return {found for source in sources for found in re.findall(pattern, source.read_text())}


@pytest.mark.parametrize("layer", MAY_USE)
def test_a_layer_uses_only_those_below_it(layer):
    assert included_folders(layer, r'#include "(\w+)/') <= {layer, *MAY_USE[layer]}


@pytest.mark.parametrize("part", CAPTURE_ORDER)
def test_a_part_of_capture_uses_only_those_before_it(part):
    allowed = CAPTURE_ORDER[: CAPTURE_ORDER.index(part) + 1]
    assert included_folders(f"capture/{part}", r'#include "capture/(\w+)/') <= set(allowed)
