"""Holders that belong to a library, which has its own way to let go."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from caulk.fix.candidate import Candidate, expression, statement
from caulk.fix.facts import Evidence
from caulk.fix.flow import origins_of
from caulk.fix.project import Variable
from caulk.fix.rules.containers import record_reads
from caulk.fix.rules.endings import POOL_MAPS
from caulk.fix.syntax import calls, code, descendants, find, last_name, mentions, receiver, targets

QUEUE_LENGTH = 4
TASKS_AT_A_TIME = 32
TAKE_OPEN_FIGURES = ("show", "get_fignums", "get_figlabels", "get_all_fig_managers")
# The smaller costs more time, and is for a heap that middling blocks still split.
MAPPED_SIZES = {"large": 65536, "large and middling": 16384}
ALLOCATORS = ("malloc", "calloc", "aligned_alloc", "strdup", "strndup")
# Given a pointer, these keep no reference to its memory.
COPIERS = ("memmove", "memset", "string_at", "wstring_at", "astype", "copy", "clone", "tobytes", "tolist")


def close_figure(evidence: Evidence) -> Iterator[Candidate]:
    project, kept = evidence.project, evidence.statement
    if "Gcf" not in evidence.holder_words:
        return
    candidate = Candidate(project, f"close the figure of {project.where(kept)} after its last use there")
    pyplot = candidate.imported(kept, "matplotlib.pyplot", "plt")
    names = [code(target) for target in targets(kept)]
    made = getattr(kept, "value", kept)
    figure = names[0] if names and last_name(made) in ("figure", "subplots", "subplot_mosaic") else ""
    last = project.last_use(kept, lambda line: mentions(line, pyplot, *names))
    candidate.insert_last(last, statement(f"{pyplot}.close({figure})"), lambda ending: bool(find(ending, cst.Call)))
    for call in (call for name in TAKE_OPEN_FIGURES for call in project.calls_of(name)):
        is_counted = last_name(project.enclosing(call, cst.Call) or call) == "len"
        if project.origin(call).startswith("matplotlib.") and not is_counted and not project.is_inside(call, last):
            candidate.changes = f"`{code(call.func)}()` at {project.where(call)} then no longer has these figures"
    yield candidate


def repeat_without_saving(evidence: Evidence) -> Iterator[Candidate]:
    project = evidence.project
    for call in project.calls_of("cycle") if "cycle" in evidence.holder_words else ():
        if len(call.args) != 1 or project.definitions_of("cycle"):
            continue
        source = call.args[0].value
        candidate = Candidate(
            project,
            f"go through `{code(source)}` again at its end, in place of saving all of it",
            remark=f"this run never reaches the end of `{code(source)}`; one that does will draw from it anew",
            needs_whole_run=f"the run was cut short, and a second pass through `{code(source)}` may differ",
        )
        tools = candidate.imported(call, "itertools")
        is_used_up = any(fact.is_iterator for fact in evidence.facts(source))
        if is_used_up and not isinstance(source, (cst.Call, cst.GeneratorExp)):
            continue
        again = f"X for _ in {tools}.count()" if is_used_up else f"{tools}.repeat(X)"
        yield candidate.replace(call, expression(f"{tools}.chain.from_iterable({again})", X=source))


def bound_queue(evidence: Evidence) -> Iterator[Candidate]:
    project = evidence.project
    for put in calls(evidence.statement, "put"):
        queue = receiver(put)
        if not queue or not evidence.has_type(queue, "Queue", "SimpleQueue"):
            continue
        variables = [v for v in (project.variable(queue), *(Variable(word) for word in evidence.holder_words)) if v]
        values = (s.value for v in variables for s in project.assignments(v))
        made = [c for c in values if isinstance(c, cst.Call) and last_name(c) == "Queue" and not c.args]
        unbounded = [call for call in project.calls_of("Queue") if not call.args]
        for call in (made or unbounded)[:1] if project.calls_of("get") else ():
            yield Candidate(
                project,
                f"let the producer wait once `{code(queue)}` has {QUEUE_LENGTH} items",
                needs_whole_run="the run was cut short, and a producer that waits could keep the program from ending",
            ).rewrite(call, lambda old: expression(f"X(maxsize={QUEUE_LENGTH})", X=old.func))


def map_in_parts(evidence: Evidence) -> Iterator[Candidate]:
    """Only in a loop's header, where nothing else can be asked of the iterator, and the pool is open until its end."""
    project, loop = evidence.project, evidence.statement
    if not isinstance(loop, cst.For) or calls(loop.body, "close", "terminate", "shutdown"):
        return
    for call in filter(receiver, calls(loop.iter, *POOL_MAPS)):
        # Further inputs would begin anew with each part, and so would a timeout.
        if [arg.keyword and arg.keyword.value for arg in call.args] not in ([None] * 2, [None, None, "chunksize"]):
            continue
        inputs = call.args[1].value
        tasks, parts, part = (project.fresh_name(loop, name) for name in ("tasks", "parts", "part"))
        candidate = Candidate(project, f"give the pool {TASKS_AT_A_TIME} inputs at a time")
        candidate.remark = "the workers rest while the last results of each part are read"
        tools = candidate.imported(loop, "itertools")
        cutting = f"{parts} = iter(lambda: list({tools}.islice({tasks}, {TASKS_AT_A_TIME})), [])"
        candidate.insert_before(loop, statement(f"{tasks} = iter(X)", X=inputs), statement(cutting))
        candidate.replace(inputs, cst.Name(part)).wrap(call, f"{tools}.chain.from_iterable(X for {part} in {parts})")
        if any(isinstance(node, (cst.Break, cst.Return)) for node in descendants(loop.body)):
            candidate.remark += ", and inputs after the loop's end are no longer worked on"
        yield candidate


def reset_metric(evidence: Evidence) -> Iterator[Candidate]:
    """torchmetrics keeps every batch for compute(). A call of the metric gives that batch's value without them."""
    project, kept = evidence.project, evidence.statement
    for call in find(kept, cst.Call):
        metric = receiver(call) if last_name(call) == "update" else call.func
        variable = project.variable(metric) if metric else None
        if not metric or not variable or not evidence.has_type(metric, "Metric", "MetricCollection"):
            continue
        everywhere = project.calls_of("compute")
        # An attribute keeps its name. Any other variable may be computed under another.
        computed = [c for c in everywhere if not variable.is_attribute or last_name(receiver(c) or c) == variable.name]
        handed = origins_of(project, variable)
        names = filter(None, (variable, *map(project.variable, handed)))
        uses = (project.parents[read] for name in names for read in project.reads(name) if read not in handed)
        if computed:
            owner = receiver(computed[-1]) or metric
            candidate = Candidate(project, f"reset `{code(owner)}` where it is computed")
            candidate.is_callers_duty = True
            candidate.risk = candidate.needs_whole_run = "each value then covers only the batches since the last one"
            candidate.insert_last(computed[-1], statement("X.reset()", X=owner), lambda _: True)
            yield record_reads(candidate, [*everywhere])
        elif all(isinstance(use, cst.Call) or last_name(use) in ("update", "to", "reset") for use in uses):
            title = f"reset `{code(metric)}` after each call, since nothing computes it over all batches"
            candidate = Candidate(project, title).insert_last(kept, statement("X.reset()", X=metric), lambda _: True)
            yield record_reads(candidate, [call, *everywhere])


def free_accelerator(evidence: Evidence) -> Iterator[Candidate]:
    project = evidence.project
    prepared = [call for line in project.block_of(evidence.statement) for call in calls(line, "prepare")]
    accelerator = receiver(prepared[0]) if prepared else None
    if accelerator and evidence.has_type(accelerator, "Accelerator"):
        candidate = Candidate(
            project, f"have `{code(accelerator)}` forget the finished model before it prepares the next"
        )
        if saved := project.calls_of("save_state"):
            candidate.changes = f"the checkpoint at {project.where(saved[0])} then has only the latest model"
        yield candidate.insert_before(prepared[0], statement("X.free_memory()", X=accelerator))


def return_no_predictions(evidence: Evidence) -> Iterator[Candidate]:
    """Lightning gathers every batch's result for the caller of predict(), also for one that drops them."""
    project, kept = evidence.project, evidence.statement
    call = kept.value if isinstance(kept, cst.Expr) and "_predictions" in evidence.holder_words else None
    if isinstance(call, cst.Call) and last_name(call) == "predict" and "return_predictions" not in code(call):
        candidate = Candidate(project, "have `predict` return nothing, since its result is not used")
        candidate.is_callers_duty = True
        candidate.needs_whole_run = "the run was cut short, and a callback may read the predictions at the end"
        yield candidate.add_argument(call, "return_predictions", "False")


def pack_into_array(evidence: Evidence) -> Iterator[Candidate]:
    """A worker copies each page on which it touches a reference count, and an array has only one."""
    project = evidence.project
    name = next((w for w in reversed(evidence.holder_words) if mentions(evidence.statement, w, f"self.{w}")), "")
    nodes = [
        n for n in descendants(evidence.statement) if isinstance(n, (cst.Name, cst.Attribute)) and last_name(n) == name
    ]
    variable = project.variable(nodes[0]) if nodes else None
    for assignment in project.assignments(variable)[-1:] if variable else ():
        assert variable and assignment.value
        target, value = targets(assignment)[0], assignment.value
        candidate = Candidate(project, f"keep `{code(target)}` as one array")
        if isinstance(value, cst.Call) and last_name(value) == "tolist":
            candidate.rewrite(value, lambda old: old.func.value)
        elif evidence.has_type(nodes[0], "list"):
            numpy = candidate.imported(assignment, "numpy", "np")
            filling = [
                line
                for line in project.lines_after(assignment)
                if calls(line, "append", "extend") and mentions(line, code(target))
            ]
            if filling:
                candidate.insert_after(filling[-1], statement(f"X = {numpy}.array(X)", X=target))
            else:
                candidate.wrap(value, f"{numpy}.array(X)")
        else:
            continue
        unknown = [r for r in project.reads(variable) if code(project.parents[project.parents[r]]) != f"len({code(r)})"]
        yield candidate.require_runs(unknown, "it may need a list")


def free_buffer(evidence: Evidence) -> Iterator[Candidate]:
    """Only where every use copies, since a trial need not notice a read of freed memory."""
    project, kept = evidence.project, evidence.statement
    call = getattr(kept, "value", None)
    library = receiver(call) if isinstance(call, cst.Call) and last_name(call) in ALLOCATORS else None
    pointer = next(iter(targets(kept)), None)
    variable = project.variable(pointer) if isinstance(pointer, cst.Name) else None
    if not library or not variable or not pointer:
        return
    reads = project.reads(variable)
    consumers = [[last_name(a) for a in project.ancestors(read) if isinstance(a, cst.Call)] for read in reads]
    if not all({*COPIERS, "free"} & set(names) for names in consumers):
        return
    used = [read for read, names in zip(reads, consumers, strict=True) if "free" not in names]
    uses = [line for line in project.lines_after(kept) if any(project.is_inside(read, line) for read in used)]
    if not all(any(project.is_inside(read, line) for line in uses) for read in used):
        return
    candidate = Candidate(project, f"free `{code(pointer)}` after its last use")
    for read in reads:
        if read not in used:
            candidate.remove(project.small_statement_of(read))
    is_typed = "free.argtypes" in code(project.module_of(kept)) or any(evidence.has_type(r, "_Pointer") for r in reads)
    argument = "P" if is_typed else f"{candidate.imported(kept, 'ctypes')}.c_void_p(P)"
    last = project.last_use(kept, uses.__contains__)
    yield candidate.insert_last(last, statement(f"L.free({argument})", L=library, P=pointer), lambda _: True)


def map_large_blocks(evidence: Evidence) -> Iterator[Candidate]:
    """With a fixed threshold, glibc maps each large block apart, and small ones cannot split its place."""
    project = evidence.project
    outermost = [evidence.statement, *evidence.callers(evidence.statement)][-1]
    lines = project.module_of(outermost).body
    imports = [line for line in lines if isinstance(line, cst.SimpleStatementLine) and "import " in code(line)]
    imports = [line for line in imports if project.number_of(line) < project.number_of(outermost)]
    for blocks, size in MAPPED_SIZES.items() if imports else ():
        candidate = Candidate(project, f"have glibc map {blocks} blocks apart from the heap")
        candidate.remark = "large CPU tensors get slower to allocate; writing into one made before the loop is faster"
        test = f'{candidate.imported(outermost, "platform")}.libc_ver()[0] == "glibc"'
        call = f"{candidate.imported(outermost, 'ctypes')}.CDLL(None).mallopt(-3, {size})"
        new = statement(f"if {test}:\n    {call}  # M_MMAP_THRESHOLD: keeps the heap from fragmenting")
        yield candidate.insert_after(imports[-1], new.with_changes(leading_lines=[cst.EmptyLine(indent=False)]))
