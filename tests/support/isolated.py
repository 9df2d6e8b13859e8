"""Runs a command as a trial of `caulk fix`, on what looks like an old kernel, and shows all that it printed."""

import platform
import sys
import time
from dataclasses import dataclass

from harness import CAULK, TIMEOUT, Run, finish

# Becomes its arguments without any privilege, and with ENOSYS for the system calls that its first argument numbers.
OLD_KERNEL = """
import ctypes, os, struct, sys
prctl = lambda *arguments: ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (*arguments, 0, 0, 0)[:5]))
for capability in range(64):
    prctl(24, capability)
code = [(0x20, 0, 0, 0)]
for number in sys.argv[1].split(","):
    code += [(0x15, 0, 1, int(number)), (6, 0, 0, 0x50000 | 38)]
rules = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in [*code, (6, 0, 0, 0x7FFF0000)]))
program = ctypes.create_string_buffer(struct.pack("HP", len(code) + 1, ctypes.addressof(rules)))
assert prctl(38, 1) == prctl(22, 2, ctypes.addressof(program)) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""
CALLS = {
    "x86_64": {"unshare": 272, "ptrace": 101, "seccomp": 317, "prctl": 157, "openat": 257},
    "aarch64": {"unshare": 97, "ptrace": 117, "seccomp": 277, "prctl": 167, "openat": 56},
}[platform.machine()]
LANDLOCK, CLONE3 = [444, 445, 446], 435

# Stays until the test has looked at the scratch folder.
HOLD = '"$@" >$TMPDIR/out 2>&1; echo $? >$TMPDIR/status; : >$TMPDIR/done; until [ -e $0 ]; do sleep 0.02; done; exit 7'


def old_kernel(*also_missing):
    missing = [*LANDLOCK, CLONE3, *(CALLS[name] for name in ("unshare", "ptrace", "seccomp", *also_missing))]
    return [sys.executable, "-SI", "-c", OLD_KERNEL, ",".join(map(str, missing))]


@dataclass
class Trial:
    caulk: Run
    status: int | None = None  # None if the trial was stopped
    output: str = ""
    scratch_bytes: int = 0  # in `files` and `pending`


def trial(workspace, *command, options=(), **streams):
    scratch, release = workspace.folder / "cache" / "scratch", workspace.folder / "cache" / "release"
    scratch.mkdir(parents=True, exist_ok=True)
    release.unlink(missing_ok=True)
    workspace.env["TMPDIR"] = str(scratch)
    seen, deadline = {}, time.monotonic() + TIMEOUT
    held = ["sh", "-c", HOLD, release, *command]
    with workspace.start(*old_kernel(), CAULK, "fix", *options, "--", *held, **streams) as process:
        while process.poll() is None and not seen:
            assert time.monotonic() < deadline
            time.sleep(0.02)
            for folder in scratch.iterdir():
                if (folder / "trial/tmp/done").exists():
                    seen = {
                        "status": int((folder / "trial/tmp/status").read_text()),
                        "output": (folder / "trial/tmp/out").read_text(),
                        "scratch_bytes": sum(path.lstat().st_blocks * 512 for path in folder.glob("trial/[fp]*/**/*")),
                    }
        release.touch()
        ended = Trial(finish(process), **seen)
    print(ended.output)
    assert list(scratch.iterdir()) == []
    return ended


def python_trial(workspace, source, *arguments, **keywords):
    return trial(workspace, sys.executable, workspace.write("cache/program.py", source), *arguments, **keywords)


def contents(folder):
    """All that a trial could change of the files, but for those in `cache`."""
    paths = (path for path in sorted(folder.rglob("*")) if "cache" not in path.relative_to(folder).parts)
    return {
        path: (path.is_file() and path.read_bytes(), status.st_mode, status.st_mtime_ns, status.st_ctime_ns)
        for path in paths
        for status in [path.lstat()]
    }
