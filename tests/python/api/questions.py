"""`caulk.why` and `caulk.census`."""

import gc
import sys
import weakref

import caulk
from support import Trainer, line_of, raises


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
    del callback, loggers

    rows = [[torch.zeros(1)] for _ in range(3)]
    with_it, without_it = {"row": rows[0]}, {"row": rows[1]}
    why = caulk.why(rows[0][0])
    assert [route["path"] for route in why.json()["routes"]] == ["rows[*][*]", "with_it['row'][*]"], why
    del with_it, without_it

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
    del optimizer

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
    del cache, other_twin


def check_questions_leave_a_running_watch_unharmed():
    trainer, history = Trainer(), []
    with caulk.watch() as w:
        trainer.train(10, history)
        assert caulk.why(history[-1]).json()["made_at"]
        caulk.census()
        trainer.train(15, history)
    [finding] = w.report().faults
    assert (w.report().steps, finding.kept_at.line) == (25, line_of("keeps"))
