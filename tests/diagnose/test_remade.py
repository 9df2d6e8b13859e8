"""What gets larger and keeps nothing old is no leak. To detach it, as for a leak, would break the training."""

import pytest

import nursery
from harness import kept_at, marked_line
from loops import HEAD, program, watch

pytestmark = nursery.shares_the_nursery

EPISODE = """terms = []
    for _ in range(10 + step // 2): terms.append((weight * 2).tanh().sum())
    sum(terms).backward()"""
SEQUENCE = """state = weight
    for _ in range(10 + step): state = state.tanh()
    state.sum().backward()"""
OUTPUT = """hidden = torch.ones(10 + step, 64) * weight
    out = {"logits": hidden.repeat(1, 8), "keys": torch.cat([torch.empty(0), hidden.repeat(1, 4)])}
    del hidden; out["logits"].sum().backward()"""
EXPERTS = "experts = [torch.ones(128_000, requires_grad=True) for _ in range(300)]\n"
ROLLOUT = """
def rollout(length):
    return torch.stack([torch.ones(1000) for _ in range(length)]), [numpy.ones(100) for _ in range(length)]
"""
DEEPER = """if step % 30 == 0:
        net = torch.nn.Sequential(*[torch.nn.Linear(128, 128) for _ in range(1 + step // 30)])
        adam = torch.optim.Adam(net.parameters())
    net(torch.ones(128)).sum().backward(); adam.step()"""
SWEEP = """if step % 20 == 0: net = torch.nn.Linear(1000, 200 + 10 * step); adam = torch.optim.Adam(net.parameters())
    net(torch.ones(1000)).sum().backward(); adam.step()"""


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("", EPISODE),
        ("", SEQUENCE),
        ("", OUTPUT),
        ("pool = torch.ones(1000, 200)", "if step % 15 == 0: labelled = pool[torch.arange(100 + 4 * step)]"),
        ("", "states = torch.stack([torch.ones(1000) for _ in range(10 + step)])"),
        (ROLLOUT, "states, rewards = rollout(10 + step)"),
        (ROLLOUT, "rewards = rollout(10 + step)[1]"),
        ("batches = ({'x': torch.ones(n, 1000)} for n in range(10, 999))", "batch = next(batches)"),
        ("data = [torch.ones(n, 1000) for n in range(10, 210)]", "row = data[step]; padded = torch.cat([row, row])"),
        ("", DEEPER),
        ("series = numpy.ones((300, 1000))", "past = series[: 10 + step].copy()"),
        (EXPERTS, "experts[step].sum().backward()"),
        (f"{EXPERTS}adam = torch.optim.Adam(experts)", "experts[step].sum().backward(); adam.step(); adam.zero_grad()"),
        (
            f"{EXPERTS}adam = torch.optim.Adam(experts[-1:])",
            "adam.add_param_group({'params': experts[step]})\n"
            "    experts[step].sum().backward(); adam.step(); adam.zero_grad()",
        ),
    ],
    ids=[
        "longer episodes",
        "longer sequences",
        "longer outputs",
        "more labels",
        "stacked anew",
        "returned",
        "a returned list",
        "sorted batches",
        "sorted data",
        "deeper models",
        "a widening window",
        "first gradients",
        "first updates",
        "unfreezing",
    ],
)
def test_what_is_small_or_has_an_end_is_steady(workspace, before, body):
    run = watch(workspace, program(body, before))
    assert (run.report["verdict"], run.faults) == ("steady", [])


ROLLOUTS = """
policy, log_probs, rewards = torch.nn.Linear(4, 2), [], []
adam = torch.optim.Adam(policy.parameters())
for episode in range(60):
    for _ in range(20 + 2 * episode):
        log_probs.append(policy(torch.ones(64, 4)).log_softmax(1)[:, 0])
        rewards.append({reward})
    (torch.stack(log_probs) * torch.rand(len(rewards), 1)).mean().backward()
    adam.step()
    del log_probs[:], rewards[:]
"""


@pytest.mark.parametrize("reward", ["torch.ones(64)", "numpy.ones(64)"])
def test_lists_that_grew_in_the_first_rollout_are_seen_to_be_emptied_later(workspace, reward):
    run = watch(workspace, HEAD + ROLLOUTS.format(reward=reward))
    assert (run.report["verdict"], run.faults) == ("steady", [])


BANK = """
class Bank:
    rows = torch.empty(0)
    def set(self, rows):
        self.rows = rows
"""
LIST = """kept = []
    for _ in range(step): kept.append(numpy.ones(1_000))"""


@pytest.mark.parametrize("body", [LIST, SWEEP], ids=["list", "sweep"])
def test_what_is_large_is_in_doubt(workspace, body):
    run = watch(workspace, program(body))
    assert (run.report["verdict"], run.faults) == ("inconclusive", [])
    assert "is made anew ever larger" in run.report["reason"]


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("", "kept = [old.detach() for old in kept] + [torch.ones(25_000)]"),
        ("kept = [torch.ones(1)] * 20", "kept = [torch.cat([old, torch.ones(1250)]) for old in kept]"),
        ("", "kept = [old * 0.99 for old in kept] + [torch.ones(25_000)]"),
        ("memory = torch.empty(0)", "memory = torch.cat([memory.detach(), torch.ones(25_000) * weight[0]])"),
        ("kept = {}", "for key in range(step): kept[key] = torch.ones(25_000)"),
        ("", "old, kept = kept + [torch.ones(25_000)], []\n    for item in old: kept.append(item)"),
        ("old = torch.empty(0)", "new = torch.cat([old, torch.ones(25_000)])\n    old = new"),
        ("x = torch.empty(0)\ndef grow(y):\n    x = torch.cat([y, torch.ones(25_000)])\n    return x", "x = grow(x)"),
        ("", "kept.append(numpy.ones(12_500)); kept.sort(key=lambda item: item[0])"),
        ("def recall(new):\n    kept.append(new)\n    return list(kept)", "seen = recall(torch.ones(25_000))"),
        (f"{BANK}bank = Bank()", "bank.set(torch.cat([bank.rows, torch.ones(25_000)]))"),
        ("text = b''", "text += bytes(100_000)"),
        ("table = torch.nn.Embedding(100, 250, sparse=True)", "table(torch.arange(100)).sum().backward()"),
        ("import logging", "log = logging.getLogger(f'run{step}')\n    log.samples = numpy.ones(12_500)"),
        (
            "import signal",
            "old = signal.signal(10, lambda *_, t=torch.ones(25_000), before=signal.getsignal(10): None)",
        ),
    ],
    ids=[
        "new list of old items",
        "joined",
        "decayed",
        "joined to a new graph",
        "renewed entries",
        "refilled with the old",
        "joined under another name",
        "joined in a function",
        "sorted by a key",
        "kept by the callee",
        "through a setter",
        "added to",
        "sparse gradient",
        "a table that the new value leads to",
        "a way back that the source hides",
    ],
)
def test_what_only_looks_new_is_a_leak(workspace, before, body):
    [fault] = watch(workspace, program(body, before)).faults
    assert fault["bytes_per_step"] == pytest.approx(100_000, rel=0.1)


def test_what_a_callee_lengthens_and_returns_is_named_as_the_callees(workspace):
    add = "    def add(self, new):\n        self.rows = torch.cat([self.rows, new])  # keeps\n        return self.rows"
    source = program("every = bank.add(torch.ones(25_000))", f"{BANK}{add}\nbank = Bank()")
    [fault] = watch(workspace, source).faults
    assert (fault["holders"], kept_at(fault)) == (["bank.rows", "every"], marked_line(source, "keeps"))


def test_a_metric_that_copies_its_state_in_each_call_is_a_leak(workspace):
    before = "import torchmetrics; scores = torchmetrics.MetricCollection([torchmetrics.SpearmanCorrCoef()])"
    [fault] = watch(workspace, program("scores(torch.rand(2000), torch.rand(2000))", before, steps=60)).faults
    assert fault["bytes_per_step"] == pytest.approx(17_000, rel=0.1)


def test_the_headline_has_the_rate_of_what_is_refilled_with_more_each_time(workspace):
    before = "class Store: pass"
    body = """if step % 10 == 9:
        kept.append(Store())
        for store in kept: store.outputs = None
        for store in kept: store.outputs = torch.ones(MB // 4)"""
    report = watch(workspace, program(body, before, steps=500)).report
    assert report["growth"]["bytes_per_step"] == pytest.approx(100_000, rel=0.2)
