"""Watches that end, overlap and repeat, beside other threads and processes."""

import ctypes
import gc
import itertools
import os
import re
import statistics
import sys
import threading
import time
import warnings
import weakref
from pathlib import Path

import caulk
from support import Trainer, raises, runs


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

    def definition_of_backward():
        return ctypes.c_void_p.from_address(id(torch._C._ImperativeEngine.run_backward) + 40).value  # its d_method

    original = definition_of_backward()

    def hooks():
        return (
            slots_that_lead_into_caulk(),
            len(optimizers._global_optimizer_pre_hooks) + len(optimizers._global_optimizer_post_hooks),
            definition_of_backward() == original,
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

    trainer, sizes = Trainer(), []
    for _ in range(10):
        with caulk.watch():
            trainer.train(2)
        gc.collect(1)
        sizes.append(anonymous_bytes())
    # Python's heap and the threads' stacks grow now and then. What a watch left would come each time.
    assert statistics.median(after - before for before, after in itertools.pairwise(sizes)) <= 0, sizes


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
