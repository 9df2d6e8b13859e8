"""A watch that begins in a process with a past."""

import gc
import itertools
from contextlib import contextmanager

import caulk
from support import Trainer, line_of, raises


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
    del unused_graph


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


@contextmanager
def specimens_with(faults):
    """Each set gets the next fault, as when a stale value lies in a specimen's unwritten bytes."""
    from caulk._start import boot

    specimens, faults = boot.caulk_specimens, iter(faults)
    make = specimens.make
    specimens.make = lambda torch: make(torch) | next(faults, {})
    try:
        yield
    finally:
        specimens.make = make


def check_misleading_sets_of_specimens_are_outvoted():
    trainer, wrong = Trainer(), {"numel": 12345}
    for faults in [wrong], [wrong, wrong], [{}, wrong, wrong, {}, wrong]:
        with specimens_with(faults):
            assert caulk.why(trainer.data).freed_bytes > 25_600


def check_sets_of_specimens_that_never_agree_are_a_blind_spot():
    trainer = Trainer()
    faults = itertools.cycle({name: 12345} for name in ("flat_address", "storage_address", "data_address"))
    with specimens_with(faults), caulk.watch() as w:
        trainer.train(12)
    assert w.report().verdict == "inconclusive"
    assert "self-test could not settle" in w.report().json()["blind_spots"][0]
