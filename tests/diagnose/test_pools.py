"""Memory that a pool or a Manager gathers, where no line of the program's runs."""

import pytest

from harness import kept_at, marked_line, thorough
from loops import program, watch

SLOW_READER = """
import time
from concurrent.futures import ThreadPoolExecutor

def render(_):
    time.sleep(0.002)
    return numpy.ones(20_000)

batches = {}(render, range(1500))  # keeps
"""


def only_fault(workspace, source):
    [finding] = watch(workspace, source).faults
    assert kept_at(finding) == marked_line(source, "keeps")
    return finding


@pytest.mark.parametrize(
    "mapping",
    [
        "multiprocessing.Pool(1).imap",
        thorough("multiprocessing.Pool(1).imap_unordered"),
        thorough("ThreadPoolExecutor(1).map"),
    ],
)
def test_unread_results_are_not_blamed_on_the_line_that_waits(workspace, mapping):
    source = program("next(batches); time.sleep(0.01)", SLOW_READER.format(mapping))
    finding = only_fault(workspace, source)
    assert "come faster than they are read" in finding["title"] and "a few dozen inputs" in finding["fix"]


@pytest.mark.thorough
@pytest.mark.parametrize(("kind", "store"), [("dict", "[step] = {}"), ("Queue", ".put({})")])
def test_a_managers_object_has_the_programs_name_and_line(workspace, kind, store):
    before = f"manager = multiprocessing.Manager()\nlock, versions = manager.Lock(), manager.{kind}()"
    source = program(f"versions{store.format('numpy.ones(40_000)')}  # keeps", before, steps=500)
    assert only_fault(workspace, source)["holders"][0].startswith("versions[*]")
