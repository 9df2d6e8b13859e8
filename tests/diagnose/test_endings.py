"""Runs that are short, long, interrupted, killed, or ended by PyTorch's complaint about a second backward pass."""

import os
import signal

import pytest

from harness import CAULK, finish, kept_at, marked_line, names_in, on_all_versions, thorough

# Each program goes on inside the loop.
TRAINING = """\
import os, pathlib, shutil, signal, time
import torch

model = torch.nn.Sequential(*[torch.nn.Linear(32, 32) for _ in range(10)])
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
total = 0
for step in range({steps}):
    loss = model(torch.randn(16, 32)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
LEAKING_UNTIL_STOPPED = (
    TRAINING.format(steps=10**5)
    + """\
    total += loss  # keeps
    time.sleep(0.01)
    if step == 200:
        pathlib.Path("ready").touch()
"""
)


def assert_names_the_sum(run):
    assert run.report["verdict"] == "growing"
    assert run.faults[0]["cause"] == "graph-accumulated"
    assert kept_at(run.faults[0]) == marked_line(LEAKING_UNTIL_STOPPED, "keeps")


def test_ctrl_c_gives_the_report_so_far(workspace):
    workspace.write("train.py", LEAKING_UNTIL_STOPPED)
    with workspace.start(CAULK, "run", "--json", "report.json", "train.py") as process:
        workspace.wait_for("ready", process)
        os.killpg(process.pid, signal.SIGINT)
        run = finish(process)
    run.report = workspace.read_report()
    assert (run.status, run.report["ended"]) == (-signal.SIGINT, "signal")
    assert run.stderr.count("\nKeyboardInterrupt\n") == 1
    assert run.report["steps"] > 200
    assert_names_the_sum(run)

    again = workspace.caulk("report")
    assert again.status == 0
    # Only `caulk run` knows the command as it was typed.
    hint = "`caulk fix train.py` tries a change and measures it. "
    assert run.stderr.endswith("\n\n" + again.stdout.replace("`caulk explain", hint + "`caulk explain"))
    assert workspace.report().report == run.report


def test_a_running_a_killed_and_a_torn_trace_are_all_reported(workspace):
    script = workspace.write("train.py", LEAKING_UNTIL_STOPPED)
    with workspace.start(CAULK, "run", "-o", "traces", "train.py") as process:
        workspace.wait_for("ready", process)
        running = workspace.report("traces")
        assert running.report["ended"] == "running"
        assert_names_the_sum(running)
        os.kill(running.faults[0]["process"]["pid"], signal.SIGKILL)
        assert finish(process).status == -signal.SIGKILL

    script.unlink()
    killed = workspace.report("traces")
    assert killed.report["ended"] == "signal"
    assert_names_the_sum(killed)
    assert killed.faults[0]["fix"] == "total += loss.item()"

    whole = max((path.read_bytes() for path in workspace.folder.glob("traces/*")), key=len)
    reports = []
    for size in [*range(len(whole) // 20, len(whole), len(whole) // 20), len(whole) - 1]:
        (workspace.folder / "torn.caulk").write_bytes(whole[:size])
        reports.append(workspace.report("torn.caulk"))
    steps = [torn.report["steps"] for torn in reports]
    assert steps == sorted(steps)
    assert steps[0] < steps[-1]
    assert_names_the_sum(reports[-1])


def test_the_program_outlives_its_trace_folder(workspace):
    source = TRAINING.format(steps=100) + "    if step == 30: shutil.rmtree('traces')\nprint('finished')"
    run = workspace.diagnose(source, "-o", "traces")
    assert (run.status, run.stdout) == (0, "finished\n")
    assert run.stderr.count("the program goes on") == 1
    assert run.report["verdict"] == "inconclusive"


@pytest.mark.skips_import
def test_too_short_a_run_is_inconclusive(workspace):
    run = workspace.diagnose(TRAINING.format(steps=3))
    assert (run.report["verdict"], run.report["steps"]) == ("inconclusive", 3)
    assert "20 would do" in run.prose


@pytest.mark.skips_import
def test_a_list_in_an_unfinished_first_epoch_is_only_a_suspect(workspace):
    run = workspace.diagnose(
        """
        import torch

        model = torch.nn.Linear(64, 256)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for epoch in range(5):
            predictions = []
            for step in range(500):
                output = model(torch.randn(128, 64))
                optimizer.zero_grad()
                output.square().mean().backward()
                optimizer.step()
                predictions.append(output.detach())
                if step == 200:
                    raise KeyboardInterrupt
        """
    )
    assert run.report["verdict"] == "inconclusive"
    assert run.faults == []
    assert "`predictions`" in run.report["reason"]


def test_a_very_long_chain_is_diagnosed_and_freed(workspace):
    """PyTorch frees such a chain without recursion only as long as none of its nodes has a Python object."""
    source = """
        import torch

        def train():
            weight, total = torch.ones(4, requires_grad=True), 0
            for step in range(200_000):
                loss = weight.sum()
                total += loss  # keeps
            return total.item()

        print(train())
    """
    run = workspace.diagnose(source)
    assert (run.status, run.stdout) == (0, "800000.0\n")
    assert run.report["verdict"] == "growing"
    assert run.faults[0]["cause"] == "graph-accumulated"
    assert kept_at(run.faults[0]) == marked_line(source, "keeps")
    assert "total" in names_in(run.faults[0])


CARRIED_STATE = """
    import torch

    cell = torch.nn.LSTMCell(16, 16)
    optimizer = torch.optim.SGD(cell.parameters(), lr=0.01)
    state = None
    for step in range(50):
        state = cell(torch.randn(8, 16), state)  # joins
        optimizer.zero_grad()
        state[0].square().mean().backward()  # first
        optimizer.step()
"""
GAN_WITHOUT_DETACH = """
    import torch

    generator = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh())
    critic = torch.nn.Linear(16, 1)
    critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.01)
    generator_optimizer = torch.optim.SGD(generator.parameters(), lr=0.01)
    for step in range(50):
        fake = generator(torch.randn(8, 4))
        critic_loss = critic(fake).mean() - critic(torch.randn(8, 16)).mean()
        critic_optimizer.zero_grad()
        critic_loss.backward()  # first
        critic_optimizer.step()
        generator_loss = -critic(fake).mean()  # joins
        generator_optimizer.zero_grad()
        generator_loss.backward()
        generator_optimizer.step()
"""
COMPUTED_BEFORE_THE_LOOP = """
    import torch

    logits = torch.nn.Parameter(torch.randn(16))
    optimizer = torch.optim.SGD([logits], lr=0.01)
    weights = logits.softmax(0)
    for step in range(50):
        loss = (torch.randn(8, 16) @ weights).square().mean()  # joins
        optimizer.zero_grad()
        loss.backward()  # first
        optimizer.step()
"""


@pytest.mark.parametrize(
    ("source", "carrier", "fix"),
    [
        on_all_versions(CARRIED_STATE, "state", "detach `state`"),
        thorough(GAN_WITHOUT_DETACH, "fake", "fake.detach()"),
        thorough(COMPUTED_BEFORE_THE_LOOP, "weights", "compute `weights` inside the loop"),
    ],
    ids=["carried state", "GAN without detach", "computed before the loop"],
)
@pytest.mark.skips_import
def test_a_second_backward_names_the_first_and_the_carrier(workspace, source, carrier, fix):
    run = workspace.diagnose(source)
    assert (run.status, run.report["ended"]) == (1, "exception")
    assert "Trying to backward through the graph a second time" in run.stderr
    finding = run.faults[0]
    assert carrier in names_in(finding)
    assert kept_at(finding) == marked_line(source, "joins")
    assert f"the backward call at {marked_line(source, 'first')} freed" in run.prose
    assert fix in finding["fix"]


@pytest.mark.skips_import
def test_building_a_deep_model_is_no_leak(workspace):
    run = workspace.diagnose("""
        import torch
        model = torch.nn.Sequential(*[torch.nn.Linear(128, 128) for _ in range(60)])
    """)
    assert run.report["verdict"] != "growing"
    assert run.faults == []
