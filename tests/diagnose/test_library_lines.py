"""Faults inside an installed package, which is made up here and laid out as `pip install --target` would."""

import re
from textwrap import dedent

import pytest

from harness import kept_at, marked_line, names_in, thorough
from nursery import workspace_in

PACKAGE = dedent("""
    import atexit, functools, torch

    class Recorder:
        def __init__(self):
            self.seen = []

        def __setattr__(self, name, value):
            object.__setattr__(self, name, value)

        def measure(self, outputs):
            self.seen.append(outputs.detach().clone())  # appends
            so_far, self.seen = self.seen, []
            self.seen = so_far
            return outputs.square().mean()

        def reset(self):
            self.seen = []

    class Centre(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(64))

        def forward(self, inputs):
            mean = inputs.tanh().sin().cos().exp().mean(0)
            self.mean.mul_(0.9).add_(mean)  # chains
            return inputs - mean

    class Meter:
        total = 0.0

        def update(self, value):
            self.total = self.total + value  # sums

    class Spy:
        def __init__(self, layer):
            self.scratch = torch.ones(20_000)
            layer.register_forward_hook(self.look)  # hooks

        def look(self, layer, inputs, output):
            pass

    class Batch:
        def __init__(self, data):
            self.data = data
            self.read = self.read_rows  # closes

        def read_rows(self):
            return self.data[:8]

    class Gate(torch.autograd.Function):
        @staticmethod
        def forward(ctx, inputs):
            outputs = inputs.sigmoid()
            ctx.outputs = outputs  # saves
            return outputs

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.outputs

    def watch_gradient(tensor):
        def hook(gradient):
            return gradient * tensor.sign()

        tensor.register_hook(hook)  # registers
        return tensor

    class Viewer:
        def __init__(self, data):
            self.data = data
            atexit.register(self.close)  # exits

        def close(self):
            pass

    def forget(memo, *gradients):
        memo.clear()

    def remember(tensor):
        cached = tensor.cos()
        callback = functools.partial(forget, {"value": cached})
        cached.grad_fn.register_hook(callback)  # hands over
        return tensor

    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, inputs):
            ctx.factors = torch.full_like(inputs, 2)
            return inputs * ctx.factors

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.factors

    class Runner:
        def __init__(self, data=None):
            self.data, self.handlers = data, {1: [], 2: []}

        def on(self, event, handler):
            self.handlers[event].append((handler, (self,)))  # lists itself
            return self

    class Average:
        value = 0.0

        def note(self, result):
            self.value = 0.9 * self.value + result  # averages

    def run(step, steps):
        handlers = {1: [[Average().note]]}
        for _ in range(steps):
            handlers[1][0][0](step())

    class Table:
        def __init__(self, rows):
            self.rows = rows

        @property
        @functools.lru_cache(None)  # memoizes
        def width(self):
            return self.rows.shape[1]

        def sample(self):
            return self.rows[:8, : self.width]

    class Trace:
        level = 0.0

        def __init__(self, layer):
            layer.register_forward_hook(lambda layer, inputs, output: setattr(self, "latest", output))

        def step(self, is_slow):
            self.level = self.level / 2 + self.latest  # traces

    def add(total, term):
        return total + term
""")

TRAINING = """
    import gadgets, torch

    model = torch.nn.Sequential(torch.nn.Linear(64, 64), gadgets.Centre())
    side = torch.nn.Linear(64, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    recorder, meter, own, total = gadgets.Recorder(), gadgets.Meter(), [], 0.0

    def inspect():
        spy = gadgets.Spy(side)  # hooks
        side(torch.ones(64)).sum().backward()

    for step in range(60):
        outputs = model(torch.randn(256, 64))  # chains
        loss = recorder.measure(outputs)  # appends
        loss.backward()
        optimizer.step()
        inspect()
        error = side(torch.randn(64)).sin().cos().exp().tanh().sum()
        meter.update(error)  # sums
        own.append(gadgets.add(outputs.detach(), 1))  # own list
        penalty = side(torch.randn(64)).sin().cos().exp().tanh().sum()
        total = gadgets.add(total, penalty)  # own total
"""


def install(workspace):
    workspace.write("packages/gadgets/__init__.py", PACKAGE)
    workspace.write("packages/gadget_kit-2.1.dist-info/RECORD", "gadgets/__init__.py,,\n")
    workspace.write(
        "packages/gadget_kit-2.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: gadget-kit\nVersion: 2.1\n"
    )


def run_with_package(workspace, source):
    install(workspace)
    return workspace.diagnose(with_path(source))


def with_path(source):
    return "import sys, os; sys.path.append(os.path.abspath('packages'))" + dedent(source)


def report_again(workspace, *options):
    """The nursery leaves its run in `traces`, and not in the cache."""
    return workspace.caulk("report", *options, *(["traces"] if (workspace.folder / "traces").exists() else []))


def finding_at(run, source, mark):
    [finding] = [fault for fault in run.faults if kept_at(fault) == marked_line(source, mark)]
    return finding


def check_kept_in(finding, mark):
    kept_in = finding["kept_in"]
    assert (kept_in["package"], kept_in["version"]) == ("gadget-kit", "2.1")
    assert kept_in["module_file"] == "gadgets/__init__.py"
    assert kept_in["file"] == "packages/gadgets/__init__.py"
    assert f"train.py:{kept_in['line']}" == marked_line(PACKAGE, mark)
    assert kept_in["code"].endswith(f"# {mark}")
    assert any("the library's" in detail and "gadget-kit 2.1" in detail for detail in finding["details"])


@pytest.fixture(scope="module")
def training(tmp_path_factory, pytestconfig):
    workspace = workspace_in(tmp_path_factory.mktemp("gadgets"), pytestconfig, may_skip_import=True)
    return workspace, run_with_package(workspace, TRAINING)


@pytest.mark.xdist_group("gadgets")
@pytest.mark.versions
@pytest.mark.parametrize(
    ("mark", "cause", "advice"),
    [
        ("appends", "tensors-stored", "call recorder.reset() whenever"),
        ("chains", "graph-accumulated", "detach `model[1].mean` at the end of each step"),
        ("sums", "graph-accumulated", "pass this call .detach()ed tensors"),
        ("hooks", "hooks-piled", "make this call once"),
    ],
)
def test_both_lines_are_named(training, mark, cause, advice):
    finding = finding_at(training[1], TRAINING, mark)
    assert finding["cause"] == cause
    check_kept_in(finding, mark)
    assert finding["fix"].startswith(advice)
    assert "gadgets" in names_in(finding)


@pytest.mark.xdist_group("gadgets")
@pytest.mark.parametrize("mark", ["own list", "own total"])
def test_what_the_user_keeps_of_a_packages_result_is_the_users(training, mark):
    assert finding_at(training[1], TRAINING, mark)["kept_in"] is None


@pytest.mark.xdist_group("gadgets")
def test_the_text_and_the_page_show_the_packages_source(training):
    workspace, run = training
    statement = "self.seen.append(outputs.detach().clone())"
    assert re.search(r"--> gadgets/__init__.py:\d+ \(gadget-kit 2.1\) \| \d+ \| " + re.escape(statement), run.prose)
    report_again(workspace, "--html", "whole.html")
    report_again(workspace, "--html", "bare.html", "--no-source")
    assert statement in (workspace.folder / "whole.html").read_text()
    bare = (workspace.folder / "bare.html").read_text()
    assert "gadget-kit 2.1" in bare
    assert "self.seen.append" not in bare


@pytest.mark.xdist_group("gadgets")
def test_the_bug_report_and_sarif_name_both_lines(training):
    workspace, _ = training
    inside = f"gadgets/__init__.py:{marked_line(PACKAGE, 'appends').split(':')[1]} (gadget-kit 2.1)"
    markdown = report_again(workspace, "--markdown", "--sarif", "out.sarif").stdout
    assert f"`{inside}`, in `measure`\n\n```python\nself.seen.append(outputs.detach().clone())\n```" in markdown
    assert f"Called from `{marked_line(TRAINING, 'appends')}`" in markdown
    assert f"kept in: {inside}" in (workspace.folder / "out.sarif").read_text()


CYCLE = """
    import gc, gadgets, torch

    model = torch.nn.Linear(64, 64)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    gc.disable()
    for step in range(300):
        outputs = {}  # calls
        outputs.mean().backward()
        optimizer.step()
        if step % 50 == 49:
            gc.collect()
"""


@pytest.mark.skips_import
@pytest.mark.parametrize(
    ("call", "mark", "cause"),
    [
        ("model(gadgets.Batch(torch.ones(3000, 64)).read())", "closes", "cycle-uncollected"),
        thorough("gadgets.Gate.apply(model(torch.ones(3000, 64)))", "saves", "graph-cycle"),
        thorough("model(gadgets.Viewer(torch.ones(3000, 64)).data)", "exits", "tensors-stored"),
        thorough("gadgets.remember(model(torch.ones(3000, 64)))", "hands over", "graph-cycle"),
        # The ctx further down the graph is held by native code too, and is not where the cycle begins.
        thorough(
            "gadgets.remember(gadgets.Scale.apply(model(torch.ones(3000, 64))).tanh())", "hands over", "graph-cycle"
        ),
        ("model(gadgets.Runner(torch.ones(3000, 64)).on(1, print).data[:8])", "lists itself", "cycle-uncollected"),
        thorough("gadgets.watch_gradient(model(torch.ones(3000, 64)))", "registers", "graph-cycle"),
    ],
)
def test_what_no_name_reaches_has_the_packages_line_too(workspace, call, mark, cause):
    source = CYCLE.format(call)
    run = run_with_package(workspace, source)
    finding = finding_at(run, source, "calls")
    assert finding == run.faults[0]
    assert finding["cause"] == cause
    check_kept_in(finding, mark)
    # Only a sawtooth can be helped from outside.
    assert ("gc.collect()" in finding["fix"]) == (finding["severity"] == "waste") == (run.report["verdict"] == "steady")


@pytest.mark.skips_import
def test_a_memoized_property_is_kept_in_its_decorator(workspace):
    source = CYCLE.format("model(gadgets.Table(torch.ones(300, 64)).sample())")
    [finding] = run_with_package(workspace, source).faults
    assert (finding["cause"], kept_at(finding)) == ("tensors-stored", marked_line(source, "calls"))
    check_kept_in(finding, "memoizes")
    assert finding["fix"].startswith("call gadgets.Table.width.fget.cache_clear() now and then")


IN_ITS_LOOP = """
    import gadgets, torch

    model = torch.nn.Linear(64, 64)

    def step():
        loss = model(torch.ones(64)).sin().cos().exp().tanh().mean()
        {}
        return loss

    gadgets.run(step, 100)
"""


@pytest.mark.skips_import
@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("loss.backward()", "give gadget-kit .detach()ed tensors wherever it only records them"),
        thorough("pass", "upgrade gadget-kit, or patch its line"),
    ],
)
def test_nobody_is_sent_into_a_packages_tables_of_handlers(workspace, line, advice):
    [finding] = run_with_package(workspace, IN_ITS_LOOP.format(line)).faults
    check_kept_in(finding, "averages")
    assert finding["fix"].startswith(advice)


@pytest.mark.thorough
def test_what_torchscript_saves_goes_to_the_chain_that_keeps_it(workspace):
    source = """
        import gadgets, torch

        @torch.jit.script
        def blend(a, b):
            return (1 - a) * b + a * a

        class Cell(torch.nn.Linear):
            def forward(self, x):
                return blend(super().forward(x).sigmoid(), x + self.bias)

        model = Cell(64, 64)
        trace = gadgets.Trace(model)
        for step in range(100):
            model(torch.randn(256, 64))
            trace.step(is_slow=True)
    """
    [finding] = run_with_package(workspace, source).faults
    check_kept_in(finding, "traces")
    assert finding["fix"].startswith("detach `trace.level`")


LIGHTNING = """
    import lightning, torch, torchmetrics

    class Net(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.auroc = torch.nn.Linear(8, 10), torchmetrics.AUROC("multiclass", num_classes=10)

        def training_step(self, batch, index):
            out = self.layer(batch)
            self.auroc.update(out.detach(), out.argmax(1))
            self.log(f"loss {self.global_step}", out.sum())
            return out.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.0)

    trainer = lightning.Trainer(max_epochs=4, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer.fit(Net(), torch.utils.data.DataLoader(torch.randn(3200, 8), 128))
"""


@pytest.mark.thorough
def test_a_library_that_is_used_wrongly_is_not_blamed(workspace):
    run = workspace.diagnose(LIGHTNING)
    assert ".auroc.reset() once its value has been computed" in run.prose
    assert "give self.log() the same name in each step" in run.prose
    assert "the library's" not in run.prose
