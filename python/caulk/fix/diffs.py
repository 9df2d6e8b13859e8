"""Makes the unified diffs of a patch. It answers `versions` in the current folder, for src/cli/trials/diffs.c."""

from __future__ import annotations

import difflib
import io
import re
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path

Hunk = Sequence[tuple[str, int, int, int, int]]  # difflib's opcodes


class Version:
    """A file's lines as git counts them, and the same lines with their secrets masked."""

    def __init__(self, text: bytes, masked: bytes) -> None:
        self.exact, self.masked = io.BytesIO(text).readlines(), io.BytesIO(masked).readlines()
        self.masked += [b"***\n"] * (len(self.exact) - len(self.masked))  # the search for secrets ends at a NUL
        try:
            self.encoding = tokenize.detect_encoding(io.BytesIO(text).readline)[0].removesuffix("-sig")
        except SyntaxError:
            self.encoding = "utf-8"

    def lines(self, start: int, end: int, is_exact: bool) -> list[bytes]:
        if is_exact:
            return self.exact[start:end]
        return [line.decode(self.encoding, "replace").encode() for line in self.masked[start:end]]

    def count_secrets(self, start: int, end: int) -> int:
        return sum(self.exact[n] != self.masked[n] for n in range(start, end))


def header(marks: bytes, name: bytes) -> bytes:
    escaped = re.sub(rb'[\0-\x1f"\\\x7f]', lambda found: b"\\%03o" % found[0][0], name)
    if escaped != name:
        return b'%s "%s"\n' % (marks, escaped)
    # The tab tells where a name with spaces ends.
    return b"%s %s%s\n" % (marks, name, b"\t" * (b" " in name))


class Change:
    def __init__(self, name: bytes, before: Version, after: Version) -> None:
        self.name, self.before, self.after = name, before, after

    def count_secrets(self, hunks: Sequence[Hunk]) -> int:
        parts = (part for hunk in hunks for part in hunk)
        return sum(self.before.count_secrets(*part[1:3]) + self.after.count_secrets(*part[3:]) for part in parts)

    def hunks(self, context: int) -> Sequence[Hunk]:
        """With less context where that leaves a secret out. git needs only the one line after each change."""
        matcher, end = difflib.SequenceMatcher(None, self.before.exact, self.after.exact), len(self.before.exact)
        changes = [part for part in matcher.get_opcodes() if part[0] != "equal"]
        choices: list[Sequence[Hunk]] = [list(matcher.get_grouped_opcodes(n)) for n in range(context, 0, -1)]
        # It cannot place a bare addition after a file's only line.
        if end > 1:
            ends = [(part, part[2], part[4], int(part[2] < end)) for part in changes]
            choices.append([[part, ("equal", i, i + more, j, j + more)] for part, i, j, more in ends])
        return min(choices, key=self.count_secrets)

    def lines(self, hunks: Sequence[Hunk], is_exact: bool) -> Iterator[bytes]:
        if hunks:
            yield header(b"---", b"a/" + self.name) + header(b"+++", b"b/" + self.name)
        for hunk in hunks:
            old, new = range(hunk[0][1], hunk[-1][2]), range(hunk[0][3], hunk[-1][4])
            yield b"@@ -%d,%d +%d,%d @@\n" % (old.start + bool(old), len(old), new.start + bool(new), len(new))
            for kind, i, i_end, j, j_end in hunk:
                signed = [(b" " if kind == "equal" else b"-") + line for line in self.before.lines(i, i_end, is_exact)]
                signed += [b"+" + line for line in self.after.lines(j, j_end, is_exact) if kind != "equal"]
                for line in signed:
                    yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def read_changes(request: io.BytesIO) -> Iterator[Change]:
    """Each has five fields, and each of those its size on a line before it."""
    fields = [request.read(int(size)) for size in iter(request.readline, b"")]
    for at in range(0, len(fields), 5):
        name, before, before_masked, after, after_masked = fields[at : at + 5]
        yield Change(name, Version(before, before_masked), Version(after, after_masked))


def answer(changes: Iterator[Change]) -> dict[str, bytes]:
    files = dict.fromkeys(["exact.diff", "shown.diff", "brief.diff", "secrets"], b"")
    for change in changes:
        hunks = change.hunks(3)
        files["exact.diff"] += b"".join(change.lines(hunks, is_exact=True))
        files["shown.diff"] += b"".join(change.lines(hunks, is_exact=False))
        files["brief.diff"] += b"".join(change.lines(change.hunks(1), is_exact=False))
        if change.count_secrets(hunks):
            files["secrets"] = b"yes"
    return files


if __name__ == "__main__":
    for file, contents in answer(read_changes(io.BytesIO(Path("versions").read_bytes()))).items():
        Path(file).write_bytes(contents)
