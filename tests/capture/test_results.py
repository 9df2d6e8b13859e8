"""A watched program computes the same, and keeps the same objects alive."""

import pytest

import nursery
from harm_programs import assert_finds_the_leak, program
from nursery import same_as_plain

pytestmark = nursery.shares_the_nursery


def test_results_and_generators_are_the_same_to_the_bit(workspace):
    source = program("""
        import hashlib, random
        import numpy

        random.seed(0), numpy.random.seed(0)
        state, total = hashlib.sha256(), 0

        def digest(step):
            global total
            total = total + model(torch.randn(2, 64)).sum()
            moments = [value for entry in optimizer.state.values() for value in entry.values()]
            for tensor in *model.parameters(), *(p.grad for p in model.parameters()), *moments, torch.get_rng_state():
                state.update(tensor.detach().numpy().tobytes() + bytes([tensor._version % 256]))

        train(each_step=digest)
        print(state.hexdigest(), random.random(), numpy.random.rand(), torch.is_grad_enabled(), torch.get_num_threads())
    """)
    assert_finds_the_leak(same_as_plain(workspace, source))


def test_no_object_lives_longer_and_none_is_collected_early(workspace):
    source = program("""
        import gc, weakref

        gc.disable()
        events, references = [], []

        def follow(name, thing):
            references.append(weakref.ref(thing, lambda _: events.append(name)))
            return thing

        class Saving(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: follow("ctx", ctx).save_for_backward(x) or x * 2)

        class Log:
            def __getattr__(self, name):
                events.append("asked for " + name)

            def __len__(self):
                events.append("asked for its length")

        def make(step):
            global kept, log
            space = {"torch": torch}
            exec(compile("def f(): return torch.ones(9999)", __file__, "exec"), space)
            function = follow("function", space.pop("f"))
            follow("code", function.__code__)
            leaf = follow("leaf", function().requires_grad_())
            follow("storage", leaf.untyped_storage())
            with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: events.append("unpacked") or x):
                kept = follow("module", torch.nn.Linear(2, 2)), follow("output", Saving.apply(leaf.exp()))
            cycle = follow("cycle", Log())
            cycle.me = cycle
            if step % 20 == 0:
                log = follow("log", Log())
                log.rows = []
            log.rows.append(follow("row", torch.ones(9999)))
            events.append(step)

        train(50, make)
        print(events, sys.getrefcount(model), sys.getrefcount(outputs), sys.getrefcount(outputs[0]), gc.isenabled())
    """)
    run = same_as_plain(workspace, source)
    assert all(f"'{name}'" in run.stdout for name in ("function", "code", "leaf", "storage", "module", "ctx", "row"))
    assert_finds_the_leak(run)


@pytest.mark.parametrize("compiled", ["whole_step", pytest.param("optimizer.step", marks=pytest.mark.thorough)])
def test_the_compiler_makes_the_same_graphs_and_breaks(workspace, compiled):
    source = program(f"""
        from torch._dynamo.utils import counters

        def whole_step(x):
            output = model(x)
            optimizer.zero_grad()
            output.square().mean().backward()
            optimizer.step()
            return output

        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        {compiled} = torch.compile({compiled}, backend="eager")
        for step in range(30):
            outputs.append(whole_step(torch.randn(128, 64)).detach())
        print(dict(counters["frames"]), dict(counters["stats"]), sorted(counters["graph_break"].items()), sep="\\n")
    """)
    run = same_as_plain(workspace, source)
    assert run.stderr.count("\n") == run.plain_stderr.count("\n")
    assert (run.report["verdict"], run.report["steps"]) == ("growing", 30)


def test_a_late_start_under_any_mode_leaves_the_mode_and_finds_the_leak(workspace):
    prelude = "import torch; torch.set_grad_enabled(False); torch.set_default_device('meta')"
    # On one line, so that the keeping line stays.
    start = "import torch; print(torch.is_grad_enabled(), torch.ones(1).device); "
    start += "torch.set_grad_enabled(True); torch.set_default_device(None); "
    run = same_as_plain(workspace, start + program("train()"), prelude=prelude)
    assert run.stdout.startswith("False meta\n")
    assert_finds_the_leak(run)
