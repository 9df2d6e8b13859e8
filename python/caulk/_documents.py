"""Reads JSON and TOML for the executable, and hands it the result in the form that src/base/value.h describes.

It is run as a script, by `python -I -S`, so that no module of the user's can be imported.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

TYPE_CHECKING = False  # `typing` would slow the start
if TYPE_CHECKING:
    from typing import Any

LARGEST_MB = {"json": 64, "config": 4}
ENTRY_KEYS = ("cause", "file", "function", "code", "holder", "reason")
TABLE_NAME = r"tool\W+caulk"


class Refusal(Exception):
    """Its arguments are a line's number, or 0, and what is wrong there."""


def encode(value: object, key: str = "") -> Iterator[bytes]:
    """None is left out, and truth becomes 1 or 0."""

    def field(text: str) -> bytes:
        return text.replace("\0", "\ufffd").encode(errors="replace") + b"\0"

    if isinstance(value, (dict, list)):
        yield (b"{" if isinstance(value, dict) else b"[") + field(key) + b"\0"
        for inner, item in value.items() if isinstance(value, dict) else (("", item) for item in value):
            yield from encode(item, inner)
        yield b"."
    elif value is not None:
        yield b'"' + field(key) + field(str(int(value) if isinstance(value, bool) else value))


def read_json(data: bytes) -> object:
    import json

    try:
        return json.loads(data, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        is_cut = not error.doc.rstrip().endswith(("}", "]")) and error.doc.lstrip().startswith(("{", "["))
        raise Refusal(error.lineno, "the file is cut short" if is_cut else f"not JSON: {error.msg}") from None


class Lines:
    """tomllib gives no positions. It keeps the file's order, so each part is looked up after the one before it."""

    def __init__(self, text: str) -> None:
        self.text, self.at, self.line = re.sub(r"(?m)^[ \t]*#.*", "", text), 0, 1

    def find(self, pattern: str) -> int:
        if found := re.compile(pattern).search(self.text, self.at):
            self.line += self.text.count("\n", self.at, found.end())
            self.at = found.end()
        return self.line

    def find_key(self, key: str) -> int:
        return self.find(rf"""{re.escape(key)}(?=["']?[ \t]*[=.\]])""")


def read_entry(value: object, lines: Lines, has_header: bool) -> dict[str, object]:
    """The executable checks the cause and the size, and so gets their lines."""
    if isinstance(value, str):
        return {"cause": value, "line": lines.find(re.escape(value)), "cause line": lines.line}
    if not isinstance(value, dict):
        raise Refusal(lines.line, "an entry of `accept` is the name of a cause, or a table")
    entry: dict[str, object] = {"line": lines.line if has_header else lines.find(r"\{|accept(?=\W*\]\])")}
    for key, item in value.items():
        line = lines.find_key(key)
        if key == "line" or (key == "file" and re.search(r":\d[^:]*$", str(item))):
            raise Refusal(line, "lines move, so give a part of the line as `code`, or put a comment on it")
        if key in ("max-size", "max_size"):
            key = "max-size"
        elif key not in ENTRY_KEYS:
            raise Refusal(line, f"unknown key `{key}`; an entry takes {', '.join(ENTRY_KEYS)} and max-size")
        elif not item or not isinstance(item, str):
            raise Refusal(line, f"`{key}` takes one string that is not empty")
        elif key == "file":
            # As the report would write it, also where it was typed on Windows.
            item = re.sub(r"^(\./)+|/+$", "", item.replace("\\", "/"))
        entry |= {key: str(item), f"{key} line": line}
    if not entry.keys() & set(ENTRY_KEYS) - {"reason"}:
        raise Refusal(
            entry["line"], "this entry would accept everything; give it a cause, file, function, code or holder"
        )
    return entry


def parse_toml(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import site

        site.main()
        sys.path.append(__file__.rsplit("/", 2)[0])  # where pip's --user or --target has put it
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # A fault in a file without the table is not caulk's to report.
        if not re.search(TABLE_NAME, text):
            return {}
        line = re.search(r"at line (\d+)", str(error))
        raise Refusal(int(line[1]) if line else text.rstrip().count("\n") + 1, f"not TOML: {error}") from None


def read_config(data: bytes) -> list[dict[str, object]] | None:
    """The entries of `accept`, or None without a [tool.caulk]."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in data:
        raise Refusal(1, "TOML must be saved as UTF-8, not as UTF-16")
    text = data.decode("utf-8-sig")
    tools = parse_toml(text).get("tool")
    if not isinstance(tools, dict) or "caulk" not in tools:
        return None
    lines, entries = Lines(text), []
    lines.find(TABLE_NAME)
    if not isinstance(tools["caulk"], dict):
        raise Refusal(lines.line, "tool.caulk must be a table: write [tool.caulk]")
    for key, value in tools["caulk"].items():
        lines.find_key(key)
        if key != "accept":
            hint = ", and the gate is set by --fail-on and --max-peak" if key.startswith(("fail", "max")) else ""
            raise Refusal(lines.line, f"unknown key `{key}`; [tool.caulk] takes only `accept`{hint}")
        is_inline = bool(re.compile(r"\W*?=").match(lines.text, lines.at))
        for position, item in enumerate(value if isinstance(value, list) else [value]):
            entries.append(read_entry(item, lines, has_header=not is_inline and not position))
    return entries


def answer(kind: str, path: str) -> bytes:
    """A table with the `document`, or with an `error`."""
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST_MB[kind] * 10**6 + 1)
        if len(data) > LARGEST_MB[kind] * 10**6:
            raise Refusal(0, f"it is larger than the limit of {LARGEST_MB[kind]} MB")
        return b"".join(encode({"document": read_json(data) if kind == "json" else read_config(data)}))
    except OSError as error:
        problem = f"cannot open {path}: {error.strerror}"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = f"{path}:{line}: the file must be saved as UTF-8, not in a code page"
    except RecursionError:
        problem = f"{path}: values are nested too deeply"
    except Refusal as refusal:
        line, words = refusal.args
        problem = f"{path}:{line}: {words}" if line else f"{path}: {words}"
    return b"".join(encode({"error": problem}))


if __name__ == "__main__":
    sys.stdout.buffer.write(answer(*sys.argv[1:]))
