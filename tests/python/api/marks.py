"""`caulk.step` and `caulk.phase`."""

import re

import caulk
from support import Trainer, line_of, raises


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
