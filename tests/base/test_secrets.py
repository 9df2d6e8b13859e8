"""Credentials appear in nothing that caulk writes. All values here are made up."""

import json

import pytest

from harness import CAULK, ROOT

PLACES = ["option", "phrase", "variable", "late", "literal", "url", "hydra"]
SECRETS = {name: f"madeup{name.upper()}value0" for name in PLACES}
PROGRAM = f"""
import os, sys, torch

API_KEY = "{SECRETS["literal"]}"
os.environ["LATE_TOKEN"] = "{SECRETS["late"][::-1]}"[::-1]
model = torch.nn.Linear(64, 256)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
keys = [API_KEY, sys.argv[2], os.environ["SERVICE_PASSWORD"], os.environ["LATE_TOKEN"]]
logs, eos_token = {{key: [] for key in keys}}, "</s>"
for step in range(40):
    output = model(torch.ones(128, 64))
    output.mean().backward()
    optimizer.step()
    for key in keys:
        logs[key].append(output.detach() + 1)  # was db://ann:{SECRETS["url"]}@host
"""


def test_nothing_that_is_written_holds_a_secret(workspace):
    workspace.write("train.py", PROGRAM)
    workspace.env["SERVICE_PASSWORD"] = SECRETS["variable"]
    secret = ["--api-key", SECRETS["option"], "--password", f"a {SECRETS['phrase']}", f"db.token={SECRETS['hydra']}"]
    run = workspace.watch("-o", "traces", "--html", "page.html", "train.py", *secret, "--max-tokens", "512")
    assert run.report["verdict"] == "growing"
    assert run.faults[0]["kept_at"]["code"] == "logs[key].append(output.detach() + 1)  # was db://ann:***@host"
    assert "***" in run.faults[0]["holders"][0]
    assert "`caulk fix`, with the same program" in run.prose
    assert "--max-tokens 512" in (workspace.folder / "page.html").read_text()
    files = [path for path in workspace.folder.rglob("*") if path.is_file() and path.name != "train.py"]
    assert any(path.suffix == ".caulk" for path in files)
    written = b"".join(path.read_bytes() for path in files) + run.stderr.encode()
    assert [name for name, value in SECRETS.items() if value.encode() in written] == []
    assert b'"</s>"' in written


@pytest.mark.thorough
def test_a_command_in_a_shell_holds_no_secret(workspace):
    workspace.write("train.py", PROGRAM)
    script = f"SERVICE_PASSWORD={SECRETS['variable']} {CAULK.with_name('python')} train.py --token {SECRETS['option']}"
    run = workspace.watch("-o", "traces", "--", "bash", "-c", script)
    assert run.report["verdict"] == "growing"
    written = b"".join(path.read_bytes() for path in workspace.folder.glob("traces/*")) + run.stderr.encode()
    assert [name for name, value in SECRETS.items() if value.encode() in written] == []


LEAK = f"""\
import sys, torch
model, total = torch.nn.Sequential(*[torch.nn.Linear(8, 8) for _ in range(8)]), 0
for step in range(40):
    password = "{SECRETS["literal"]}"
    loss = model(torch.ones(4, 8)).mean()
    loss.backward()
    total += loss
"""


@pytest.mark.thorough
def test_a_fix_shows_no_secret_and_leaves_the_real_one_in_the_file(workspace):
    script = workspace.write("train.py", LEAK)
    run = workspace.caulk("fix", "--apply", "--json", "fix.json", "train.py", "--api-key", SECRETS["option"])
    assert (run.status, script.read_text().replace(".item()", "").replace(".detach()", "")) == (0, LEAK)
    assert "+    total += loss." in run.stdout
    assert "madeup" not in run.stdout + run.stderr + (workspace.folder / "fix.json").read_text()


@pytest.mark.thorough
def test_a_diff_that_needs_a_secret_says_so(workspace):
    workspace.write("train.py", LEAK + f"    api_key = '{SECRETS['phrase']}'\n")
    run = workspace.caulk("fix", "--json", "fix.json", "train.py")
    assert SECRETS["phrase"] in run.stdout
    assert "the diff holds a credential" in run.prose
    assert "madeup" not in run.stderr + (workspace.folder / "fix.json").read_text()


def test_a_login_among_the_arguments_is_known_wherever_it_turns_up(workspace):
    workspace.write("train.py", "import sys\nsys.exit('denied: ' + sys.argv[2].split(':')[1])")
    run = workspace.caulk("fix", "train.py", "-u", f"ann:{SECRETS['option']}")
    assert "denied: ***" in run.stderr


def test_a_failed_trial_is_quoted_without_its_secrets(workspace):
    workspace.write(
        "train.py", f"import sys\nAPI_KEY = '{SECRETS['literal']}'\nsys.exit(f'no {{API_KEY}} {{sys.argv[2]}}')"
    )
    run = workspace.caulk("fix", "train.py", "--token", SECRETS["option"])
    assert (run.status, "madeup" in run.stderr) == (2, False)
    assert "no *** ***" in run.stderr


def test_a_saved_report_is_read_without_its_secrets(workspace):
    report = workspace.report(ROOT / "tests/trace/samples/version-1.caulk").report
    report["findings"][0]["kept_at"]["code"] = f"keep(x, password='{SECRETS['literal']}')"
    workspace.write("old.json", json.dumps(report))
    assert "keep(x, password='***')" in workspace.caulk("diff", "old.json", "old.json").stdout
