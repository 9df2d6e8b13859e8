"""Answers request.json in the current folder with `answer`. src/cli/fix/candidates.c is the other side."""

from __future__ import annotations

import gc
import json
import sys
from pathlib import Path
from typing import Any

from caulk._documents import encode
from caulk.fix.candidate import Candidate
from caulk.fix.facts import Evidence
from caulk.fix.package import root_of
from caulk.fix.project import Unpatchable
from caulk.fix.rules import RULES, SUIT_A_PACKAGE, SUIT_ANY_CALLER, Rule
from caulk.fix.sources import is_users


def write_versions(candidate: Candidate, folder: Path, number: int) -> dict[str, Any]:
    entry = candidate.render()
    for version in ("patch", "marked", "control"):
        for index, (path, text) in enumerate(entry[version].items()):
            entry[version][path] = name = f"{version}-{number}-{index}"
            (folder / name).write_bytes(text)
    keys = ("title", "changes", "risk", "remark", "needs_whole_run", "reorders", "is_callers_duty")
    return entry | {key: getattr(candidate, key) for key in keys if getattr(candidate, key)}


def owner_of(files: list[str]) -> dict[str, Any]:
    """Nothing if they are all the user's."""
    roots = {"" if is_users(path) else root_of(path) for path in files}
    return ({"root": max(roots)} if any(roots) else {}) | ({"is_mixed": True} if len(roots) > 1 else {})


def answer(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    reply: dict[str, Any] = {"candidates": []}
    if request["stage"] == "owner":
        return owner_of(request["files"])
    if request["cause"] not in RULES:
        return reply
    try:
        evidence = Evidence(request)
    except Unpatchable as obstacle:
        return reply | {"obstacle": str(obstacle)}
    rules: list[Rule] = [lambda evidence: iter([evidence.probing()])]
    if request["stage"] != "probe":
        evidence.read_probes(folder / "trial" / "seen")
        rules = [rule for rule in RULES[evidence.cause] if rule in SUIT_A_PACKAGE or not evidence.is_upstream]
    installed = evidence.project.sources.installed
    reply |= {"root": root_of(request["kept_at"][0])} if installed else {}
    patches: list[list[bytes]] = []
    for rule in rules:
        # Code of a shape that one rule did not foresee must not cost the other rules' candidates.
        try:
            for candidate in rule(evidence):
                if request["stage"] != "probe" and installed and not candidate.paths() <= installed:
                    continue
                if request["stage"] != "probe" and not installed and rule not in SUIT_ANY_CALLER:
                    candidate.check_outside_callers()
                entry = write_versions(candidate, folder, len(patches))
                if (patch := [(folder / name).read_bytes() for name in entry["patch"].values()]) not in patches:
                    patches.append(patch)
                    reply["candidates"].append(entry)
        except Unpatchable as obstacle:
            reply["obstacle"] = str(obstacle)
        except Exception as error:
            reply["obstacle"] = f"one of caulk's rules failed on this code ({rule.__name__}: {error!r})"
    return reply


if __name__ == "__main__":
    sys.setrecursionlimit(10_000)  # LibCST recurses on long expressions
    gc.disable()  # the trees live to the end, and each collection would walk them
    here = Path.cwd()
    reply = answer(json.loads((here / "request.json").read_bytes()), here)
    (here / "answer").write_bytes(b"".join(encode(reply)))
