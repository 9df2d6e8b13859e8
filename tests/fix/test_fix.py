"""The command `caulk fix` from end to end."""

import json
import re
import shutil
import signal
import subprocess
from textwrap import dedent

import pytest

from fix_runs import FIXED, FIXED_UPSTREAM, NO_PROVEN_FIX, NOTHING_TO_FIX, PARTLY_FIXED, PRELUDE, TROUBLE, added, fix
from harness import CAULK, ROOT, finish, thorough
from known_cases import CASES, NAMES, check_fault_is_gone, expectation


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
def test_the_diff_names_what_a_link_leads_to(workspace):
    workspace.write("code/train.py", PRELUDE + "total = 0\nfor _ in range(300):\n    total += step()\n")
    (workspace.folder / "link.py").symlink_to("code/train.py")
    assert workspace.caulk("fix", "link.py").stdout.startswith("--- a/code/train.py")
