"""Writes traces by hand, for what needs a GPU, a cluster or bad luck."""

import os
import re
from collections import Counter

from harness import ROOT
from trace_bytes import HEADER, frame, varint

MB = 1_000_000
CUDA = 256
RECORDS = (ROOT / "src" / "trace" / "records.h").read_text()


def fields_of(record):
    body = re.sub(r"/\*.*?\*/", "", re.search(rf"struct rec_{record} {{(.*?)}};", RECORDS, re.DOTALL)[1])
    body = re.sub(r"(\w+)\[PHASE_COUNT\]", r"\1_0, \1_1, \1_2", body)
    return re.findall(r"(\w+)[,;]", body)


class Trace:
    """Writes a trace, with the records and fields that records.h declares. Text becomes a string's number."""

    def __init__(self, **process):
        self.bytes = HEADER
        self.counts = Counter()
        self.add("process", **{"pid": 7, "host": "node", "command": "train.py", "started_us": 10**15} | process)

    def frame(self, number, payload):
        self.bytes += frame(number, payload)
        self.counts[number] += 1
        return self.counts[number]

    def add(self, record, **values):
        names = fields_of(record)
        present, payload = 0, b""
        for name in sorted(values, key=names.index):
            value = values[name]
            present |= 1 << names.index(name)
            payload += varint(value if isinstance(value, int) else self.frame(1, os.fsencode(value)))
        return self.frame(int(re.search(rf"X\((\d+), \w+, {record},", RECORDS)[1]), varint(present) + payload)

    def anatomy(self, parts, **values):
        for site, category, size in parts:
            self.add("part", site=site, category=category, at_peak=size)
        self.add("anatomy", parts=len(parts), bytes=sum(size for *_, size in parts), **values)

    def save(self, workspace, name="run/7.caulk"):
        path = workspace.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(self.bytes)
        return name


def gpu_trace(**process):
    """Two steps on cuda:0 and cuda:1, and a third in which cuda:0 runs out."""
    parameters, activations, out_of_memory = 0, 3, 2
    trace = Trace(**process)
    model = trace.add("site", file="/app/train.py", line=5, function="main")
    library = {"library_file": "/env/site-packages/torch/linear.py", "library_line": 99, "library_function": "forward"}
    layer = trace.add("site", file="/app/train.py", line=9, function="main", **library)
    for step, size in [(1, 3000 * MB), (2, 1000 * MB)]:
        when = {"tick": step, "time_us": step * 1000}
        trace.add("sample", step=step, tensor_low=100 * MB, tensor_peak=size, **when)
        trace.add("device", device=CUDA, allocated=step * 100 * MB, reserved=4000 * MB, **when)
        trace.add("device", device=CUDA + 1, allocated=MB, reserved=2 * MB, **when)
        parts = [(model, parameters, 60 * MB), (model, parameters, 40 * MB), (layer, activations, size)]
        trace.anatomy(parts, device=CUDA, step=step)
        trace.anatomy([(model, parameters, MB)], device=CUDA + 1, step=step)
    parts = [(model, parameters, 100 * MB), (layer, activations, 5000 * MB)]
    trace.anatomy(parts, kind=out_of_memory, device=CUDA, step=3, site=layer, requested=900 * MB)
    driver = {"driver_total": 5500 * MB, "driver_used": 5400 * MB, "failures": 1, "failed_request": 900 * MB}
    trace.add("device", device=CUDA, tick=3, time_us=2500, allocated=5100 * MB, reserved=5200 * MB, **driver)
    return trace
