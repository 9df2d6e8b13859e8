"""Objects of which each keeps the one before it in an attribute. Cutting one link frees all that lie beyond it."""

from __future__ import annotations

import re
from collections.abc import Iterator

import libcst as cst

from caulk.fix.candidate import Candidate, statement
from caulk.fix.exposure import exposure_of
from caulk.fix.facts import Evidence
from caulk.fix.project import Variable
from caulk.fix.rules.containers import record_reads
from caulk.fix.syntax import calls, code, last_name, targets

CHAIN = re.compile(r"(\w+)\.(\w+)(?: \(repeated\)|\.\2\.\2\b)")


def cut_link(evidence: Evidence) -> Iterator[Candidate]:
    project, kept = evidence.project, evidence.statement
    chain = CHAIN.search(evidence.holders[0]) if evidence.holders else None
    if not chain or not isinstance(kept, cst.Assign) or len(targets(kept)) != 1:
        return
    (head, link), [target] = chain.groups(), targets(kept)
    variable, name = Variable(link, is_attribute=True), code(target)
    is_saved = any(not evidence.is_at(place) for place in exposure_of(project, variable).places)
    if is_saved or project.is_named_in_a_string(link) or evidence.has_unread_files:
        return
    candidates = []
    if last_name(target) == link and calls(kept.value, "deepcopy"):
        title = f"let go of the old `{name}` before the copy is made"
        candidates.append(Candidate(project, title).insert_before(kept, statement(f"{name} = None")))
    elif last_name(target) == head:
        near = f"{name}.{link}"
        for cut, line in (
            (near, f"{near} = None"),
            (f"{near}.{link}", f"if {near} is not None:\n    {near}.{link} = None"),
        ):
            title = f"cut the chain at `{cut}`, since nothing reads beyond it"
            candidates.append(Candidate(project, title).insert_after(kept, statement(line)))
    for candidate in candidates:
        candidate.needs_whole_run = "the run was cut short, and something may go back along the chain later"
        yield record_reads(candidate, project.reads(variable))
