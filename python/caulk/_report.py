"""The report as Python objects. Each field is the JSON's key of the same name, which docs/formats.md describes."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from html import escape
from pathlib import Path
from typing import Any, Literal

from caulk import _command


def fields_from(kind: type, data: dict[str, Any], **others: object) -> dict[str, Any]:
    """The arguments of a dataclass: `others`, and for each remaining field the JSON's value, with lists as tuples."""
    values = {each.name: data[each.name] for each in fields(kind) if each.name not in others}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()} | others


@dataclass(frozen=True, repr=False)
class Answer:
    """Something that the executable has said, as text and as JSON."""

    _text: str
    _data: dict[str, Any] = field(hash=False)

    def json(self) -> dict[str, Any]:
        return self._data

    def __repr__(self) -> str:
        return self._text


@dataclass(frozen=True)
class Location:
    file: str
    line: int
    code: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.file.startswith("Cell In[") else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class LibraryLine(Location):
    package: str
    version: str | None


@dataclass(frozen=True)
class Finding:
    severity: Literal["leak", "waste", "note"]
    cause: str
    title: str
    device: str
    bytes: int
    bytes_per_step: int
    holders: tuple[str, ...]
    kept_at: Location | None
    allocated_at: Location | None
    fix: str | None
    accepted: bool
    kept_in: LibraryLine | None = None


def _finding(data: dict[str, Any]) -> Finding:
    places = {key: data[key] and Location(**fields_from(Location, data[key])) for key in ("kept_at", "allocated_at")}
    kept_in = data["kept_in"] and LibraryLine(**fields_from(LibraryLine, data["kept_in"]))
    return Finding(**fields_from(Finding, data, kept_in=kept_in, **places))


@dataclass(frozen=True, repr=False)
class Report(Answer):
    """What a watch saw. `str()` gives the text that `caulk run` prints."""

    verdict: Literal["steady", "growing", "inconclusive"]
    reason: str | None
    ended: str
    steps: int
    bytes_per_step: int
    peak_bytes: int
    findings: tuple[Finding, ...]
    _traces: _command.Traces = field(compare=False)

    @classmethod
    def of_traces(cls, traces: _command.Traces, *options: str) -> Report:
        text, data = _command.run(traces, "report", *options)
        findings = tuple(map(_finding, data["findings"]))
        rate = data["growth"]["bytes_per_step"]
        return cls(
            **fields_from(cls, data, _text=text, _data=data, _traces=traces, findings=findings, bytes_per_step=rate)
        )

    @property
    def faults(self) -> tuple[Finding, ...]:
        """The leaks and wastes that have not been accepted."""
        return tuple(each for each in self.findings if each.severity != "note" and not each.accepted)

    def peak(self) -> str:
        """What the peak is made of, and what would lower it."""
        return _command.run(self._traces, "report", "--peak")[0]

    def table(self, by: Literal["phase", "line", "op", "module"]) -> str:
        return _command.run(self._traces, "report", f"--by={by}")[0]

    def html(self, *, source: bool = True) -> str:
        """The page with charts, as one document. Without `source`, it has no source text and no home folder."""
        return _command.run(self._traces, "report", "--html", "-", *([] if source else ["--no-source"]))[0]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the traces into a folder that has none yet, for any of caulk's commands to read."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        if any(Path(folder).glob("*.caulk")):
            raise FileExistsError(f"{os.fspath(folder)} has the traces of another run")
        _command.save(self._traces, Path(folder))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """The page makes a notebook larger, so it comes only when there is something to look into."""
        if not self.faults and self.ended != "out-of-memory":
            return {"text/plain": str(self)}
        frame = (
            f'<iframe sandbox="allow-scripts" title="caulk" width="100%" height="700" srcdoc="{escape(self.html())}">'
        )
        page = f"<details><summary>Charts, holders and the peak</summary>{frame}</iframe></details>"
        return {"text/plain": str(self), "text/html": f"<pre>{escape(str(self))}</pre>{page}"}
