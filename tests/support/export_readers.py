"""Runs `caulk export`, and reads each format as its viewer would."""

import csv
import io
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema


def export(workspace, format, *trace):
    run = workspace.caulk("export", "--format", format, "-o", f"out.{format}", *trace)
    assert (run.status, run.stdout, run.stderr) == (0, "", "")
    return (workspace.folder / f"out.{format}").read_bytes()


def assert_refused(run, words):
    assert run.status == 2
    assert not run.stdout
    assert len(run.stderr.splitlines()) == 1
    assert words in run.stderr


@dataclass
class Process:
    pid: int
    counters: dict = field(default_factory=lambda: defaultdict(list))  # (nanoseconds, value) by track
    events: dict = field(default_factory=lambda: defaultdict(list))  # arguments and "name" by track

    def values(self, counter):
        return [value for _, value in self.counters[counter]]

    def named(self, name):
        return [event for events in self.events.values() for event in events if event["name"] == name]


def read_perfetto(data):
    """The processes by name. It checks what the viewer relies on."""
    trace = schema.Trace.FromString(data)
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == len(data)
    processes, tracks, owners, open_slices = {}, {}, {}, Counter()
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid not in tracks
            tracks[track.uuid] = track
            if track.HasField("process"):
                owners[track.uuid] = processes[track.process.process_name] = Process(track.process.pid)
            continue
        event = packet.track_event
        track = tracks[event.track_uuid]
        process = owners[track.parent_uuid]
        assert packet.HasField("timestamp")
        assert (event.type == event.TYPE_COUNTER) == track.HasField("counter")
        open_slices[track.uuid] += (event.type == event.TYPE_SLICE_BEGIN) - (event.type == event.TYPE_SLICE_END)
        if event.type == event.TYPE_COUNTER:
            process.counters[track.name].append((packet.timestamp, event.counter_value))
        elif event.type != event.TYPE_SLICE_END:
            arguments = {note.name: getattr(note, note.WhichOneof("value")) for note in event.debug_annotations}
            process.events[track.name].append(arguments | {"name": event.name})
    assert not any(open_slices.values())
    return processes


def read_csv(data):
    assert data.endswith(b"\r\n")
    header, *rows = csv.reader(io.StringIO(data.decode(), newline=""), strict=True)
    return [dict(zip(header, row, strict=True)) for row in rows]


def place(frames):
    return frames and f"{os.path.basename(frames[-1]['filename'])}:{frames[-1]['line']}"


def moments(snapshot, device=0):
    """The name and the live blocks of each moment. It checks that the history leads to the final segments."""
    blocks, segments, found = {}, {}, []
    for event in snapshot["device_traces"][device]:
        match event["action"]:
            case "segment_alloc":
                assert all(event["addr"] >= start + size for start, size in segments.items())
                segments[event["addr"]] = event["size"]
            case "alloc":
                assert segments[event["addr"]] == event["size"] > 0
                blocks[event["addr"]] = event
            case "free_completed":
                assert blocks.pop(event["addr"])["size"] == event["size"]
            case "segment_free":
                assert segments.pop(event["addr"]) == event["size"]
            case "snapshot":
                found.append((event["user_metadata"], list(blocks.values())))
    final = [segment for segment in snapshot["segments"] if segment["device"] == device]
    assert {segment["address"]: segment["total_size"] for segment in final} == segments
    assert {block["address"] for segment in final for block in segment["blocks"]} == set(blocks)
    return found


def total(blocks, **where):
    described = [block | {"place": place(block["frames"])} for block in blocks]
    return sum(block["size"] for block in described if where.items() <= block.items())
