"""Sketches what is in the binary files that a trial wrote, part by part. src/fix/written.c compares the sketches.

It answers `binaries`, a list of paths in the current folder, with `parts`.
"""

from __future__ import annotations

import gzip
import json
import math
import os
import random
import re
import struct
import sys
import zipfile
from collections import defaultdict
from hashlib import blake2b
from pathlib import Path
from typing import IO, Any

from caulk.fix.pickles import Array, Made, as_array, load_checkpoint, load_pickles

PROJECTIONS, SAMPLES, MAX_KEYS, PIECE = 4, 1024, 2000, 1 << 20
FLOATS = {"d": ("float64", "f8", "F64"), "f": ("float32", "f4", "F32"), "e": ("float16", "f2", "F16")}
BRAIN_FLOATS = ("bfloat16", "BF16")
SIGNS = [random.Random(k).choices((-1, 1), k=SAMPLES + 7) for k in range(PROJECTIONS)]


class Part:
    """Floats are kept apart from all else, since they may differ by rounding."""

    def __init__(self) -> None:
        self.frame, self.floats = blake2b(digest_size=8), blake2b(digest_size=8)
        self.count, self.squares, self.projections = 0, 0.0, [0.0] * PROJECTIONS

    def add_floats(self, data: bytes | memoryview, code: str, padding: bytes = b"") -> None:
        self.floats.update(data)
        width = struct.calcsize(code) - len(padding)
        for at in range(0, len(data), width * (len(data) // width // SAMPLES | 1)):
            (number,) = struct.unpack(code, padding + data[at : at + width])
            if not math.isfinite(number):
                self.frame.update(repr(number).encode())
                continue
            self.count += 1
            self.squares += number * number
            for k, signs in enumerate(SIGNS):
                self.projections[k] += signs[self.count % len(signs)] * number

    def add_array(self, array: Array) -> None:
        self.frame.update(repr((array.kind, array.shape)).encode())
        if code := next((code for code, names in FLOATS.items() if array.kind in names), None):
            self.add_floats(array.data, code)
        elif array.kind in BRAIN_FLOATS:
            self.add_floats(array.data, "<f", padding=b"\0\0")
        else:
            self.frame.update(array.data)

    def line(self) -> str:
        numbers = (number.hex() for number in (self.squares, *self.projections))
        return " ".join([self.frame.hexdigest(), self.floats.hexdigest(), *numbers])


class Contents:
    """A part is what stands under one key, so that a time in a checkpoint does not excuse the rest of it."""

    def __init__(self) -> None:
        self.parts: dict[str, Part] = defaultdict(Part)
        self.seen: dict[int, object] = {}

    def add_value(self, label: str, value: Any) -> None:
        if isinstance(value, Made) and (array := as_array(value)):
            return self.parts[label].add_array(array)
        if isinstance(value, float):
            self.parts[label].frame.update(b"float")
            return self.parts[label].add_floats(struct.pack("d", value), "d")
        if not isinstance(value, (Made, dict, list, tuple)):
            text = repr(sorted(map(repr, value)) if isinstance(value, (set, frozenset)) else value)
            return self.parts[label].frame.update(text.encode())
        self.parts[label].frame.update(type(value).__name__.encode())
        if not isinstance(value, tuple):
            if id(value) in self.seen:
                return None
            self.seen[id(value)] = value
        if isinstance(value, Made):
            items = [value.state, value.entries, value.items, list(value.args)]
        elif isinstance(value, dict):
            is_record = len(value) <= MAX_KEYS and all(isinstance(key, str) for key in value)
            for key, item in value.items() if is_record else ():
                self.add_value(f"{label}.{key}", item)
            items = [] if is_record else [*value, *value.values()]
        elif isinstance(value, tuple) and len(value) <= PROJECTIONS * 4:
            for position, item in enumerate(value):
                self.add_value(f"{label}[{position}]", item)
            items = []
        else:
            items = list(value)
        self.parts[label].frame.update(b"%d" % len(value if isinstance(value, dict) else items))
        for item in items:
            self.add_value(label, item)
        return None

    def add_archive(self, label: str, archive: zipfile.ZipFile) -> None:
        names = archive.namelist()
        if pickled := [name for name in names if re.fullmatch(r"[^/]*/data\.pkl", name)]:
            return self.add_value(label, load_checkpoint(archive, pickled[0]))
        for name in names:
            with archive.open(name) as member:
                self.add_file(f"{label}.{name}", name, member)
        return None

    def add_events(self, label: str, stream: IO[bytes]) -> None:
        """TensorBoard's records. Each event starts with the time, then has its step, then a summary with a tag."""
        while header := stream.read(12):
            event = stream.read(int.from_bytes(header[:8], "little") + 4)[9:-4]
            summary = re.match(rb"(?s)(?:\x10[\x80-\xff]*.)?\x2a[\x80-\xff]*.\x0a[\x80-\xff]*.\x0a(.)", event)
            if not summary:
                continue
            end = summary.end() + summary[1][0]
            part = self.parts[f"{label}.{event[summary.end() : end].decode()}"]
            is_number = event[end : end + 1] == b"\x15" and len(event) == end + 5
            part.frame.update(event[:end] if is_number else event)
            part.add_floats(event[end + 1 :] if is_number else b"", "<f")

    def add_file(self, label: str, name: str, stream: IO[bytes]) -> None:
        start = stream.read(10)
        stream.seek(0)
        if start.startswith(b"PK\3\4"):
            self.add_archive(label, zipfile.ZipFile(stream))
        elif start.startswith(b"\x1f\x8b"):
            self.add_file(label, name, gzip.GzipFile(fileobj=stream))  # type: ignore[arg-type]
        elif start.startswith((b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5")) and not name.endswith(".safetensors"):
            for value in load_pickles(stream):
                self.add_value(label, value)
        elif start.startswith(b"\x93NUMPY\1"):
            header = stream.read(10 + int.from_bytes(start[8:], "little"))
            kind = re.search(rb"'descr': '<(f\d)'", header)
            if b"'descr': '|O'" in header:
                self.add_value(label, list(load_pickles(stream)))
            self.parts[label].add_array(Array(kind[1].decode() if kind else "", header, stream.read()))
        elif name.endswith(".safetensors"):
            entries = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
            self.add_value(label, entries.pop("__metadata__", None))
            for key, entry in sorted(entries.items(), key=lambda pair: pair[1]["data_offsets"]):
                first, end = entry["data_offsets"]
                self.parts[f"{label}.{key}"].add_array(Array(entry["dtype"], entry["shape"], stream.read(end - first)))
        elif "tfevents" in name:
            self.add_events(label, stream)
        else:
            self.add_bytes(label, stream)

    def add_bytes(self, label: str, stream: IO[bytes]) -> None:
        part = self.parts[label]
        while piece := stream.read(PIECE):
            part.frame.update(piece)


def parts_of(path: str) -> dict[str, Part]:
    with open(path, "rb") as stream:
        try:
            (contents := Contents()).add_file("", os.path.basename(path), stream)
        except Exception:  # cut short, or not what it seems: then every byte counts
            stream.seek(0)
            (contents := Contents()).add_bytes("", stream)
    return contents.parts


if __name__ == "__main__":
    sys.setrecursionlimit(10_000)
    with open("parts", "w", encoding="ascii") as answer:
        for number, name in enumerate(Path("binaries").read_bytes().split(b"\0")[:-1]):
            for label, part in parts_of(os.fsdecode(name)).items():
                print(number, part.line(), ascii(label.lstrip("."))[1:-1], file=answer)
