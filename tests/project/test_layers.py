"""Dependencies point one way, as docs/architecture.md lays them out."""

import graphlib
import re

import pytest

from harness import ROOT

MAY_USE = {
    "base": [],
    "trace": ["base"],
    "capture": ["base", "trace"],
    "graph": ["base", "trace"],
    "diagnose": ["base", "trace", "graph"],
    "snapshot": ["base", "trace"],
    "report": ["base", "trace", "graph", "diagnose", "snapshot"],
    "gate": ["base", "diagnose", "report"],
    "diff": ["base", "diagnose", "report", "gate"],
    "trial": ["base"],
    "card": ["base"],
    "fix": ["base", "diagnose"],
    "fit": ["base", "diagnose", "fix"],
    "cli": ["base", "card", "fix", "fit", "trace", "diagnose", "snapshot", "report", "gate", "diff"],
}
CAPTURE_ORDER = [
    "cpython",
    "core",
    "ledger",
    "schedule",
    "places",
    "system",
    "device",
    "torch",
    "graphs",
    "census",
    "follow",
    "run",
    "api",
]


def included_folders(folder, pattern):
    sources = list((ROOT / "src" / folder).rglob("*.[ch]"))
    assert sources
    return {found for source in sources for found in re.findall(pattern, source.read_text())}


def test_no_folder_and_no_include_escapes_the_table():
    assert {folder.name for folder in (ROOT / "src").iterdir()} == MAY_USE.keys()
    assert {folder.name for folder in (ROOT / "src/capture").iterdir() if folder.is_dir()} == set(CAPTURE_ORDER)
    for position, (layer, used) in enumerate(MAY_USE.items()):
        assert set(used) <= set(list(MAY_USE)[:position]), f"{layer} may use a layer that is not below it"
    for name in included_folders("", r'#include "(.*)"'):
        assert name.endswith(".inc") or (".." not in name and (ROOT / "src" / name).is_file()), name


@pytest.mark.parametrize("part", ["dashboards", "export", "html", "top"])
def test_a_part_of_report_uses_no_other(part):
    assert included_folders(f"report/{part}", r'#include "report/(\w+)/') == {part}


@pytest.mark.parametrize("layer", MAY_USE)
def test_a_layer_uses_only_those_below_it(layer):
    assert included_folders(layer, r'#include "(\w+)/') <= {layer, *MAY_USE[layer]}


@pytest.mark.parametrize("part", CAPTURE_ORDER)
def test_a_part_of_capture_uses_only_those_before_it(part):
    allowed = CAPTURE_ORDER[: CAPTURE_ORDER.index(part) + 1]
    assert included_folders(f"capture/{part}", r'#include "capture/(\w+)/') <= set(allowed)


def uses_between_files(layer):
    """x.c and x.h count as one file. It uses the headers that it includes, and the files whose functions it names."""
    texts = {}
    for path in (ROOT / "src" / layer).rglob("*.[ch]"):
        texts[path.relative_to(ROOT / "src")] = re.sub(r"(?s)/\*.*?\*/", "", path.read_text())
    functions = {path: set(re.findall(r"(?m)^(?!static)\w[\w *]*\b(\w+)\(", text)) for path, text in texts.items()}
    declared = set().union(*(names for path, names in functions.items() if path.suffix == ".h"))
    uses = {str(path.with_suffix("")): set() for path in texts}
    for path, text in texts.items():
        # A function may be passed by its name, but in a header a bare name is a field's.
        pattern = r"(?<![.>])\b\w+(?=\()" if path.suffix == ".h" else r"(?<![.>])\b(?:\w+_\w+|\w+(?=\())"
        words = set(re.findall(pattern, text)) & declared - functions[path]
        used = {str(other.with_suffix("")) for other in texts if other.suffix == ".c" and words & functions[other]}
        name = str(path.with_suffix(""))
        uses[name] |= (used | set(re.findall(r'#include "(.*)\.h"', text))) - {name}
    return uses


@pytest.mark.parametrize("layer", MAY_USE)
def test_no_files_use_each_other_in_a_circle(layer):
    uses = uses_between_files(layer)
    assert any(uses.values())
    graphlib.TopologicalSorter(uses).prepare()
