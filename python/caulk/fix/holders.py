"""A holder inside another object, as the user's frames reach it. _boot/caulk_holders.py has looked for it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from caulk.fix.candidate import Candidate
from caulk.fix.flow import Depth, Flow, functions_named
from caulk.fix.project import Project
from caulk.fix.syntax import last_name

# What every module and optimizer has, and that looks at nothing but parameters and modes.
BLIND_METHODS = {"parameters", "named_parameters", "train", "eval", "zero_grad", "requires_grad_", "param_groups"}
BLIND_METHODS |= {"to", "cuda", "cpu", "half", "load_state_dict", "training"}


@dataclass
class Holder:
    trail: list[str]  # the expressions on the way to its owner, from a variable of the frame
    name: str
    emptiers: list[str]  # methods of those, the likeliest first
    needs_import: bool
    is_of_optimizer: bool
    network: str = ""  # where the owner is an nn.Module: the outermost one on the way
    is_buffer: bool = False
    sizes: list[int] = field(default_factory=list)
    facts: set[Any] = field(default_factory=set)

    @property
    def text(self) -> str:
        return f"{self.trail[-1]}.{self.name}"

    @property
    def grows(self) -> bool:
        return len(set(self.sizes)) > 1 and self.sizes[-1] == max(self.sizes) > 2


class Handling(Flow):
    """Follows an object to whatever is done with it, any of which may read what it holds."""

    def follow(self, node: cst.CSTNode, depth: Depth) -> None:
        if call := self.project.call_of(node):
            self.doubt(call)
        elif isinstance(self.project.parents[node], cst.FormattedStringExpression):
            self.doubt(node)
        else:
            super().follow(node, depth)

    def escape(self, node: cst.CSTNode) -> None:
        self.doubt(node)

    def attribute(self, node: cst.Attribute, depth: Depth) -> None:
        if node.attr.value not in BLIND_METHODS and self.project.is_read(node):
            self.doubt(self.project.call_of(node) or node)

    def argument(self, call: cst.Call, node: cst.CSTNode, depth: Depth) -> None:
        if not functions_named(self.project, last_name(call)):
            self.doubt(call)


def uses_of(project: Project, statement: cst.CSTNode, holders: list[Holder]) -> list[cst.CSTNode]:
    """Of the objects through which the statement's frame reaches these holders."""
    ways = (holder.trail[holder.trail[0] == "self" :][:1] for holder in holders if not holder.needs_import)
    variables = (project.variable_at(statement, text) for way in ways for text in way)
    reads = dict.fromkeys(read for variable in variables if variable for read in project.reads(variable))
    return list(Handling(project, reads).doubtful)


def import_roots(candidate: Candidate, near: cst.CSTNode, holders: list[Holder]) -> Candidate:
    for holder in holders:
        if holder.needs_import:
            candidate.imported(near, holder.trail[0])
    return candidate
