"""Answers request.json in the current folder with answer.json. src/cli/fix/candidates.c is the other side."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from caulk.fix.candidate import Candidate
from caulk.fix.facts import Evidence
from caulk.fix.project import Unpatchable
from caulk.fix.rules import RULES


def candidates(request: dict[str, Any], folder: Path) -> Iterator[Candidate]:
    if request["cause"] not in RULES:
        return
    evidence = Evidence(request)
    if request["stage"] == "probe":
        yield evidence.probing()
        return
    evidence.read_probes(folder / "trial" / "seen")
    for rule in RULES[evidence.cause]:
        yield from rule(evidence)


def answer(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    entries: list[dict[str, Any]] = []
    patches = []
    try:
        for candidate in candidates(request, folder):
            entry = candidate.render()
            if entry["patch"] in patches:
                continue
            patches.append(dict(entry["patch"]))
            for version in ("patch", "marked", "control"):
                for number, (path, text) in enumerate(entry[version].items()):
                    entry[version][path] = name = f"{version}-{len(entries)}-{number}"
                    (folder / name).write_bytes(text)
            for key in ("title", "changes", "risk", "remark", "needs_whole_run", "reorders"):
                if getattr(candidate, key):
                    entry[key] = getattr(candidate, key)
            entries.append(entry)
    except Unpatchable as obstacle:
        return {"candidates": entries, "obstacle": str(obstacle)}
    return {"candidates": entries}


if __name__ == "__main__":
    sys.setrecursionlimit(10_000)  # LibCST recurses on long expressions
    here = Path.cwd()
    reply = answer(json.loads((here / "request.json").read_bytes()), here)
    (here / "answer.json").write_bytes(json.dumps(reply, ensure_ascii=False).encode())
