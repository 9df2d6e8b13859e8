"""What caulk leaves behind: its memory, its hooks and its traces."""

import stat
import struct
from textwrap import dedent

import nursery
from harm_programs import NATIVE, THREADS
from harness import CAULK
from nursery import sizes

pytestmark = nursery.shares_the_nursery


@sizes(5_000, 100_000)
def test_caulk_itself_does_not_grow(workspace, size):
    """At full size there are also a hundred million allocations and releases."""
    source = NATIVE + dedent(f"""
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

        train({size // 5}, lambda: threads.allocate({size // 200}))
        before = resident()
        train({size - size // 5}, lambda: threads.allocate({size // 200}))
        print(resident() - before)
    """)
    workspace.write("train.py", source)
    run = nursery.run(workspace, prelude=THREADS)
    written = sum(path.stat().st_size for path in workspace.folder.glob("traces/*"))
    print(f"growth: {run.stdout.strip()} B; trace: {written} B")
    assert (run.report["verdict"], run.report["steps"], run.faults) == ("steady", size, [])
    assert int(run.stdout) < 10**6
    assert written < 10**6


def test_a_caulk_that_has_given_up_leaves_no_hook(workspace):
    source = NATIVE + dedent("""
        import shutil

        def slots():
            maps = [line.split() for line in open("/proc/self/maps")]
            spans = [(line[-1], line[1], *(int(end, 16) for end in line[0].split("-"))) for line in maps]
            [(start, end)] = [(a, b) for name, access, a, b in spans if "/_capture." in name and "x" in access]
            patched = "/libc10.so", "/libfirst.so"
            tables = [(a, b) for name, access, a, b in spans if access[0] == "r" and name.endswith(patched)]
            words = (word for a, b in tables for word in memoryview(ctypes.string_at(a, b - a)).cast("Q"))
            return sum(start <= word < end for word in words)

        train(40, first.first_leaks)
        before = slots()
        shutil.rmtree("traces")
        rig.faults().skipped_us = 10**6
        train(3, first.first_leaks)
        print(before > 2, slots())
    """)
    workspace.write("train.py", source)
    assert nursery.run(workspace).stdout == "True 0\n"


def test_traces_are_private_and_hold_no_values_and_no_environment(workspace):
    source = """
        import os, torch

        secret = os.environ["TOKEN"]
        settings = {"environment": dict(os.environ), "header": secret * 999, "raw": secret.encode() * 999}
        weight, kept = torch.full([9999], float(os.environ["VALUE"]), requires_grad=True), []
        for step in range(30):
            weight.sum().backward()
            kept.append((weight.detach().clone(), weight.detach().numpy().copy(), weight[0].item(), secret + str(step)))
    """
    workspace.env |= {"TOKEN": "hunter-2-secret", "VALUE": "1234.5625"}
    workspace.write("train.py", source)
    run = workspace.run("sh", "-c", 'umask 0; exec "$@"', "sh", CAULK, "run", "train.py")
    assert "`kept`" in run.stderr
    made = list((workspace.folder / "cache" / "caulk").rglob("*"))
    assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in made] == [0] * len(made)
    written = b"".join(path.read_bytes() for path in made if path.is_file())
    assert b"kept" in written
    for private in b"hunter-2", b"1234.56", struct.pack("f", 1234.5625), struct.pack("d", 1234.5625)[4:], b"XDG_CACHE":
        assert private not in written
