"""Uses the Python API as a program would, many times in one process. Prints each check's failure, or null, as JSON."""

import ctypes
import gc
import json
import os
import re
import sys
import threading
import time
import traceback
import warnings
import weakref
from pathlib import Path

import caulk


def raises(kind, words, function, *arguments):
    try:
        function(*arguments)
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"{function} raised nothing")


def line_of(mark):
    [number] = [n for n, line in enumerate(Path(__file__).read_text().splitlines(), 1) if line.endswith(f"# {mark}")]
    return number


def runs():
    return list(Path(os.environ["XDG_CACHE_HOME"]).glob("caulk/runs/*"))


class Trainer:
    def __init__(self):
        import torch

        self.model = torch.nn.Sequential(torch.nn.Linear(100, 500), torch.nn.ReLU(), torch.nn.Linear(500, 100))
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.data = torch.randn(64, 100)
        self.parameter_bytes = sum(4 * parameter.numel() for parameter in self.model.parameters())

    def train(self, steps, history=None):
        for _ in range(steps):
            output = self.model(self.data)
            self.optimizer.zero_grad()
            output.square().mean().backward()
            self.optimizer.step()
            if history is not None:
                history.append(output.detach())  # keeps


def check_importing_and_marking_start_nothing():
    assert [name for name in sys.modules if name.startswith(("caulk.", "caulk_", "torch"))] == ["caulk._marks"]
    caulk.step()
    with caulk.phase("idle"):
        pass
    assert "caulk._capture" not in sys.modules
    assert all(getattr(caulk, name) for name in caulk.__all__)
    assert "torch" not in sys.modules
    assert (Path(caulk.__file__).parent / "py.typed").exists()


def check_a_watch_without_torch():
    finders = list(sys.meta_path)
    with caulk.watch() as w:
        kept = {"blob": bytearray(3_000_000)}
        assert caulk.why(kept["blob"]).paths == ("kept['blob']",)
    assert sys.meta_path == finders
    assert w.report().verdict == "inconclusive"
    assert "never imported PyTorch" in w.report().reason
    assert "torch" not in sys.modules


def check_torch_imported_inside_the_watch():
    history = []
    with caulk.watch() as w:
        Trainer().train(20, history)
    assert [finding.holders[0].split()[0] for finding in w.report().faults] == ["history[*]"]


def check_a_leak_in_a_model_that_predates_the_watch():
    trainer, history = Trainer(), []
    trainer.train(3, history)
    with caulk.watch() as w:
        trainer.train(12, history)
        early = w.report()
        trainer.train(12, history)
    report = w.report()
    assert (early.ended, early.steps, early.findings[0].cause) == ("running", 12, "tensors-stored"), early
    assert (report.verdict, report.ended, report.steps) == ("growing", "exit", 24), report
    [finding] = report.faults
    assert (finding.severity, finding.cause, finding.kept_at.line) == ("leak", "tensors-stored", line_of("keeps"))
    assert 25_600 <= finding.bytes_per_step <= 27_500
    assert f"--> {finding.kept_at}" in str(report)
    assert report.json()["findings"][0]["title"] == finding.title
    assert report.html().lower().startswith("<!doctype html")
    assert "at the peak" in report.table("line")
    assert "optimizer state" in report.peak()
    raises(caulk.Error, "--by takes", report.table, "colour")
    report.save("saved")
    raises(FileExistsError, "another run", report.save, "saved")


def check_older_storages_are_counted_and_blameless():
    import numpy
    import torch

    gc.collect()
    trainer = Trainer()
    trainer.train(3)
    unused_graph = trainer.model(torch.randn(5000, 100))
    borrowed, dropped = torch.from_numpy(numpy.zeros(4_000_000)), torch.zeros(4_000_000)
    with caulk.watch() as w:
        del borrowed, dropped
        trainer.train(20)
    report = w.report()
    assert (report.verdict, report.findings) == ("steady", ()), report
    [_, steady] = report.json()["peak"]["by"]["phase"]
    # The parameters with their gradients and two moments, the data, and the old graph with its input and output.
    expected = 4 * trainer.parameter_bytes + 2 * 25_600 + 5000 * 700 * 4
    assert abs(steady["after_step"] - expected) < 10_000, (steady, expected)
    assert report.json()["peak"]["parts"]["parameters"] == trainer.parameter_bytes
    assert unused_graph.grad_fn


def check_a_chain_that_began_before_the_watch():
    trainer, total = Trainer(), 0
    w = caulk.watch()
    for step in range(60):
        if step == 10:
            w.start()
        loss = trainer.model(trainer.data).square().mean()
        loss.backward()
        trainer.optimizer.step()
        total += loss  # chains
    w.stop()
    [finding] = w.report().faults
    assert (finding.cause, finding.kept_at.line) == ("graph-accumulated", line_of("chains"))


def check_any_mode_at_the_start():
    import torch

    trainer = Trainer()
    state = torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    with torch.inference_mode(), torch.device("meta"), torch.autocast("cpu"):
        w = caulk.watch().start()
    torch.set_default_dtype(torch.float32)
    trainer.train(10)
    w.stop()
    assert w.report().verdict == "steady", w.report()
    assert torch.equal(state, torch.get_rng_state())


def check_one_misleading_set_of_specimens_is_outvoted():
    """As when a stale pointer lies in a specimen's unwritten bytes."""
    from caulk._start import boot

    specimens, trainer = boot.caulk_specimens, Trainer()
    make = specimens.make
    try:
        for position in range(3):
            faults = [{"numel": 12345} if n == position else {} for n in range(3)]
            specimens.make = lambda torch, faults=faults: make(torch) | faults.pop(0)
            assert caulk.why(trainer.data).freed_bytes > 25_600
    finally:
        specimens.make = make


def mappings():
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end, modes = re.split("[- ]", line, maxsplit=2)
        yield int(start, 16), int(end, 16), modes[:4], line.split()[-1]


def slots_that_lead_into_caulk():
    """Pointers to the extension's code among the relocated data of PyTorch's libraries and the C++ runtime."""
    import numpy

    [(low, high)] = [(start, end) for start, end, modes, name in mappings() if "_capture" in name and "x" in modes]
    count = 0
    for start, end, modes, name in mappings():
        if re.search(r"libtorch|libc10|libshm|libstdc\+\+", name) and modes[0::2] == "r-" and end - start < 30e6:
            words = numpy.frombuffer(ctypes.string_at(start, end - start), numpy.uint64)
            count += int(((words >= low) & (words < high)).sum())
    return count


def check_off_means_no_hooks():
    import torch

    optimizers = sys.modules["torch.optim.optimizer"]

    def hooks():
        return (
            slots_that_lead_into_caulk(),
            len(optimizers._global_optimizer_pre_hooks) + len(optimizers._global_optimizer_post_hooks),
            torch.autograd._engine_run_backward is torch.autograd.graph._engine_run_backward,
            len(runs()),
        )

    trainer, history, environment = Trainer(), [], dict(os.environ)
    assert hooks() == (0, 0, True, 0)
    with caulk.watch():
        trainer.train(4, history)
        slots, *others = hooks()
        assert slots >= 4
        assert others == [2, False, 1]
    assert hooks() == (0, 0, True, 0)
    assert sys.gettrace() is None
    assert dict(os.environ) == environment


def check_watches_leave_no_memory_behind():
    def anonymous_bytes():
        return sum(end - start for start, end, modes, name in mappings() if name == "0" and modes == "rw-p")

    trainer = Trainer()
    for turn in range(14):
        if turn == 2:
            before = anonymous_bytes()
        with caulk.watch():
            trainer.train(2)
        gc.collect(1)
    # One watch maps over a megabyte, and Python's own heap grows by that much at a time.
    assert anonymous_bytes() - before < 2_500_000


def check_nested_watches_share_one():
    trainer = Trainer()
    with caulk.watch() as outer:
        trainer.train(5)
        with caulk.watch() as inner:
            trainer.train(5)
        trainer.train(5)
        raises(caulk.Error, "running already", outer.start)
    assert (outer.is_shared, inner.is_shared) == (False, True)
    assert (outer.report().steps, inner.report().steps) == (15, 10)

    first, second = caulk.watch().start(), caulk.watch().start()
    first.stop()
    first.stop()
    trainer.train(9)
    second.stop()
    assert (first.report().steps, second.report().steps, runs()) == (0, 9, [])
    raises(caulk.Error, "not been started", caulk.watch().report)


def check_an_exception_ends_the_watch_and_is_not_kept():
    import torch

    def fail(trainer):
        trainer.train(3)
        torch.empty(2**58, dtype=torch.uint8)

    trainer, w = Trainer(), caulk.watch()
    model = weakref.ref(trainer.model)
    try:
        with w:
            fail(trainer)
    except RuntimeError:
        del trainer
    gc.collect()
    assert model() is None
    assert w.report().ended == "out-of-memory"
    assert w.report().json()["peak"]["requested"] == 2**58

    sys.last_value = MemoryError("an earlier cell's")
    with w:
        pass
    del sys.last_value
    assert w.report().ended == "exit"


def check_marked_steps_and_named_phases():
    import torch

    @caulk.phase("recursive")
    def descend(depth):
        return descend(depth - 1) if depth else torch.ones(1000)

    trainer, kept = Trainer(), []
    with caulk.watch() as w:
        for _ in range(12):
            with caulk.phase("update"):
                trainer.train(3)
            with caulk.phase("roll <out>"):
                torch.ones(2_000_000)
                kept.append(torch.ones(10_000))  # collects
            descend(3)
            caulk.step()
    report = w.report()
    assert (report.steps, report.json()["step_unit"]) == (12, "marked step")
    assert "counted by caulk.step()" in " ".join(str(report).split())
    [finding] = report.faults
    assert finding.kept_at.line == line_of("collects")
    assert 40_000 <= finding.bytes_per_step <= 42_000
    update, rollout, recursive = report.json()["peak"]["by"]["named_phase"]
    assert [rollout[key] for key in ("name", "times", "allocated", "left")] == ["roll <out>", 12, 8_040_000, 40_000]
    assert rollout["peak"] > 8_000_000 > update["peak"]
    assert [recursive[key] for key in ("times", "allocated")] == [12, 4000]
    assert re.search(r"12 +8.0 MB .* 40.0 kB  roll <out>", report.table("phase"))
    raises(TypeError, "takes a name", caulk.phase, descend)


def check_phases_across_watches_and_without_end():
    import torch

    stale = caulk.phase("stale")
    with caulk.watch():
        stale.__enter__()
    with caulk.watch() as w:
        with caulk.phase("fresh"):
            stale.__exit__(None, None, None)
            torch.ones(1000)
        for number in range(200):
            with caulk.phase(f"epoch {number}"):
                pass
    table = w.report().table("phase")
    assert re.search(r"1 +4.0 kB .* fresh", table), table
    assert re.search(r"138 .* \(other names\)", table), table
    assert "stale" not in table


def check_why_finds_each_reference_and_not_its_own():
    import torch

    class Logger:
        pass

    def remembering(value):
        return lambda: value

    logger, table = Logger(), {}
    logger.best = table["best"] = torch.zeros(250_000)
    callback, loggers = remembering(logger.best), [logger]
    why = caulk.why(logger.best)
    assert set(why.paths) == {"logger.best", "loggers[*].best", "table['best']", "callback → value"}, why
    assert 1_000_000 <= why.freed_bytes < 1_002_000
    assert callback and loggers

    rows = [[torch.zeros(1)] for _ in range(3)]
    with_it, without_it = {"row": rows[0]}, {"row": rows[1]}
    why = caulk.why(rows[0][0])
    assert [route["path"] for route in why.json()["routes"]] == ["rows[*][*]", "with_it['row'][*]"], why
    assert with_it and without_it

    assert caulk.why(torch.zeros(10)).paths == ()
    assert "nothing that caulk can see" in str(caulk.why([]))
    raises(TypeError, "small values", caulk.why, 5)
    torch.forgotten = Logger()
    assert caulk.why(torch.forgotten).paths == ("torch.forgotten",)
    alive = weakref.ref(torch.forgotten)
    del torch.forgotten
    assert alive() is None


def check_why_sees_graphs_views_and_cycles():
    import torch

    trainer = Trainer()
    trainer.train(1)
    model, optimizer, batch = trainer.model, trainer.optimizer, torch.zeros(1000, 100)
    del trainer
    loss = model(batch).sum()
    [name, through_graph] = caulk.why(batch).paths
    assert name == "batch"
    assert through_graph.startswith("loss → grad_fn SumBackward0")
    assert 2_000_000 <= caulk.why(loss).freed_bytes < 2_020_000
    del loss

    why = caulk.why(model)
    assert why.freed_bytes < 50_000
    assert [sharer["name"] for sharer in why.json()["shared_with"]] == ["optimizer"]
    assert 800_000 <= why.shared_bytes < 820_000
    why = caulk.why(model[0].weight.grad)
    assert [route["path"] for route in why.json()["routes"] if route["path"][0] == "m"] == ["model[0].weight.grad"]
    assert why.paths[0] == "model[0].weight.grad", why
    assert optimizer

    view = batch[:1]
    assert caulk.why(view).freed_bytes < 2000
    del batch
    assert caulk.why(view).freed_bytes >= 400_000

    gc.disable()
    ring = [torch.zeros(10)]
    ring.append(ring)
    assert "cycle" in caulk.why(ring).advice[0]
    inside = weakref.ref(ring[0])
    del ring
    why = caulk.why(inside())
    gc.enable()
    assert why.paths == ("(unreachable) list[*]",), why


def check_census_names_holders():
    import torch

    def fail():
        activations = torch.zeros(750_000)  # noqa: F841
        raise ValueError

    gc.collect()
    cache, twin = [torch.zeros(250_000) for _ in range(8)], torch.zeros(500_000)
    other_twin = twin
    try:
        fail()
    except ValueError as error:
        sys.last_value = error
    census = caulk.census()
    del sys.last_value
    holders = {holder.name: holder for holder in census.holders}
    assert census.tensor_bytes == 13_000_000, census
    assert (census.holders[0].name, census.holders[0].path) == ("cache", "cache[*]")
    assert 8_000_000 <= holders["cache"].freed_bytes < 8_010_000
    for name in ("twin", "other_twin"):
        assert holders[name].bytes >= 2_000_000 > 1000 > holders[name].freed_bytes
    last = holders["the last traceback (sys.last_value)"]
    assert last.path.endswith("activations")
    assert "sys.last_traceback = None" in last.advice
    assert cache and other_twin is twin


def check_questions_leave_a_running_watch_unharmed():
    trainer, history = Trainer(), []
    with caulk.watch() as w:
        trainer.train(10, history)
        assert caulk.why(history[-1]).json()["made_at"]
        caulk.census()
        trainer.train(15, history)
    [finding] = w.report().faults
    assert (w.report().steps, finding.kept_at.line) == (25, line_of("keeps"))


def check_workers_are_watched_and_outlive_the_watch_quietly():
    import torch

    class Hoarding(torch.utils.data.Dataset):
        def __init__(self):
            self.seen = []

        def __len__(self):
            return 40

        def __getitem__(self, index):
            self.seen.append(torch.ones(25_000))
            return torch.ones(100)

    with warnings.catch_warnings(action="ignore") if sys.version_info >= (3, 11) else warnings.catch_warnings():
        loader = torch.utils.data.DataLoader(
            Hoarding(), num_workers=1, persistent_workers=True, multiprocessing_context="fork"
        )
        with caulk.watch() as w:
            assert len(list(loader)) == 40
        assert len(list(loader)) == 40
    assert [process["process"]["role"] for process in w.report().json()["processes"]].count("worker") == 1
    del loader
    assert runs() == []


def check_other_threads_may_work_through_starts_and_stops():
    import torch

    def work(trainer):
        while not done.is_set():
            trainer.train(1)
            torch.ones(64, 64).matmul(torch.ones(64, 64))
            turns.append(None)

    done, turns = threading.Event(), []
    threads = [threading.Thread(target=work, args=(Trainer(),)) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(int(os.environ.get("STARTS", "6"))):
        with caulk.watch():
            goal = len(turns) + 2
            while len(turns) < goal and all(thread.is_alive() for thread in threads):
                time.sleep(0.001)
    survivors = [thread for thread in threads if thread.is_alive()]
    done.set()
    for thread in threads:
        thread.join()
    assert survivors == threads


def main():
    failures = {}
    for name, check in list(globals().items()):
        if name.startswith("check_") and name in (sys.argv[1:] or [name]):
            try:
                check()
                failures[name] = None
            except Exception:
                failures[name] = traceback.format_exc()
    print(json.dumps(failures))


if __name__ == "__main__":
    main()
