"""Which of several patches `caulk fix` takes, in real trials."""

import re

import pytest

from fix_runs import FIXED, NO_PROVEN_FIX, added, fix

FUNCTIONAL = """
    weight = torch.randn(256, 256, requires_grad=True)
    for _ in range(60):
        slope, loss = torch.func.grad_and_value(lambda w: (torch.randn(64, 256) @ w).tanh().mean())(weight)
        weight = weight - 0.1 * slope
    print(loss.item())
"""
POWER_ITERATION = """
    class Normed(torch.nn.Linear):
        u = torch.ones(256)
        def forward(self, x):
            v = torch.nn.functional.normalize(self.weight.t() @ self.u, dim=0)
            self.u = torch.nn.functional.normalize(self.weight @ v, dim=0)
            return super().forward(x) / (self.u.detach() @ self.weight @ v.detach())
    layer = Normed(256, 256)
    for _ in range(100):
        layer(torch.randn(8, 256)).mean().backward()
"""
SECOND_ORDER = """
    def fit():
        net = torch.nn.Linear(256, 256)
        for _ in range(3):
            net.zero_grad()
            net(torch.randn(32, 256)).tanh().mean().backward(create_graph=True)
            print(sum([p.grad.norm().item() for p in net.parameters()]))
    for _ in range(30):
        fit()
"""
MULTI_GRAD_HOOK = """
    layer, shapes = torch.nn.Linear(256, 256), set()
    def watch(output):
        torch.autograd.graph.register_multi_grad_hook([output], lambda _: shapes.add(output.shape), mode="any")
        return output
    for _ in range(100):
        watch(layer(torch.randn(64, 256))).mean().backward()
    print(shapes)
"""


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("source", "change"),
    [
        pytest.param(FUNCTIONAL, "no_grad", id="under torch.func", marks=pytest.mark.versions),
        pytest.param(POWER_ITERATION, "self.u = self.u.detach()", id="a first attempt leaves no line behind"),
        pytest.param(SECOND_ORDER, "net.zero_grad()", id="gradients with history, and no optimizer"),
        pytest.param(MULTI_GRAD_HOOK, "output=output.detach()", id="a hook on several tensors"),
    ],
)
def test_the_cure_is_one_change(workspace, source, change):
    run = fix(workspace, source)
    assert run.status == 0
    assert run.report["fixed"][0]["by"].count(";") == 0
    assert change in added(run.stdout)[0]


@pytest.mark.thorough
def test_no_grad_around_an_inner_loop_that_needs_gradients_gives_way(workspace):
    source = """
        def score(x):
            x = x.clone().requires_grad_()
            for _ in range(2):
                (slope,) = getattr(torch.autograd, "gr" + "ad")(loss_of(x), x)
                x = x - slope
            return loss_of(x)

        scores = []
        for _ in range(60):
            step()
            scores.append(score(torch.randn(256, 16)))
    """
    run = fix(workspace, source)
    assert "under torch.no_grad(): rejected" in run.prose
    assert added(run.stdout) == ["scores.append(score(torch.randn(256, 16)).item())"]


@pytest.mark.thorough
def test_a_heap_that_middling_blocks_split_gets_a_lower_threshold(workspace):
    source = """
        def summarise():
            scores = torch.randn(8, 1800)
            return (scores > 0).sum(1), scores.softmax(1).amax(1), scores.log_softmax(1).argmax(1)
        history = []
        for _ in range(300):
            step()
            for _ in range(8):
                history.append(summarise())
        print(sum(torch.cat(parts).sum() for parts in zip(*history)))
    """
    run = fix(workspace, source)
    if "as it is: leak[heap-fragmented]" not in run.prose:
        pytest.skip("malloc happened to reuse the freed blocks")
    assert [cure["cause"] for cure in run.report["fixed"]] == ["heap-fragmented"]
    if "mallopt(-3, 65536)" in run.stdout:
        pytest.skip("the higher threshold happened to be enough")
    assert "mallopt(-3, 16384)" in run.stdout


@pytest.mark.thorough
def test_what_is_let_go_and_then_waits_for_the_collector_gets_both_changes(workspace):
    source = """
        import gc
        gc.disable()

        class Sheet:
            def __init__(self):
                self.pixels, self.rows = torch.ones(100_000), [self]

        sheets = []
        for _ in range(100):
            step()
            sheets.append(Sheet())
            print(sheets[-1].pixels.sum())
        """
    run = fix(workspace, source)
    assert run.status == FIXED
    assert "del sheets[:-1]" in run.stdout and "gc.collect" in run.stdout


@pytest.mark.thorough
def test_one_change_that_cures_all_is_taken_before_two_that_cure_a_part(workspace):
    source = """
        spread = None
        for _ in range(200):
            step()
            value = model(torch.randn(64, 16)).std()
            if spread is None:
                spread = value
            else:
                spread = 0.9 * spread + 0.1 * value
        print(f"{spread:.4f}")
        """
    run = fix(workspace, source)
    assert run.status == FIXED and len(re.findall("^fixed", run.stderr, re.MULTILINE)) == 1
    assert sum(".item()" in line or ".detach()" in line or "no_grad" in line for line in added(run.stdout)) == 1


@pytest.mark.thorough
def test_a_container_with_another_reader_is_not_to_be_emptied_at_the_first(workspace):
    source = """
        class Index:
            vectors = None
            def add(self, key):
                self.vectors[key] = torch.randn(20_000)

        index = Index()
        index.vectors = {}
        for n in range(90):
            step()
            index.add(n)
            if n % 30 == 0:
                print(len(index.vectors))
        print(sum(index.vectors.values()).sum())
        """
    run = fix(workspace, source)
    assert run.status == NO_PROVEN_FIX and not re.search("you could +empty `vectors` once", run.stderr)


@pytest.mark.thorough
def test_items_that_are_added_to_in_place_are_cured_there(workspace):
    source = """
        for _ in range(60):
            step()
        def estimate():
            fisher = [torch.zeros_like(parameter) for parameter in model.parameters()]
            for _ in range(100):
                loss = loss_of(torch.randn(256, 16))
                for total, gradient in zip(fisher, torch.autograd.grad(loss, model.parameters(), create_graph=True)):
                    total += gradient**2
            fisher = [total.detach() for total in fisher]
            return fisher
        print(estimate()[0].sum())
        for _ in range(60):
            step()
        """
    run = fix(workspace, source)
    assert run.status == FIXED and "gradient" in " ".join(added(run.stdout))
