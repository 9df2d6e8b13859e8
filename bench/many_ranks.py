"""Measures `caulk report` on the traces of 128 to 1,024 ranks, of which one leaks.

The traces are copies of two real ones, each with a process record of its own. Run it with the Python that has caulk and
PyTorch installed. It fails unless the cost is within the limits below and the right rank is blamed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CAULK = Path(sys.executable).with_name("caulk")
RANK_COUNTS = (128, 256, 512, 1024)
RANKS_PER_HOST = 8
REPEATS = 3
MAX_SECONDS = 10
MAX_BYTES = 1_000_000_000
# How much more a rank may cost in the largest job than in the smallest. Were the cost quadratic, it would be 8.
MAX_COST_RATIO = 2

PROGRAM = """\
import torch

model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 256))
optimizer = torch.optim.Adam(model.parameters())
history = []
for _ in range(300):
    output = model(torch.randn(128, 64))
    optimizer.zero_grad()
    output.square().mean().backward()
    optimizer.step()
    history.append({kept})
"""
KEEPING_LINE = len(PROGRAM.splitlines())

# From src/trace/records.h: two types of record, and the places of some fields in struct rec_process.
HEADER_SIZE = 12
STRING, PROCESS = 1, 2
PID, ROLE, RANK, WORKER, HOST = 0, 2, 3, 4, 7
ROLE_CHILD, ROLE_WORKER = 1, 2


def varint(number: int) -> bytes:
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and the position after it."""
    number = shift = 0
    while True:
        number |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return number, at


def frame(kind: int, payload: bytes) -> bytes:
    body = bytes([kind]) + varint(len(payload)) + payload
    return body + zlib.crc32(body).to_bytes(4, "little")


def read_frames(trace: bytes) -> Iterator[tuple[int, bytes]]:
    at = HEADER_SIZE
    while at < len(trace):
        size, start = read_varint(trace, at + 1)
        yield trace[at], trace[start : start + size]
        at = start + size + 4


def record(fields: dict[int, int]) -> bytes:
    places = sorted(place for place, value in fields.items() if value)
    return varint(sum(1 << place for place in places)) + b"".join(varint(fields[place]) for place in places)


def read_record(payload: bytes) -> dict[int, int]:
    present, at = read_varint(payload, 0)
    fields = {}
    for place in range(present.bit_length()):
        if present >> place & 1:
            fields[place], at = read_varint(payload, at)
    return fields


class Template:
    """A real trace, to be passed off as that of other processes."""

    def __init__(self, trace: bytes) -> None:
        frames = list(read_frames(trace))
        self.trace = trace
        self.process = read_record([payload for kind, payload in frames if kind == PROCESS][-1])
        self.string_count = sum(kind == STRING for kind, _ in frames)

    def write(self, folder: Path, rank: int, worker: int | None = None, host: str = "", pid: int = 0) -> None:
        """The last process record of a trace is the one that counts, so the new one is appended."""
        host = host or f"node{rank // RANKS_PER_HOST:03}"
        # As on a cluster, the hosts repeat each other's pids.
        pid = pid or 1000 + rank % RANKS_PER_HOST
        changes = {PID: pid, ROLE: ROLE_CHILD, RANK: rank + 1, HOST: self.string_count + 1}
        if worker is not None:
            changes |= {ROLE: ROLE_WORKER, WORKER: worker + 1}
        ending = frame(STRING, host.encode()) + frame(PROCESS, record(self.process | changes))
        (folder / f"{host}-{pid}.caulk").write_bytes(self.trace + ending)


def watch(folder: Path, kept: str) -> Template:
    folder.mkdir()
    (folder / "train.py").write_text(PROGRAM.format(kept=kept))
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    command = [str(CAULK), "run", "-o", "traces", "train.py"]
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stderr)
    [trace] = [path for path in (folder / "traces").glob("*.caulk") if path.stem != "launcher"]
    return Template(trace.read_bytes())


@dataclass
class Cost:
    seconds: float
    resident: int


def report(folder: Path, json_path: Path) -> Cost:
    start = time.perf_counter()
    command = [str(CAULK), "report", "--json", str(json_path), str(folder)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`caulk report` failed on {folder}")
    # The kernel's figure includes the time before exec, so it is never below this script's own size.
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024)


def blamed(json_path: Path) -> list[tuple[int | None, int | None]]:
    """The rank and the line of each leak."""
    leaks = [finding for finding in json.loads(json_path.read_text())["findings"] if finding["severity"] == "leak"]
    return [(leak["process"]["rank"], leak["kept_at"] and leak["kept_at"]["line"]) for leak in leaks]


def main() -> None:
    failures = []
    costs: dict[int, Cost] = {}
    print("ranks  traces (MB)  seconds  ms a rank  peak resident (MB)")
    with tempfile.TemporaryDirectory() as scratch:
        leaking = watch(Path(scratch, "leaking"), "output.detach()")
        fixed = watch(Path(scratch, "fixed"), "output.mean().item()")
        json_path = Path(scratch, "report.json")
        for ranks in RANK_COUNTS:
            folder, culprit = Path(scratch, str(ranks)), ranks * 2 // 3
            folder.mkdir()
            for rank in range(ranks):
                (leaking if rank == culprit else fixed).write(folder, rank)
            repeats = [report(folder, json_path) for _ in range(REPEATS)]
            cost = costs[ranks] = Cost(min(c.seconds for c in repeats), max(c.resident for c in repeats))
            size = sum(path.stat().st_size for path in folder.iterdir())
            print(
                f"{ranks:5}  {size / 1e6:11.1f}  {cost.seconds:7.2f}  {1000 * cost.seconds / ranks:9.2f}"
                f"  {cost.resident / 1e6:18.1f}"
            )
            if blamed(json_path) != [(culprit, KEEPING_LINE)]:
                failures.append(f"of {ranks} ranks, {culprit} leaks, but the report blames {blamed(json_path)}")

    few, many = RANK_COUNTS[0], RANK_COUNTS[-1]
    if costs[many].seconds >= MAX_SECONDS:
        failures.append(f"{many} ranks take {MAX_SECONDS} s or more")
    if costs[many].resident >= MAX_BYTES:
        failures.append(f"{many} ranks take {MAX_BYTES:,} bytes or more")
    if costs[many].seconds / many > MAX_COST_RATIO * costs[few].seconds / few:
        failures.append("the time grows faster than the number of ranks")
    if costs[many].resident / many > MAX_COST_RATIO * costs[few].resident / few:
        failures.append("the memory grows faster than the number of ranks")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
