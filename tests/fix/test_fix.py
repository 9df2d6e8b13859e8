"""`caulk fix` from end to end. Each test runs its program three to six times, so the programs are small."""

import json
import re
import shutil
import signal
import subprocess
from textwrap import dedent

import pytest

from harness import CAULK, ROOT, finish, thorough
from known_cases import CASES, NAMES, check_fault_is_gone, expectation

FIXED, TROUBLE, NO_PROVEN_FIX, PARTLY_FIXED, NOTHING_TO_FIX, FIXED_UPSTREAM = 0, 2, 3, 4, 5, 6

# It sets no seed, and does without torch.optim, which takes a second to import.
PRELUDE = """\
import torch
from torch import nn

model = nn.Sequential(nn.Linear(16, 256), nn.Tanh(), nn.Linear(256, 1))


def loss_of(x):
    return (model(x) - x[:, :1]).square().mean()


def update():
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.01 * parameter.grad
    model.zero_grad()


def step():
    loss = loss_of(torch.randn(64, 16))
    loss.backward()
    update()
    return loss


"""


def fix(workspace, source, *options):
    return workspace.fix(PRELUDE + dedent(source).lstrip("\n"), *options)


def added(diff):
    return [line[1:].strip() for line in diff.splitlines() if line.startswith("+") and not line.startswith("+++")]


@pytest.mark.versions
def test_a_patch_reaches_another_module_and_git_applies_it(workspace):
    """The module has a space in its path, Latin-1, CRLF, tabs and a secret. The program writes two files."""

    def module(call):
        lines = ["# coding: latin-1", "class Zähler:", "\tsumme = 0", "\tdef add(self, größe):"]
        ending = ["\t\t)", "\tpassword = 'madeup'", ""]
        return "\r\n".join([*lines, "\t\tself.summe += (", f"\t\t\tgröße{call}  # Maß", *ending]).encode("latin-1")

    path = workspace.write("my tools/meter.py", "")
    path.write_bytes(module(""))
    workspace.write("last.pt", "a week of training")
    script = """
        import sys
        sys.path.insert(0, "my tools")
        from meter import Zähler
        meter = Zähler()
        for _ in range(60):
            meter.add(step())
        torch.save(model.state_dict(), "last.pt")
        model.load_state_dict(torch.load("last.pt"))
        print(f"{meter.summe:.2f}", file=open("train.log", "a"))
    """
    workspace.write("train.py", PRELUDE + dedent(script))
    with (
        open(workspace.folder / "fix.diff", "wb") as diff,
        workspace.start(CAULK, "fix", "--json", "fix.json", "train.py", stdout=diff) as job,
    ):
        run = finish(job)
    assert run.status == FIXED
    assert run.prose.startswith("caulk: the program will run several times")
    for words in [
        "a step → none",
        "losses and parameters are identical over 60 steps",
        "the same: 1 line and 1 binary file",
        "größe.",
        "my tools/meter.py:5",
    ]:
        assert words in run.prose
    assert sorted(path.name for path in workspace.folder.rglob("*")) == [
        "fix.diff",
        "fix.json",
        "last.pt",
        "meter.py",
        "my tools",
        "train.py",
    ]
    assert ((workspace.folder / "last.pt").read_text(), path.read_bytes()) == ("a week of training", module(""))
    assert b"madeup" not in (workspace.folder / "fix.diff").read_bytes()
    assert "-\t\t\tgröße  # Maß" in json.loads((workspace.folder / "fix.json").read_bytes())["diff"]
    subprocess.run(["git", "apply", "fix.diff"], cwd=workspace.folder, check=True)
    # A sum in float64 now and then rounds to another printed digit, and then the tensor stays.
    assert path.read_bytes() in (module(".item()"), module(".detach()"), module(".detach().clone()"))


@pytest.mark.thorough
def test_a_use_after_a_bounded_loop_keeps_the_type(workspace):
    source = """
        def report(value):
            print(torch.isfinite(value))

        total = 0
        for _ in range(10**9):
            total += step()
        report(total)
    """
    run = fix(workspace, source, "--apply", "--steps", "40")
    assert (run.status, run.report["applied"]) == (FIXED, True)
    assert "`value` at train.py:26 did not run, and it may need a tensor" in run.prose
    assert "total += step().detach()" in (workspace.folder / "train.py").read_text()


def test_item_on_a_sum_that_is_differentiated_is_rejected(workspace):
    source = """
        for _ in range(20):
            total = loss_of(torch.randn(8, 16))
            for _ in range(12):
                total = total + loss_of(torch.randn(1024, 16)) / 12
            total.backward()
            update()
    """
    workspace.write("cut.py", PRELUDE + dedent(source).lstrip("\n").replace(") / 12", ").item() / 12"))
    run = fix(workspace, source, "--apply", "--try", "train.py=cut.py")
    assert (run.status, run.stdout) == (NO_PROVEN_FIX, "")
    assert "your change: rejected: weights or buffers differ by" in run.prose
    [left] = run.report["not_fixed"]
    assert ([each["change"] for each in left["rejected"]], left["diff"]) == (["your change"], "")
    assert left["suggestion"] == "see `caulk explain graph-accumulated`"
    assert ".item()" not in (workspace.folder / "train.py").read_text()


EXTRAS = """
    import copy, time
    average = copy.deepcopy(model).requires_grad_(False)
    sides = [nn.Parameter(torch.ones(3)) for _ in range(2)]
    often, rarely = (torch.optim.Adam([side]) for side in sides)
    total, history = 0, [0.0]
    for n in range(40):
        total += step()
        for side in sides:
            side.grad = torch.ones(3)
        often.step()
        if n % 16 == 15:
            rarely.step()
        average[2].bias.lerp_(model[2].bias.detach(), 0.1)
        history.append(1.0)
    torch.save({"saved": time.time(), "total": total, "history": history}, "last.pt")
"""


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("history.append(1.0)", "history[0] = 1.0", "rejected: `history` differs in"),
        thorough("", "", "your change: proven"),
        thorough("rarely.step()", "sides[1].grad *= 2; rarely.step()", "rejected: gradients differ"),
        thorough("rarely.step()", "rarely.step(); rarely.state[sides[1]]['exp_avg'] *= 2", "differ by"),
        thorough("detach(), 0.1", "detach(), 0.2", "rejected: weights or buffers differ"),
    ],
)
def test_what_no_loss_shows_must_not_change(workspace, old, new, words):
    changed = dedent(EXTRAS).lstrip("\n").replace("total += step()", "total += step().detach()").replace(old, new)
    workspace.write("new.py", PRELUDE + changed)
    run = fix(workspace, EXTRAS, "--try", "train.py=new.py")
    assert words in run.prose
    assert run.status == (NO_PROVEN_FIX if old else FIXED)


def test_a_healthy_program_is_left_alone(workspace):
    run = fix(workspace, "print([step().item() for _ in range(40)])", "--apply")
    assert (run.status, run.stdout, run.report["runs"]) == (NOTHING_TO_FIX, "", 1)
    assert "nothing to fix" in run.prose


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
def test_findings_are_fixed_in_turn_and_a_history_is_only_suggested(workspace):
    source = """
        total, firsts, batches = 0, [], []
        for _ in range(80):
            total += step()
            firsts.append(torch.randn(256, 256)[0, :8])
            batches.append(torch.randn(64, 64))
        print(torch.stack(firsts).sum().item(), torch.stack(batches).sum().item())
    """
    run = fix(workspace, source, "--apply")
    assert run.status == PARTLY_FIXED
    assert [cure["cause"] for cure in run.report["fixed"]] == ["storage-pinned", "graph-accumulated"]
    # Whether the copies split the freed blocks is up to malloc, in each run anew. If they do, that has to be said.
    if re.search(r"detach\(\)` at train.py:27: proven, but the resident size grows by 2\d\d kB", run.prose):
        assert "heap-fragmented" in [finding["cause"] for finding in run.report["not_fixed"]]
    left = next(finding for finding in run.report["not_fixed"] if finding["cause"] == "tensors-stored")
    assert (added(left["diff"]), left["changes"]) == (["del batches[:-1000]"], "train.py:30 then sees only those")
    assert "del batches" not in (workspace.folder / "train.py").read_text()


@pytest.mark.thorough
def test_a_value_that_is_never_printed_still_must_not_change(workspace):
    source = """
        outputs, means = [], []
        for n in range(120):
            step()
            outputs.append(torch.randn(64, 64))
            if n % 10 == 9:
                means.append(torch.cat(outputs[-n * 2 :]).mean().item())
    """
    run = fix(workspace, source, "--apply")
    assert run.status == NO_PROVEN_FIX
    assert "the values read from it differ" in run.prose


@pytest.mark.thorough
def test_a_program_without_a_loss_is_compared_by_its_outputs(workspace):
    source = """
        answers = []
        for _ in range(200):
            answers.append(model(torch.randn(64, 16)).mean())
    """
    run = fix(workspace, source)
    assert run.status == FIXED
    assert "model outputs are identical" in run.report["training"]


@pytest.mark.thorough
def test_a_program_that_runs_out_of_memory_gets_past_that_step(workspace):
    source = """
        import resource
        step()
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 300_000_000, -1))
        rows = []
        for _ in range(10**9):
            step()
            rows.append(torch.ones(2000, 1000)[0, 0])
    """
    run = fix(workspace, source)
    assert added(run.stdout) == ["rows.append(torch.ones(2000, 1000)[0, 0].item())"]
    assert run.report["after"]["steps"] > run.report["before"]["steps"]


@pytest.mark.thorough
def test_a_file_that_changes_meanwhile_is_not_overwritten(workspace):
    path = workspace.write("train.py", PRELUDE + "total = 0\nfor _ in range(60):\n    total += step()\n")
    with workspace.start(CAULK, "fix", "--apply", "train.py") as process:
        while "a look at the values" not in (line := process.stderr.readline()):
            assert line
        path.write_text(edited := path.read_text() + "# an edit\n")
        run = finish(process)
    assert (run.status, path.read_text()) == (TROUBLE, edited)
    assert "train.py changed while the fix was being proven, so nothing was applied" in run.prose


@pytest.mark.thorough
def test_an_accepted_finding_is_not_patched(workspace):
    run = fix(workspace, "total = 0\nfor _ in range(60):\n    total += step()  # caulk: accept\n")
    assert (run.status, run.stdout) == (NOTHING_TO_FIX, "")


@pytest.mark.thorough
def test_the_example_with_an_optimizer(workspace):
    shutil.copy(ROOT / "examples" / "running_loss.py", workspace.folder)
    run = workspace.caulk("fix", "--steps", "40", "running_loss.py")
    assert run.status == FIXED
    assert "use `loss.item()` at running_loss.py:22: proven" in run.prose
    # Whether the resident size stays still is up to malloc. If it does not, another proven patch may win.
    if "proven, but the resident size grows" not in run.prose:
        assert added(run.stdout) == ["total += loss.item()"]
    assert "losses, gradients and parameters are identical over 40 steps" in run.prose


@pytest.mark.parametrize("name", [thorough(name) for name in NAMES])
def test_no_case_is_harmed_and_what_is_patched_is_cured(workspace, name):
    shutil.copytree(CASES / name, workspace.folder, dirs_exist_ok=True)
    expect, before = expectation(name), workspace.watch("train.py")
    run = workspace.caulk("fix", "--apply", "train.py")
    if not expect["causes"] or name.startswith("core/"):
        assert run.status == (FIXED if expect["causes"] else NOTHING_TO_FIX)
    assert bool(run.stdout) == (run.status in (FIXED, PARTLY_FIXED))
    if run.stdout:
        after = workspace.watch("train.py")
        assert after.stdout.splitlines()[-1] == before.stdout.splitlines()[-1]
    if run.status == FIXED:
        check_fault_is_gone(before.faults[0], after)


SMOOTHER = """\
class Smoother:
    def __init__(self):
        self.level = 0

    def __call__(self, value):
        self.level = 0.9 * self.level + value
"""
SMOOTHING = """
    import sys
    sys.path.insert(0, "installed")
    from smoother import Smoother
    smoother = Smoother()
    for _ in range(60):
        smoother(step())
    print(f"{smoother.level:.4f}")
"""


def install_smoother(workspace):
    workspace.write("installed/smoother-1.2.dist-info/RECORD", "smoother.py,,\n")
    workspace.write(
        "installed/smoother-1.2.dist-info/METADATA", "Metadata-Version: 2.1\nName: smoother\nVersion: 1.2\n"
    )
    return workspace.write("installed/smoother.py", SMOOTHER)


@pytest.mark.thorough
def test_a_packages_leak_is_cured_on_both_sides_and_only_the_users_is_applied(workspace):
    path = install_smoother(workspace)
    run = fix(workspace, SMOOTHING, "--apply", "--upstream", "upstream.diff")
    assert (run.status, path.read_text()) == (FIXED, SMOOTHER)
    assert added(run.stdout) == ["smoother.level = smoother.level.detach()"]
    [upstream] = run.report["upstream"]
    assert (upstream["package"], upstream["version"], upstream["after"]["verdict"]) == ("smoother", "1.2", "steady")
    subprocess.run(["git", "apply", "../upstream.diff"], cwd=path.parent, check=True)
    assert "self.level + value.detach()" in path.read_text()


def test_a_change_of_ones_own_to_a_package_is_proven_and_never_applied(workspace):
    path = install_smoother(workspace)
    workspace.write("new.py", SMOOTHER.replace("+ value", "+ value.detach()"))
    run = fix(workspace, SMOOTHING, "--apply", "--try", "installed/smoother.py=new.py")
    assert (run.status, run.stdout, run.report["applied"], path.read_text()) == (FIXED_UPSTREAM, "", False, SMOOTHER)
    assert run.report["upstream"][0]["diff"].startswith("--- a/smoother.py\n")


@pytest.mark.thorough
def test_an_interruption_on_the_packages_side_keeps_the_users_patch(workspace):
    install_smoother(workspace)
    # The package's probe trial, in which its file is longer, waits for the signal.
    waiting = f"import os, time\ntime.sleep(600 * (os.path.getsize('installed/smoother.py') > {len(SMOOTHER)}))\n"
    script = workspace.write("train.py", source := PRELUDE + waiting + dedent(SMOOTHING))
    with workspace.start(CAULK, "fix", "--apply", "--json", "fix.json", "train.py") as process:
        while "proven" not in (line := process.stderr.readline()):
            assert line
        process.send_signal(signal.SIGINT)
        run = finish(process)
    assert (run.status, script.read_text()) == (-signal.SIGINT, source)
    assert added(run.stdout) == ["smoother.level = smoother.level.detach()"]
    report = json.loads((workspace.folder / "fix.json").read_text())
    assert (report["interrupted"], report["applied"], report["upstream"]) == (True, False, [])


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
