"""Files that caulk must refuse, quickly and in little memory, and damaged ones that it must not misread."""

import json

import pytest

from harness import CAULK, ROOT
from trace_bytes import CENSUS, GROUP, HEADER, PROCESS, SAMPLE, SITE, launcher, record

MB = 10**6
START = HEADER + record(PROCESS, 1)
# In kilobytes of addresses, and seconds of the processor.
CAPPED = ["sh", "-c", 'ulimit -v 50000; ulimit -t 10; exec "$@"', "sh", CAULK, "report"]


@pytest.mark.parametrize(
    ("start", "repeated", "times", "size", "complaint"),
    [
        (b"CAULKTRC\2\0\0\0", b"", 0, 200 * MB, "has trace format 2, and this caulk reads format 1: upgrade caulk"),
        (b"PK\3\4 a checkpoint", b"", 0, 200 * MB, "is not a caulk trace"),
        (b"PK\3\4 a checkpoint", b"", 0, 50_000 * MB, "is not a caulk trace"),
        (START, b"", 0, 257 * MB, "is larger than the limit of 256 MB"),
        (START, record(GROUP), 2_000_001, 0, "more than the limit of 2,000,000 census groups"),
        (START, record(CENSUS), 50_001, 0, "more than the limit of 50,000 censuses"),
        (START, record(SAMPLE), 4_000_000, 0, "more than the limit of 4,000,000 records"),
        (b"\x80\4", b"", 0, 50_000 * MB, "is larger than the limit"),
    ],
    ids=["newer", "foreign", "foreign and vast", "too large", "groups", "censuses", "records", "vast snapshot"],
)
def test_a_file_is_refused_within_a_memory_cap(workspace, start, repeated, times, size, complaint):
    path = workspace.folder / "file"
    with path.open("wb") as file:
        file.write(start + repeated * times)
        file.truncate(size or None)
    run = workspace.run(*CAPPED, "file")
    path.unlink()
    assert (run.status, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert complaint in run.stderr


def test_an_endless_device_is_refused(workspace):
    run = workspace.run(*CAPPED, "/dev/zero")
    assert (run.status, run.stderr) == (2, "caulk: /dev/zero is not a caulk trace\n")


def test_a_long_damaged_tail_is_skipped_and_named(workspace):
    with (workspace.folder / "file").open("wb") as file:
        file.write(START + record(SITE) * 9999)
        file.truncate(200 * MB)
    report = json.loads(workspace.run(*CAPPED, "--json", "-", "file").stdout)
    assert report["verdict"] == "inconclusive"
    assert "a trace breaks off" in report["blind_spots"][0]


def test_a_process_that_could_write_nothing_is_a_blind_spot(workspace):
    folder = workspace.folder / "run"
    folder.mkdir()
    (folder / "1.caulk").write_bytes((ROOT / "tests/trace/samples/version-1.caulk").read_bytes())
    (folder / "2.caulk").touch()
    assert workspace.report("run").report["blind_spots"] == [], "it may be about to write"
    (folder / "launcher.caulk").write_bytes(launcher(0))
    assert "a trace is empty" in workspace.report("run").report["blind_spots"][0]
