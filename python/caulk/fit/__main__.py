"""Answers request.json in the current folder with `answer`. src/cli/fit/proposals.c is the other side.

It lists the moves or, if the request has `chosen`, makes those.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from caulk._documents import encode
from caulk.fit.changes import Change, Conflict, make
from caulk.fit.moves import all_of
from caulk.fit.program import Move, Program


def describe(move: Move) -> dict[str, Any]:
    # Moves that differ only in their numbers work or fail together.
    family = move.knob + re.sub(r"(?<![:\d])\d+", "", move.change.label)
    return vars(move) | {"change": move.change.label, "family": family, "turn": round(move.turn * 1e6)}


def answer(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    survey = json.loads((folder / "fit-survey.json").read_bytes())
    moves = all_of(Program(survey, request["patched"])) if survey["calls"] else []
    if "chosen" not in request:
        return {"moves": list(map(describe, moves))}
    try:
        files, words, variables = make(sum((moves[n].change for n in request["chosen"]), Change("")), request["words"])
    except Conflict as conflict:
        return {"obstacle": str(conflict)}
    for number, data in enumerate(files.values()):
        (folder / f"changed-{number}").write_bytes(data)
    names = {path: f"changed-{number}" for number, path in enumerate(files)}
    return {"files": names, "words": words, "environment": variables}


if __name__ == "__main__":
    here = Path.cwd()
    (here / "answer").write_bytes(b"".join(encode(answer(json.loads((here / "request.json").read_bytes()), here))))
