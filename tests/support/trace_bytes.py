"""The bytes of docs/formats.md, for tests that look into a trace, or need one which caulk would not write."""

import zlib

HEADER = b"CAULKTRC\1\0\0\0"
STRING, PROCESS, SITE, SAMPLE, GROUP, CENSUS, NATIVE, END = 1, 2, 3, 5, 6, 9, 15, 17


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def frame(kind, payload):
    body = bytes([kind]) + varint(len(payload)) + payload
    return body + zlib.crc32(body).to_bytes(4, "little")


def record(kind, *fields):
    present = sum(1 << position for position, field in enumerate(fields) if field)
    return frame(kind, b"".join(map(varint, [present, *filter(None, fields)])))


def kinds_in(trace):
    at = len(HEADER)
    while at < len(trace):
        yield trace[at]
        last = next(end for end in range(at + 1, len(trace)) if trace[end] < 0x80)
        at = last + 1 + sum((byte & 0x7F) << 7 * n for n, byte in enumerate(trace[at + 1 : last + 1])) + 4


def launcher(status):
    """What `caulk run` records of a program that ends with this status, or with the negative of this signal."""
    return HEADER + record(PROCESS, 1, 0, 3) + record(END, 4 if status < 0 else 1, abs(status))
