"""The evidence for one finding: its lines, and what probes saw of the values around them."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import libcst as cst

from caulk.fix.candidate import Candidate
from caulk.fix.project import Project, Unpatchable
from caulk.fix.sources import is_users
from caulk.fix.syntax import code, descendants

PROBED = (
    *(cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.BinaryOperation, cst.UnaryOperation, cst.IfExp),
    *(cst.ListComp, cst.DictComp),
)
Stack = list[tuple[str, int]]
NOT_RUN_AS_CODE = (cst.Import, cst.ImportFrom, cst.Annotation, cst.Decorator, cst.MatchPattern, cst.Parameters)


@dataclass(frozen=True)
class Fact:
    """One kind of value that an expression had."""

    types: tuple[str, ...]
    items: tuple[Fact, ...] = ()
    fields: tuple[str, ...] = ()  # of a dataclass: the names of the items
    is_scalar: bool = False
    has_history: bool = False
    is_leaf: bool = False
    is_pinning: bool = False
    is_iterator: bool = False

    @staticmethod
    def read(entry: dict[str, Any]) -> Fact:
        lists = {key: tuple(entry.get(key, ())) for key in ("types", "fields")}
        return Fact(**{**entry, **lists, "items": tuple(map(Fact.read, entry.get("items", ())))})

    @property
    def is_tensor(self) -> bool:
        return "Tensor" in self.types

    @property
    def is_array(self) -> bool:
        return "ndarray" in self.types


class Evidence:
    def __init__(self, request: dict[str, Any]) -> None:
        self.project = project = Project(request["folder"], request["patched"])
        self.cause: str = request["cause"]
        self.is_leak = request["severity"] == "leak"
        self.holders: list[str] = request["holders"]
        self.holder_words = re.findall(r"\w+", self.holders[0].split("  (")[0]) if self.holders else []
        path, line = request["kept_at"]
        statement = project.statement_at(path, line, self.holder_words)
        if not statement:
            raise Unpatchable("the file has no statement at that line any more")
        self.statement = statement
        made = request.get("allocated_at")
        self.allocation = project.statement_at(*made) if made and is_users(made[0]) else None
        self.probes = self.choose_probes()
        self.seen: dict[cst.CSTNode, set[Fact]] = defaultdict(set)
        self.stacks: dict[cst.CSTNode, list[tuple[Fact, Stack]]] = defaultdict(list)

    def choose_probes(self) -> dict[int, cst.CSTNode]:
        """The same in both of this tool's runs. Those on the keeping line have negative numbers."""
        project = self.project
        regions = [project.unit_of(self.statement), *([self.allocation] if self.allocation else [])]
        if "cycle" in self.holder_words:
            regions += project.calls_of("cycle")
        nodes = dict.fromkeys(node for region in regions for node in descendants(region) if self.can_probe(node))
        return {-n if project.is_inside(node, self.statement) else n: node for n, node in enumerate(nodes, 1)}

    def can_probe(self, node: cst.CSTNode) -> bool:
        project = self.project
        if not isinstance(node, PROBED) or not project.is_read(node):
            return False
        parent = project.parents[node]
        is_callee = isinstance(parent, cst.Call) and parent.func is node and not project.is_inside(node, self.statement)
        is_callee |= isinstance(node, cst.Name) and node.value == "super"
        is_definition = isinstance(parent, (cst.FunctionDef, cst.ClassDef, cst.AsName))
        return not (is_callee or is_definition or any(isinstance(a, NOT_RUN_AS_CODE) for a in project.ancestors(node)))

    def probing(self) -> Candidate:
        candidate = Candidate(self.project, "probes")
        for number, node in self.probes.items():
            candidate.wrap(node, f"__caulk_see__({number}, X)")
        return candidate

    def read_probes(self, path: Path) -> None:
        # The trial was ended without notice, so its last line may be cut short.
        for line in path.read_text().split("\n")[:-1] if path.exists() else ():
            entry = json.loads(line)
            self.project.sources.add_to_program(entry.get("modules", ()))
            self.project.sources.scripts.update(map(self.project.sources.read, entry.get("scripts", ())))
            if node := self.probes.get(entry.get("probe", 0)):
                self.seen[node].add(fact := Fact.read(entry["fact"]))
                self.stacks[node].append((fact, entry["stack"]))
        self.project.focus = self.project.path_of(self.statement)

    def facts(self, node: cst.CSTNode) -> set[Fact]:
        return self.seen.get(node, set())

    def has_type(self, node: cst.CSTNode, *names: str) -> bool:
        return any(name in fact.types for fact in self.facts(node) for name in names)

    def facts_of_name(self, text: str) -> set[Fact]:
        """Wherever that variable or attribute was read."""
        named = (node for node in self.seen if isinstance(node, (cst.Name, cst.Attribute)) and code(node) == text)
        return {fact for node in named for fact in self.seen[node]}

    def callers(self, statement: cst.CSTNode) -> list[cst.CSTNode]:
        """The user's statements that were running when this one did, from the one that called it outwards."""
        stack = next((self.stacks[node][0][1] for node in descendants(statement) if node in self.stacks), [])
        return self.statements_in(stack, statement)

    def statements_in(self, stack: Stack, statement: cst.CSTNode) -> list[cst.CSTNode]:
        found = (self.project.statement_at(path, line) for path, line in stack if is_users(path))
        return [caller for caller in dict.fromkeys(found) if caller and not self.project.is_inside(caller, statement)]
