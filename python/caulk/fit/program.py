"""What a trial saw of the program, which _boot/caulk_survey.py wrote, together with its files."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from caulk.fit.changes import Change
from caulk.fit.sources import Source, key_of

Seen = dict[str, Any]


@dataclass
class Move:
    """One way to turn a knob. src/fit/moves.h says what the fields mean."""

    knob: str
    change: Change
    training: str
    reason: str = ""
    turn: float = 1
    accumulates: bool = False
    setting: str = ""


class Program:
    def __init__(self, survey: Seen, patched: dict[str, str]):
        self.survey, self.patched = survey, patched
        self.inputs: list[Seen] = survey["inputs"]
        self.calls: list[Seen] = survey["calls"]
        self.leader = self.calls[survey["leader"]]
        # The leader is called first, and may be only an embedding.
        self.parts = [call for call in self.calls if call["trains"] == self.leader["trains"]]
        self.backbone = max(self.parts, key=lambda call: (call["model"]["bytes"], call is self.leader))
        self.trains = bool(survey["optimizers"]) or self.leader["is_used"]
        self.evaluations = [call for call in self.calls if not self.trains or call["is_evaluation"]]
        self.sources: dict[str, Source] = {}
        self.scripts: list[Source] = []
        for path in survey["files"]:
            with suppress(OSError, SyntaxError, ValueError):
                self.scripts += [self.source(path)] * bool(self.source(path).tree.body)

    def source(self, path: str) -> Source:
        if path not in self.sources:
            self.sources[path] = Source(path, Path(self.patched.get(path, path)).read_bytes())
        return self.sources[path]

    def settings(self, knob: str) -> list[Seen]:
        return [setting for setting in self.survey["settings"] if setting["knob"] == knob]

    def inputs_for(self, knob: str) -> list[Seen]:
        return [given for given in self.inputs if knob in given["knobs"]]

    def nodes(self) -> Iterator[tuple[Source, ast.AST]]:
        return ((source, node) for source in self.scripts for node in ast.walk(source.tree))

    def calls_named(self, *names: str) -> list[tuple[Source, ast.Call]]:
        """Also through a variable, as after `optimizer_class = torch.optim.AdamW`."""
        assignments = (node for _, node in self.nodes() if isinstance(node, ast.Assign) and key_of(node.value) in names)
        wanted = {*names, *(key_of(node.targets[0]) for node in assignments)} - {""}
        calls = ((source, node) for source, node in self.nodes() if isinstance(node, ast.Call))
        return [(source, call) for source, call in calls if key_of(call.func) in wanted]

    def call_on(self, stack: list[tuple[str, int]], *endings: str) -> tuple[Source, ast.Call] | None:
        """The innermost call on a recorded stack whose name ends so."""
        calls = ((self.source(file), call) for file, line in stack for call in self.source(file).calls_at(line))
        return next(((source, call) for source, call in calls if key_of(call.func).endswith(endings)), None)


def where(source: Source, node: ast.stmt | ast.expr) -> str:
    return f"{os.path.basename(source.path)}:{node.lineno}"
