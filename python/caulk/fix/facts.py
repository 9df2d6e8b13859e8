"""The evidence for one finding: its lines, and what probes saw of the values around them."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import libcst as cst

from caulk.fix import package
from caulk.fix.candidate import Candidate, expression
from caulk.fix.excerpts import Interest
from caulk.fix.holders import Holder
from caulk.fix.project import Project, Unpatchable
from caulk.fix.sources import is_users
from caulk.fix.syntax import calls, code, descendants, find, receiver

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
    methods: tuple[str, ...] = ()  # that may make it let go of something
    is_scalar: bool = False
    has_history: bool = False
    is_leaf: bool = False
    is_pinning: bool = False
    is_iterator: bool = False
    learns: bool = False  # a module whose weights have changed since it was first seen
    is_compiled: bool = False  # made inside torch.compile

    @staticmethod
    def read(entry: dict[str, Any]) -> Fact:
        lists = {key: tuple(entry.get(key, ())) for key in ("types", "fields", "methods")}
        return Fact(**{**entry, **lists, "items": tuple(map(Fact.read, entry.get("items", ())))})

    @property
    def is_tensor(self) -> bool:
        return "Tensor" in self.types

    @property
    def is_array(self) -> bool:
        return "ndarray" in self.types


@dataclass
class LookUp:
    """One place that reads a container by key."""

    is_list: bool
    earlier: set[cst.CSTNode] = field(default_factory=set)  # the places that had read one of its items just before


class Evidence:
    def __init__(self, request: dict[str, Any]) -> None:
        self.project = project = Project(request["folder"], request["patched"])
        self.cause: str = request["cause"]
        self.is_leak = request["severity"] == "leak"
        self.bytes_per_step: int = request.get("bytes_per_step", 0)
        self.holders: list[str] = request["holders"]
        self.holder_words = re.findall(r"\w+", self.holders[0].split("  (")[0]) if self.holders else []
        self.all_holder_words = re.findall(r"\w+", " ".join(holder.split("  (")[0] for holder in self.holders))
        self.calls_library: bool = request.get("calls_library", False)  # whose own line keeps the memory
        self.is_upstream: bool = request.get("is_upstream", False)  # the keeping line is that one
        path, line = request["kept_at"]
        if self.is_upstream:
            project.sources.installed.add(path)
            project.interest = Interest(path, line, set(self.all_holder_words))
        statement = project.statement_at(path, line, self.holder_words)
        if not statement:
            raise Unpatchable("the file has no statement at that line any more")
        self.statement = statement
        self.has_unread_files = self.is_upstream and not self.admit_package(path)
        made = request.get("allocated_at")
        self.allocation = project.statement_at(*made) if made and is_users(made[0]) and not self.is_upstream else None
        self.probes = self.choose_probes()
        self.seen: dict[cst.CSTNode, set[Fact]] = defaultdict(set)
        self.stacks: dict[cst.CSTNode, list[tuple[Fact, Stack]]] = defaultdict(list)
        self.reached: dict[cst.CSTNode, dict[str, Holder]] = defaultdict(dict)  # from each running statement
        self.watched = self.choose_watched()
        self.look_ups: dict[cst.CSTNode, LookUp] = {}
        self.pending: set[cst.CSTNode] = set()  # the calls that start tasks which outlive many later ones
        adds = [call for call in calls(statement, "append") if len(call.args) == 1 and not call.args[0].star]
        self.store = next((c for c in adds if receiver(c) and not find(c.func, cst.Call)), None)
        # What held when items were added by that call: any, and those that were later taken out.
        self.stored: list[dict[str, bool]] = []
        self.left: list[dict[str, bool]] = []

    def admit_package(self, path: str) -> bool:
        """The files that name the holder. False if they are too many."""
        names = {name.value for name in find(self.statement, cst.Name)} & set(self.all_holder_words)
        others = package.files_naming(path, names - {"self"})
        self.project.sources.installed.update(others[: package.MAX_FILES])
        self.project.sources.add_to_program(others[: package.MAX_FILES])
        return len(others) <= package.MAX_FILES

    def choose_watched(self) -> dict[str, cst.CSTNode]:
        """The holder where it is read by key, and the starts of tasks. They are known by their places."""
        project = self.project
        if not self.cause.endswith(("-stored", "-kept", "-fragmented")) or self.is_upstream:
            return {}
        named = (read for word in dict.fromkeys(self.holder_words) for read in project.references(word))
        starts = (call for name in ("create_task", "ensure_future") for call in project.calls_of(name))
        found = (*filter(project.look_up_in, named), *starts)
        runnable = (node for node in found if not any(isinstance(a, NOT_RUN_AS_CODE) for a in project.ancestors(node)))
        return {f"{project.where(node)}:{project.positions[node].end.column}": node for node in runnable}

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
        for place, node in self.watched.items():
            watcher = "start" if isinstance(node, cst.Call) else "look_up"
            candidate.wrap(node, f"__caulk_items__.{watcher}({place!r}, X)")
        if self.store:
            container = cst.parse_expression(code(receiver(self.store) or self.store))
            template = "__caulk_items__.store(C, X)"
            candidate.rewrite(self.store.args[0].value, lambda old: expression(template, C=container, X=old))
        on_the_line = [node for number, node in self.probes.items() if number < 0]
        if on_the_line and not self.is_upstream:
            paths = " ".join(holder.split("  (")[0] for holder in self.holders)
            candidate.wrap(on_the_line[0], f"__caulk_holders__.survey({paths!a}, X)")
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
            elif "zero_gradient" in entry:
                self.project.unweighted.add(self.probes[entry["zero_gradient"]])
            elif "holder" in entry:
                self.read_holder(entry)
            else:
                self.read_item(entry)
        self.project.focus = self.project.path_of(self.statement)

    def read_holder(self, entry: dict[str, Any]) -> None:
        path, line = entry["at"]
        if statement := self.project.statement_at(path, line, self.holder_words):
            new = Holder(**entry["holder"])
            holder = self.reached[statement].setdefault(new.text, new)
            holder.facts.add(Fact.read(entry["fact"]))
            holder.sizes += [entry["size"]] if entry["size"] is not None else []

    def read_item(self, entry: dict[str, Any]) -> None:
        if read := self.watched.get(entry.get("read", "")):
            look_up = self.look_ups.setdefault(read, LookUp(entry["is_list"]))
            look_up.earlier.update([self.watched[entry["after"]]] if entry["after"] else [])
        self.pending.update([self.watched[entry["pending"]]] if "pending" in entry else [])
        self.stored += [entry["stored"]] if "stored" in entry else []
        self.left += [entry["left"]] if "left" in entry else []

    def is_at(self, node: cst.CSTNode) -> bool:
        return self.project.is_inside(node, self.statement)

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
