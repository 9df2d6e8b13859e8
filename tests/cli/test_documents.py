"""The configuration and stored reports, which Python reads for the executable."""

import json

import pytest

LEAK = {"severity": "leak", "cause": "tensors-stored", "kept_at": {"file": "train.py", "line": 3}}
REPORT = {"schema": 1, "verdict": "growing", "findings": [LEAK]}


def diff(workspace, *options, report=REPORT):
    workspace.write("steady.json", json.dumps({"verdict": "steady", "findings": []}))
    (workspace.folder / "new.json").write_bytes(report if isinstance(report, bytes) else json.dumps(report).encode())
    return workspace.caulk("diff", *options, "steady.json", "new.json")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('[tool.caulk]\naccept = [\n  "graph-stored",\n  # "tensors-stored"\n  "tensors-stored",\n]', 5),
        ('\ufeff# [tool.caulk]\r\n[ tool . "caulk" ]\r\naccept=[\r\n {code="x"},\r\n {file="train.py"} ,\r\n]\r\n', 5),
        ('[project]\ndependencies = ["caulk"]\n[tool]\ncaulk.accept = "tensors-stored"', 4),
        ("[[tool.caulk.accept]]\nfile = 'a'\n\n[other]\nfile = 'b'\n\n[[tool.caulk.accept]]\nfile = '.\\train.py'", 7),
        ("\n[tool.caulk.accept]\nfile = 'train.py'\nmax_size = 2_000_000\n[other]\na = {}", 2),
    ],
)
def test_an_entry_is_found_however_it_is_written(workspace, text, line):
    (workspace.folder / "pyproject.toml").write_bytes(text.encode())
    [pair] = json.loads(diff(workspace, "--json", "-").stdout)["findings"]
    assert pair["after"]["acceptance"] == f"by pyproject.toml:{line}"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[tool.caulk]\naccepts = []", "f:2: unknown key `accepts`"),
        ("[tool.caulk]\nfail-on = 'leak'", "set by --fail-on"),
        ("[tool]\ncaulk = 1", "f:2: tool.caulk must be a table"),
        ("[tool.caulk]\naccept = true", "f:2: an entry of `accept` is"),
        ("[[tool.caulk.accept]]\nreason = 'all'", "f:1: this entry would accept everything"),
        ("[[tool.caulk.accept]]\nfile = 'a'\ncause = 'leak'", "f:3: there is no cause named 'leak'"),
        ("[[tool.caulk.accept]]\nfile = 'a'\nline = 3", "f:3: lines move"),
        ("[[tool.caulk.accept]]\nfile = 'train.py:22'", "f:2: lines move"),
        ("[[tool.caulk.accept]]\nfiles = 'a'", "f:2: unknown key `files`"),
        ("[[tool.caulk.accept]]\nfile = ['a']", "f:2: `file` takes one string"),
        ("[[tool.caulk.accept]]\ncode = ''", "f:2: `code` takes one string"),
        ("[[tool.caulk.accept]]\nfile = 'a'\nmax-size = 2", "f:3: '2' needs a unit"),
        ("[tool.caulk]\n\naccept = [leak]", "f:3: not TOML: Invalid value"),
        ("[tool.caulk]\naccept = [\n", "f:2: not TOML"),
        ("[tool.caulk]\n# caf\xe9", "f:2: the file must be saved as UTF-8"),
        pytest.param("[tool.caulk]\naccept = " + "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(workspace, text, complaint):
    (workspace.folder / "f").write_bytes(text.encode("latin-1"))
    run = diff(workspace, "--config", "f")
    assert (run.status, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert complaint in run.stderr


def test_endless_input_is_refused(workspace):
    assert "larger than the limit of 4 MB" in diff(workspace, "--config", "/dev/zero").stderr
    assert "larger than the limit of 64 MB" in workspace.caulk("diff", "/dev/zero", "/dev/zero").stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_is_read_as_windows_saves_it(workspace, encoding):
    saved = json.dumps(REPORT, indent=1).replace("\n", "\r\n").encode(encoding)
    assert diff(workspace, report=saved).stdout == diff(workspace).stdout != ""


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b'{\n"a": [1,', "new.json:2: the file is cut short"),
        (b"{\n\n'a': 1}", "new.json:3: not JSON: Expecting property name"),
        (b"null", "not a report"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_bad_json_is_refused_with_its_line(workspace, text, complaint):
    run = diff(workspace, report=text)
    assert (run.status, run.stderr.count("\n")) == (2, 1)
    assert complaint in run.stderr


@pytest.mark.parametrize("odd", [None, -1e300, "\0\ud800", [[], None], {"file": {}}])
def test_a_report_with_values_of_the_wrong_kind_is_still_compared(workspace, odd):
    finding = LEAK | dict.fromkeys(["holders", "process", "bytes", "kept_at", "title", "device"], odd)
    report = REPORT | dict.fromkeys(["steps", "peak", "growth", "devices"], odd) | {"findings": [finding, odd]}
    run = diff(workspace, report=report)
    assert (run.status, run.stderr) == (3, "")


def test_no_module_of_the_users_is_imported(workspace):
    for name in ("json", "re", "tomllib", "tomli", "sitecustomize", "caulk"):
        workspace.write(f"{name}.py", "open('imported', 'w')")
    workspace.write("pyproject.toml", "tool.caulk.accept = ['tensors-stored']")
    workspace.env["PYTHONPATH"] = str(workspace.folder)
    assert "(accepted)" in diff(workspace).stdout
    assert not (workspace.folder / "imported").exists()
