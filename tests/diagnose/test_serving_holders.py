"""The places in which a service keeps what its requests made, and the caches that are meant to."""

import pytest

from harness import kept_at, marked_line, names_in

pytestmark = pytest.mark.skips_import

SERVICE = """
    import asyncio, contextvars, logging.handlers, threading, torch
    from concurrent.futures import ThreadPoolExecutor

    model = torch.nn.Linear(256, 256).requires_grad_(False)
    trail, scratch, failures = contextvars.ContextVar("trail"), threading.local(), []
    log = logging.Logger("service")
    log.addHandler(logging.handlers.BufferingHandler(10**9))

    def work(inputs):
        if not hasattr(scratch, "seen"):
            scratch.seen = []
        scratch.seen.append(model(inputs))  # scratch
        raise ValueError

    async def handle(pool):
        inputs = torch.randn(32, 256)
        trail.get().append(inputs + 1)  # trail
        log.info("got %s", inputs + 2)  # log
        try:
            await asyncio.get_running_loop().run_in_executor(pool, work, inputs)
        except ValueError as error:
            failures.append(error)  # failures

    async def main():
        trail.set([])
        with ThreadPoolExecutor(1) as pool:
            for _ in range(300):
                await asyncio.create_task(handle(pool))

    asyncio.run(main())
"""


@pytest.mark.versions
def test_context_variables_thread_locals_log_records_and_exceptions(workspace):
    run = workspace.diagnose(SERVICE)
    found = {kept_at(fault): fault for fault in run.faults}
    for name in ["scratch", "trail", "log", "failures"]:
        fault = found[marked_line(SERVICE, name)]
        assert name in names_in(fault)
        assert not fault["kept_at_inferred"]
        assert fault["kept_in"] is None  # the standard library is never at fault


def test_a_cache_that_is_still_filling_says_where_it_will_level_off(workspace):
    run = workspace.diagnose("""
        import collections, queue, torch

        MOST_RECENT = 5_000

        class Replay:
            def __init__(self, capacity):
                self.capacity, self.ring, self.rewards = capacity, [], []

            def push(self, item):
                if len(self.ring) < self.capacity:
                    self.ring.append(item + 1)
                self.rewards.append(item + 2)

        model = torch.nn.Linear(256, 256).requires_grad_(False)
        recent, replay, waiting, batch = collections.OrderedDict(), Replay(2000), queue.Queue(3000), []
        for turn in range(200):
            output = model(torch.randn(32, 256))
            recent[turn] = output + 3
            if len(recent) > MOST_RECENT:
                recent.popitem(last=False)
            replay.push(output)
            waiting.put(output + 4)
            batch.append(output + 5)
            if len(batch) > 1000:
                print(batch[-1])
    """)
    notes = {note["holders"][0]: note["title"] for note in run.report["findings"] if note["cause"] == "cache-filled"}
    assert "of at most 5,000 items, so about 16" in notes["recent"]
    assert "of at most 2,000 items" in notes["replay.ring"]
    assert "of at most 3,000 items" in notes["waiting.queue"]
    # A bound for something else, and a comparison that removes nothing, bound nothing.
    assert {fault["holders"][0] for fault in run.faults} == {"replay.rewards[*]", "batch[*]"}


def test_a_guard_that_cannot_keep_pace_is_no_bound(workspace):
    run = workspace.diagnose("""
        import torch

        model = torch.nn.Linear(256, 256).requires_grad_(False)
        rows, pairs, tail = [], [], []
        for turn in range(200):
            output = model(torch.randn(32, 256))
            for half in output.chunk(2):
                rows.append(half + 1)
            if len(rows) > 5000:
                rows.pop(0)
            pairs.append(output + 2)
            pairs.append(output + 3)
            if len(pairs) > 5000:
                del pairs[0]
            tail.append(output + 4)
            del tail[:-5000]
    """)
    assert {fault["holders"][0] for fault in run.faults} == {"rows[*]", "pairs[*]"}
    assert any("of at most 5,000 items" in finding["title"] for finding in run.report["findings"])


def test_an_object_behind_a_librarys_private_names_is_self(workspace):
    run = workspace.diagnose("""
        import sched, torch

        class Scorer:
            def __init__(self):
                self.model, self.scores = torch.nn.Linear(256, 256).requires_grad_(False), []

        engine = sched.scheduler()
        engine._owner = Scorer()
        for _ in range(100):
            engine._owner.scores.append(engine._owner.model(torch.randn(32, 256)))
    """)
    assert run.faults[0]["holders"] == ["self.scores[*]  (self is the Scorer that `engine` holds)"]
    assert "`self.scores`" in run.faults[0]["fix"]


@pytest.mark.thorough
def test_a_pack_hook_that_returns_an_output(workspace):
    run = workspace.diagnose("""
        import torch

        model = torch.nn.Linear(256, 256)
        for _ in range(200):
            with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved, lambda packed: packed):
                score = model(torch.randn(128, 256)).relu().mean().item()
    """)
    assert (run.faults[0]["cause"], run.faults[0]["fix"]) == ("graph-cycle", "let the pack hook return tensor.detach()")


def test_a_loop_that_builds_a_model_for_each_call_has_steps(workspace):
    run = workspace.diagnose("""
        import torch

        loaded = []
        for _ in range(60):
            model = torch.nn.Linear(256, 256).requires_grad_(False)
            model(torch.randn(4, 256))
            loaded.append(model)
    """)
    assert run.report["steps"] >= 55
    assert run.faults[0]["cause"] == "models-kept"


def test_a_counter_bounds_a_pool_unless_it_starts_again(workspace):
    run = workspace.diagnose("""
        import torch

        model = torch.nn.Linear(256, 256).requires_grad_(False)
        pool, filled = [], 0
        samples, taken = [], 0
        for turn in range(200):
            output = model(torch.randn(32, 256))
            if filled < 5000:
                pool.append(output + 1)
                filled += 1
            if turn % 10 == 0:
                taken = 0
            if taken < 5000:
                samples.append(output + 2)
                taken += 1
    """)
    assert [fault["holders"][0] for fault in run.faults] == ["samples[*]"]
    assert "of at most 5,000 items" in run.prose
