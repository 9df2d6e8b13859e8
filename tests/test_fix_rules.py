"""What each rule of `caulk fix` proposes, given real probes of a small program. test_fix.py has the proofs.

Each program is written as a diff: the lines with `-` are the original's, those with `+` the expected patch's, and
`# kept` marks the keeping line. Both versions run here, and must print the same.
"""

import builtins
import contextlib
import importlib
import io
import itertools
import runpy
import sys
from pathlib import Path
from textwrap import dedent

import pytest
import torch

import caulk
from caulk.fix.__main__ import answer

PRELUDE = """\
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 1))
data = torch.randn(6, 3, 4)


def step(x):
    model.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    return loss


"""


def sides(diff):
    lines = dedent(diff).strip("\n").splitlines()
    return [PRELUDE + "".join(f"{line[2:]}\n" for line in lines if line[:1] != other) for other in "+-"]


def printed_by(path):
    with contextlib.redirect_stdout(io.StringIO()) as out, torch.enable_grad():
        runpy.run_path(str(path), run_name="__main__")
    return out.getvalue()


@pytest.fixture
def propose(tmp_path, monkeypatch):
    (tmp_path / "trial").mkdir()
    monkeypatch.setenv("CAULK_TRIAL", str(tmp_path / "trial"))
    monkeypatch.syspath_prepend(Path(caulk.__file__).with_name("_boot"))
    monkeypatch.delitem(sys.modules, "caulk_probe", raising=False)
    monkeypatch.setattr(builtins, "__caulk_see__", importlib.import_module("caulk_probe").see, raising=False)
    script = tmp_path / "train.py"

    def propose(source, cause, holder="", severity="leak"):
        source = source if isinstance(source, bytes) else source.encode()
        numbers = {
            mark: [str(script), n]
            for n, line in enumerate(source.splitlines(), 1)
            for mark in ("kept", "made")
            if b"# " + mark.encode() in line
        }
        request = {"folder": str(tmp_path), "cause": cause, "severity": severity, "holders": [holder], "patched": {}}
        request |= {"kept_at": numbers["kept"], "allocated_at": numbers.get("made")}
        script.write_bytes(source)
        [probing] = answer({**request, "stage": "probe"}, tmp_path)["candidates"]
        script.write_bytes((tmp_path / probing["marked"][str(script)]).read_bytes())
        expected = printed_by(script)
        script.write_bytes(source)
        assert printed_by(script) == expected
        reply = answer({**request, "stage": "propose"}, tmp_path)
        assert "obstacle" not in reply
        candidates = reply["candidates"]
        for candidate in candidates:
            candidate["path"] = tmp_path / candidate["patch"][str(script)]
            candidate["expected"] = expected
            for version in ("marked", "control"):
                for name in candidate[version].values():
                    compile((tmp_path / name).read_bytes(), name, "exec")
        return candidates

    return propose


def unmarked(text):
    return text.replace("  # kept", "").replace("  # made", "")


RULES = {
    "a sum becomes a number": (
        "graph-accumulated",
        """
          total = 0
          for x in data:
        -     total += step(x) * len(x)  # kept
        +     total += step(x).item() * len(x)
          print(f"{total / 18:.4f}")
        """,
    ),
    "a sum that is later asked for .item() stays a tensor": (
        "graph-accumulated",
        """
          def epoch():
              total = 0
              for x in data:
        -         total = total + step(x)  # kept
        +         total = total + step(x).detach()
              return total / 6
          print(epoch().item())
        """,
    ),
    "a list that is later stacked keeps tensors": (
        "graph-stored",
        """
          history = []
          for x in data:
        -     loss = step(x); history.append(loss); done = True  # kept
        +     loss = step(x); history.append(loss.detach()); done = True
          print(torch.stack(history).mean().item())
        """,
        "history[*]",
    ),
    "a running average and its twin": (
        "graph-accumulated",
        """
          class Stats:
              mean = spread = torch.zeros(64)
              def update(self, h):
        -         self.mean = 0.9 * self.mean + 0.1 * h.mean(0)  # kept
        -         self.spread = torch.lerp(self.spread, h.std(0), 0.1)
        +         self.mean = 0.9 * self.mean + 0.1 * h.mean(0).detach()
        +         self.spread = torch.lerp(self.spread, h.std(0).detach(), 0.1)
          stats = Stats()
          for x in data:
              stats.update(model[0](x))
          print(stats.mean.sum().item())
        """,
    ),
    "a dict of mixed values": (
        "graph-stored",
        """
          log = []
          for n, x in enumerate(data):
              entry = {"step": n, "loss": step(x)}
        -     log.append(entry)  # kept
        +     log.append({key: part.item() if torch.is_tensor(part) else part for key, part in entry.items()})
          print(f"{log[-1]['loss']:.4f}")
        """,
    ),
    "a dataclass that is passed in": (
        "graph-stored",
        """
          import dataclasses
          @dataclasses.dataclass
          class Visit:
              number: int
              output: torch.Tensor
          def remember(visit, memory=[]):
        -     memory.append(visit)  # kept
        +     memory.append(dataclasses.replace(visit, output=visit.output.detach()))
          for x in data:
              remember(Visit(1, model(x)))
        """,
    ),
    "an object that is made first": (
        "graph-stored",
        """
          from types import SimpleNamespace
          memory = []
          for x in data:
        -     visit = SimpleNamespace(output=model(x))
        +     visit = SimpleNamespace(output=model(x).detach())
              memory.append(visit)  # kept
        """,
    ),
    "a hook that is a lambda": (
        "graph-stored",
        """
          seen = []
        - model[0].register_forward_hook(lambda module, inputs, output: seen.append(output))  # kept
        + model[0].register_forward_hook(lambda module, inputs, output: seen.append(output.detach()))
          for x in data:
              step(x)
        """,
    ),
    "an attribute that nothing reads": (
        "graph-stored",
        """
          class Net(nn.Module):
              def forward(self, x):
        -         self._x = model(x)  # kept
        -         return self._x + x
        +         x2 = model(x)
        +         return x2 + x
          print(Net()(data[0]).sum().item())
        """,
        "nets[*]._x",
    ),
    "an attribute that is read elsewhere": (
        "graph-stored",
        """
          class Net(nn.Module):
              def forward(self, x):
        -         self.scores = model(x)  # kept
        -         return self.scores + 1
        +         scores = model(x)
        +         self.scores = scores.detach()
        +         return scores + 1
          net = Net()
          net(data[0]).sum().backward()
          print(net.scores.sum().item())
        """,
        "nets[*].scores",
    ),
    "a parameter that is updated by hand": (
        "graph-accumulated",
        """
          w = torch.ones(4, requires_grad=True)
          for x in data:
              (slope,) = torch.autograd.grad((x @ w).square().sum(), w)
        -     w = w - 0.01 * slope  # kept
        +     w = (w - 0.01 * slope).detach().requires_grad_()
          print(w.tolist())
        """,
    ),
    "a carried state": (
        "graph-carried",
        """
          cell, state = nn.LSTMCell(4, 4), None
          for x in data:
              step(x)
              state = cell(x, state)  # kept
        +     state = tuple(part.detach() for part in state)
          print(state[0].sum().item())
        """,
    ),
    "an evaluation function": (
        "graph-unused",
        """
        + @torch.no_grad()
          def evaluate():
              return [model(x) for x in data]  # made
          results = []
          for x in data:
              step(x)
              results += evaluate()  # kept
        """,
    ),
    "an evaluation loop": (
        "graph-unused",
        """
          outputs = []
          for x in data:
              step(x)

              # validate
        -     for y in data:
        -         outputs.append(model(y))  # kept # made
        +     with torch.no_grad():
        +         for y in data:
        +             outputs.append(model(y)) # made
        """,
    ),
    "retain_graph among other arguments": (
        "graph-retained",
        """
          for x in data:
              model(x).backward(  # kept
                  torch.ones(3, 1),
        -         retain_graph=True,
              )
        """,
    ),
    "gradients that are zeroed in place": (
        "graph-retained",
        """
          w = torch.ones(4, requires_grad=True)
          for x in data:
              (x @ w).square().sum().backward(torch.tensor(1.0), create_graph=True)  # kept
              print(w.grad.norm().item())
        -     w.grad.data.zero_()
        +     w.grad = None
        """,
        "",
        "leak",
        1,
    ),
    "a sum that is scaled and zeroed late": (
        "graph-accumulated",
        """
          total = 0
        + model.zero_grad()
          for x in data:
              loss = model(x).square().mean()
        -     total = total + loss  # kept
        +     (loss / len(data)).backward()
        +     total = total + loss.detach()
          mean = total / len(data)
        - model.zero_grad()
        - mean.backward()
          print(f"{mean.item():.4f} {model[0].weight.grad.norm():.4f}")
        """,
        "",
        "waste",
    ),
    "the mean of a list": (
        "graph-accumulated",
        """
        - losses = []
          for n in range(6):
        -     losses.append(model(data[n]).square().mean())  # kept
        +     (model(data[n]).square().mean() / 6).backward()
        - torch.stack(losses).mean().backward()
          print(f"{model[0].weight.grad.norm():.4f}")
        """,
        "",
        "waste",
    ),
    "the sum of a generator": (
        "graph-accumulated",
        """
        - loss = sum(model(x).square().mean() for x in data) / 6  # kept
        - loss.backward()
        + terms = []
        + for x in data:
        +     term = model(x).square().mean()
        +     (term / 6).backward()
        +     terms.append(term.detach())
        + loss = sum(terms) / 6
          print(f"{loss.item():.4f} {model[0].weight.grad.norm():.4f}")
        """,
        "",
        "waste",
    ),
    "ctx holds its output": (
        "graph-cycle",
        """
          class Exp(torch.autograd.Function):
              @staticmethod
              def forward(ctx, x):
                  y = x.exp()
        -         ctx.result = y  # kept
        +         ctx.save_for_backward(y)
                  ctx.scale = 1
                  return y
              @staticmethod
              def backward(ctx, grad):
        +         (result,) = ctx.saved_tensors
        -         return grad * ctx.result * ctx.scale
        +         return grad * result * ctx.scale
          Exp.apply(model(data[0])).sum().backward()
          print(model[0].weight.grad.norm().item())
        """,
    ),
    "ctx holds it in a tuple": (
        "graph-cycle",
        """
          class Exp(torch.autograd.Function):
              @staticmethod
              def forward(ctx, x):
                  y = x.exp()
        -         ctx.state = (1, y)  # kept
        +         ctx.state = (1, y.detach())
                  return y
              @staticmethod
              def backward(ctx, grad):
                  return grad * ctx.state[1]
          Exp.apply(model(data[0])).sum().backward()
        """,
    ),
    "a hook that uses its own tensor": (
        "graph-cycle",
        """
          def forward(x):
              h = model(x)
        -     def damp(grad):
        +     def damp(grad, h=h.detach()):
                  return grad / (1 + h.abs())
              h.register_hook(damp)  # kept
              return h
          forward(data[0]).sum().backward()
          print(model[0].weight.grad.norm().item())
        """,
    ),
    "views of a tensor and of an array": (
        "storage-pinned",
        """
          kept = []
          for x in data:
              h = model[0](x).detach()
        -     kept.append((h[0, :2], h.numpy()[0, :2], h))  # kept
        +     kept.append((h[0, :2].clone(), h.numpy()[0, :2].copy(), h))
        """,
    ),
    "hooks for each parameter, at each step": (
        "hooks-piled",
        """
        + for p in model.parameters():
        +     p.register_hook(lambda grad: grad.clamp(-1, 1))
          for x in data:
        -     for p in model.parameters():
        -         p.register_hook(lambda grad: grad.clamp(-1, 1))  # kept
              print(step(x).item())
        """,
    ),
    "hooks from a function that is called at each step": (
        "hooks-piled",
        """
          def instrument(net):
              net[0].register_forward_hook(lambda *_: None)  # kept
        + instrument(model)
          for x in data:
        -     instrument(model)
              step(x)
        """,
    ),
    "a hook for one call": (
        "hooks-piled",
        """
          def features(x):
              found = []
        -     model[0].register_forward_hook(lambda module, inputs, output: found.append(output))  # kept
        +     hook = model[0].register_forward_hook(lambda module, inputs, output: found.append(output))
              model(x)
        +     hook.remove()
              return found[0]
          print([features(x).sum().item() for x in data])
        """,
    ),
    "a list that only one branch clears": (
        "tensors-stored",
        """
          outputs, is_main = [], False
          for n, x in enumerate(data):
              outputs.append(x + 1)  # kept
              if n % 2 and is_main:
                  print(torch.cat(outputs).sum())
        -         outputs.clear()
        +     if n % 2:
        +         outputs.clear()
        """,
    ),
    "a list of which only the end is read": (
        "tensors-stored",
        """
          recent, count = [], 0
          for x in data:
              recent.append(x + 1)  # kept
        +     del recent[:-3]
              print(torch.cat(recent[-3:]).sum().item(), recent[-1].sum().item())
        """,
    ),
    "a list that each epoch filters": (
        "tensors-stored",
        """
          outputs = []
          for epoch in range(3):
              for x in data:
                  outputs.append((epoch, x + 1))  # kept
              print(sum(x for n, x in outputs if n == epoch).sum().item())
        +     outputs.clear()
        """,
    ),
    "a cache": (
        "tensors-stored",
        """
          squares = {}
          def square(n):
              if n not in squares:
        +         if len(squares) >= 128:
        +             del squares[next(iter(squares))]
                  squares[n] = data * n  # kept
              return squares[n]
          print(square(1).sum().item())
        """,
        "squares[*]",
    ),
    "a figure that is returned": (
        "objects-stored",
        """
          from matplotlib import pyplot
          pyplot.switch_backend("agg")
          def plot():
              figure = pyplot.figure()  # kept
        +     pyplot.close(figure)
              return figure
          plot()
        """,
        "matplotlib._pylab_helpers.Gcf.figs[*]",
    ),
    "a recursive closure whose result is returned": (
        "cycle-uncollected",
        """
          def depth(x):
              def down(n):
                  return n and down(n - 1) + len(x)  # kept
        -     return down(3)
        +     try:
        +         return down(3)
        +     finally:
        +         del down
          print(depth(data))
        """,
        "(unreachable) cell → function → x",
        "waste",
    ),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", RULES)
def test_rule(propose, name):
    cause, diff, *more = RULES[name]
    before, after = sides(diff)
    candidate = propose(before, cause, *more[:2])[more[2] if more[2:] else 0]
    assert unmarked(candidate["path"].read_text()) == unmarked(after)
    assert "changes" not in candidate
    assert printed_by(candidate["path"]) == candidate["expected"]


def test_a_list_that_has_another_name_is_not_trimmed(propose):
    source = PRELUDE + dedent("""
        def note(recent, x):
            recent.append(x + 1)  # kept
            return recent[-2:]
        everything = []
        for x in data:
            note(everything, x)
        """)
    assert all("changes" in candidate for candidate in propose(source, "tensors-stored", "everything[*]"))


def test_a_history_that_is_read_whole_is_only_suggested(propose):
    source = PRELUDE + "kept = []\nfor x in data:\n    kept.append(x + 1)  # kept\nprint(torch.cat(kept).sum())\n"
    [candidate] = propose(source, "tensors-stored", "kept[*]")
    assert candidate["changes"] == "train.py:19 then sees only those"


@pytest.mark.parametrize(
    ("use", "must_run"),
    [
        ("print(f'{total:.2f}', max(total, 0) / 2)", None),
        ("torch.save({'loss': total}, 'last.pt')", "{'loss': total}"),
        ("scheduler.update_rate(total / 6)", "total / 6"),
        ("report(total)", "mean"),
    ],
)
def test_a_use_that_may_need_a_tensor_has_to_run(propose, use, must_run):
    source = PRELUDE + dedent(f"""
        def report(mean):
            return torch.isfinite(mean)
        total = 0
        for x in data:
            total += step(x)  # kept
        if not len(data):
            {use}
        """)
    number, tensor, *_ = propose(source, "graph-accumulated")
    assert [mark.split("`")[1] for mark in number["marks"]] == ([must_run] if must_run else [])
    assert (".detach()" in tensor["title"], tensor["marks"]) == (True, [])


def test_a_backward_call_that_the_value_may_reach_has_to_run(propose):
    source = PRELUDE + dedent("""
        terms = []
        for x in data:
            terms.append(model(x).mean())  # kept
        if not len(data):
            penalty = torch.stack(terms).square()
            (2 * penalty.sum()).backward()
        """)
    candidates = propose(source, "graph-stored")
    assert candidates
    assert all("backward()` at train.py:22 did not run" in candidate["marks"][-1] for candidate in candidates)


LAYOUT = (
    "import torch\n"
    "größe = torch.ones(3, requires_grad=True)   # Maß\n"
    "summe = 0\n"
    "for x in range(3):\n"
    "\tverlust = ( größe*x ).sum( )\n"
    "\tsumme += (  # kept\n"
    "\t\tverlust{}  # für später\n"
    "\t\t* 2\n"
    "\t)\n"
    "\x0c\n"
    "print(f'{{summe:.1f}}')"
)


@pytest.mark.parametrize(
    ("encoding", "newline"), list(itertools.product(["utf-8", "utf-8-sig", "latin-1"], ["\n", "\r\n"]))
)
def test_a_patch_keeps_encoding_line_ends_and_layout(propose, encoding, newline):
    def source(call):
        header = "# -*- coding: latin-1 -*-\n" if encoding == "latin-1" else ""
        return (header + LAYOUT.format(call)).replace("\n", newline).encode(encoding)

    number, _, guard = propose(source(""), "graph-accumulated")
    assert number["path"].read_bytes() == source(".item()")
    lines = guard["path"].read_bytes().split(newline.encode())
    assert b"\twith torch.no_grad():" in lines
    assert b"\t\t\t* 2" in lines
    assert b"\n" not in b"".join(lines)


def test_an_installed_package_is_never_patched(tmp_path):
    (tmp_path / "tool-1.dist-info").mkdir()
    (tmp_path / "tool-1.dist-info" / "RECORD").write_text("tool.py,,\n")
    (tmp_path / "tool.py").write_text("kept = []\n")
    request = {"stage": "probe", "folder": str(tmp_path), "cause": "graph-stored", "severity": "leak", "holders": []}
    for path in (torch.nn.modules.linear.__file__, str(tmp_path / "tool.py")):
        reply = answer({**request, "patched": {}, "kept_at": [path, 1]}, tmp_path)
        assert reply["candidates"] == []
        assert "installed package" in reply["obstacle"]
