"""The edits of `caulk fit`, from made-up surveys: each is made where the user would make it."""

import sys
from textwrap import dedent

import pytest

from caulk._start import BOOT_FOLDER
from caulk.fit.changes import Change, make
from caulk.fit.moves import all_of
from caulk.fit.program import Program

MODEL = {
    **dict.fromkeys(("has_batch_norm", "has_dropout", "has_experts", "has_causal_loss", "is_checkpointed"), False),
    "kind": "Net",
    "is_sequence_first": False,
    "dtype": "float32",
    "trainable": 1,
    "place": None,
    "pretrained": None,
    "switches": [],
    "blocks": [],
    "layers": 0,
    "bytes": 1,
    "autoencoder": None,
}
BATCH = {"knob": "batch", "name": "Args.size", "value": 8, "advice": "size", "source": ""}


def moves_in(folder, source, line=1, inputs=(), settings=(), batches=None, is_evaluation=False):
    script = folder / "train.py"
    script.write_bytes(source if isinstance(source, bytes) else dedent(source).encode())
    call = {"stack": [[str(script), line]], "batches": [batches or {}], "rows": 8, "model": MODEL, "generates": False}
    call |= dict.fromkeys(("trains", "is_training", "is_used", "is_on_card"), True)
    call |= {"has_autocast": False, "is_evaluation": is_evaluation}
    survey = {"files": [str(script)], "calls": [call], "leader": 0, "loaders": [], "optimizers": [[]]}
    survey |= {"inputs": [given | {"knobs": []} for given in inputs], "settings": settings}
    return all_of(Program(survey | {"sums_its_loss": True, "has_bfloat16": True, "has_bitsandbytes": False}, {}))


def halved(folder, source, inputs=(), words=("train.py",)):
    setting = BATCH | {"edit": {"call": "Args", "keywords": ["size"], "better": None}}
    files, words, _ = make(moves_in(folder, source, inputs=inputs, settings=[setting])[0].change, list(words))
    return [data.decode() for data in files.values()], words


@pytest.mark.parametrize(
    "source",
    [
        "Args(size=8)\n",
        "OTHER, SIZE = 1, 8\r\nArgs(size=SIZE)  # é\r\n",
        "def make(n):\n    Args(size=int(n))\nmake(8)\n",
        "class Data:\n    def __init__(self, n=8):\n        self.n = n\n    def f(self):\n        Args(size=self.n)\n",
        'config = {"é": 1, "size": 8}\nArgs(**config)\n',
    ],
)
def test_a_value_is_changed_where_it_is_written(tmp_path, source):
    assert halved(tmp_path, source)[0] == [source.replace("8", "4")]


def test_a_value_that_has_another_name_too_stays(tmp_path):
    assert halved(tmp_path, "SIZE = WIDTH = 8\nArgs(size=SIZE)\n")[0] == ["SIZE = WIDTH = 8\nArgs(size=4)\n"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Args()", "Args(size=4)"),
        ("Args((a),)", "Args((a),size=4)"),
        ("Args(\n  a=1,\n)", "Args(\n  a=1,\n  size=4,\n)"),
    ],
)
def test_a_default_gets_a_keyword(tmp_path, before, after):
    assert halved(tmp_path, before)[0] == [after]


@pytest.mark.parametrize(("typed", "then"), [("", "--bs 4"), ("-b 8 x", "--bs 4 x"), ("--bs=8", "--bs=4")])
def test_a_flag_comes_before_the_source(tmp_path, typed, then):
    flag = {"kind": "flag", "key": "bs", "value": 8, "label": "--bs", "place": {"spellings": ["-b", "--bs"]}}
    assert halved(tmp_path, "Args(size=args.bs)", [flag], ["t.py", *typed.split()]) == ([], ["t.py", *then.split()])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.yaml", "eval:\n  n: 8\ntrain:\n  n: {}  # mine\n"),
        ("c.yml", "# é, n: 8\r\ntrain:  # {{n: 8}}\r\n  name: 'é #1'  # so, n: 8\r\n  n: {}\r\n"),
        ("c.json", '{{\n "eval": {{"n": 8}},\n "train": {{"n": {}}}\n}}'),
        ("c.toml", "[eval]\nn = 8\n[train]\nn = {}\n"),
    ],
)
def test_a_config_file_changes_in_the_section_that_is_read(tmp_path, monkeypatch, name, text):
    monkeypatch.setattr(sys, "path", [*sys.path, BOOT_FOLDER])
    (tmp_path / name).write_bytes(text.format(8).encode())
    inputs = map(vars, __import__("caulk_inputs").entries(str(tmp_path / name)))
    assert halved(tmp_path, 'Args(size=config["train"]["n"])', inputs)[0] == [text.format(4)]


STEP = """\
    for x in data:
        out = model(x)
        optimizer.zero_grad()
        loss = out.mean()
        (loss / 2).backward()
        optimizer.step()"""


def test_changes_to_one_step_nest(tmp_path):
    moves = moves_in(tmp_path, STEP, 2, batches={"x": ""})
    chosen = (next(move.change for move in moves if move.knob == knob) for knob in ("batch", "zero-grad", "autocast"))
    [text] = make(sum(chosen, Change("")), ["train.py"])[0].values()
    assert text.decode() == dedent("""\
        import torch
        for x in data:
            optimizer.zero_grad()
            for start in range(0, len(x), 4):
                x_part = x[start : start + 4]
                with torch.autocast("cuda", dtype=torch.bfloat16):
                    out = model(x_part)
                    loss = out.mean()
                ((loss / 2) * len(x_part) / len(x)).backward()
            optimizer.step()""")


def test_a_step_whose_outputs_are_read_later_is_not_sliced(tmp_path):
    moves = moves_in(tmp_path, STEP + "\n        score(out)", 2, batches={"x": ""})
    assert not any(move.accumulates for move in moves)


@pytest.mark.parametrize(
    ("old", "new", "knobs"),
    [
        ("optimizer.zero_grad()", "if due: optimizer.zero_grad()", ["autocast"]),
        ("optimizer.zero_grad()", "log(model.weight.grad)\n        optimizer.zero_grad()", ["autocast"]),
        ("optimizer.step()", "schedule.step(loss)", ["autocast", "zero-grad"]),
    ],
)
def test_a_step_keeps_its_order_where_that_matters(tmp_path, old, new, knobs):
    assert [move.knob for move in moves_in(tmp_path, STEP.replace(old, new), 2, batches={"x": ""})] == knobs


def test_a_file_keeps_its_encoding_and_its_first_lines(tmp_path):
    top = "#!/usr/bin/env python\r\n# coding: latin-1\r\n"
    text = top + "for x in data:\r\n\tloss = model(x, 'é')\r\n\tloss.backward()"
    [move] = moves_in(tmp_path, text.encode("latin-1"), 4)
    [after] = make(move.change, ["train.py"])[0].values()
    assert after.decode("latin-1") == top + (
        'import torch\r\nfor x in data:\r\n\twith torch.autocast("cuda", dtype=torch.bfloat16):\r\n'
        "\t\tloss = model(x, 'é')\r\n\tloss.backward()"
    )


def test_an_installed_config_file_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, BOOT_FOLDER])
    (config := tmp_path / "site-packages" / "c.yaml").parent.mkdir()
    config.write_text("n: 8\n")
    inputs = map(vars, __import__("caulk_inputs").entries(str(config)))
    assert halved(tmp_path, 'Args(size=config["n"])', inputs)[0] == ["Args(size=4)"]


def test_checkpointing_takes_no_name_that_a_function_uses(tmp_path, monkeypatch):
    place = {"file": str(tmp_path / "train.py"), "line": 3, "name": "net", "expression": "net"}
    monkeypatch.setitem(MODEL, "place", place)
    monkeypatch.setitem(MODEL, "blocks", [(".block.layers", 4)])
    moves = moves_in(tmp_path, "def main(block):\n    net = Net()\n    net(data[:block])\n", 3)
    assert b"for each_block in net.block.layers:" in make(moves[0].change, [])[0][place["file"]]


def test_an_evaluation_gathers_on_the_host_only_what_its_turn_appends(tmp_path):
    source = """\
        for x, y in batches:
            with torch.no_grad():
                scores = model(x)
            outputs.append((scores.float(), y + 1, "test"))
            losses.append(loss(scores, y).item())
        history.append(len(outputs))
        history.append(accuracy)
    """
    moves = moves_in(tmp_path, source, line=3, is_evaluation=True)
    [move] = [move for move in moves if move.knob == "gathering"]
    [changed] = make(move.change, ["train.py"])[0].values()
    assert changed.decode() == dedent(source).replace("scores.float(), y + 1", "scores.float().cpu(), (y + 1).cpu()")
