"""An example for each rule of `caulk fix`, which test_rules.py runs after its prelude.

Each program is written as a diff: the lines with `-` are the original's, and those with `+` the expected patch's.
`# kept` marks the keeping line, and `# made` the one that allocates.
"""

from typing import NamedTuple


class Example(NamedTuple):
    cause: str
    diff: str
    holder: str = ""
    severity: str = "leak"
    position: int = 0  # of the expected patch among the candidates


EXAMPLES = {
    "a sum becomes a number": Example(
        "graph-accumulated",
        """
          total = 0
          for x in data:
        -     total += step(x) * len(x)  # kept
        +     total += step(x).item() * len(x)
          print(f"{total / 18:.4f}")
        """,
    ),
    "a sum that is later asked for .item() stays a tensor": Example(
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
    "a list that is later stacked keeps tensors": Example(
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
    "a running average and its twin": Example(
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
    "a dict of mixed values": Example(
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
    "a dataclass that is passed in": Example(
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
    "an object that is made first": Example(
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
    "a hook that is a lambda": Example(
        "graph-stored",
        """
          seen = []
        - model[0].register_forward_hook(lambda module, inputs, output: seen.append(output))  # kept
        + model[0].register_forward_hook(lambda module, inputs, output: seen.append(output.detach()))
          for x in data:
              step(x)
        """,
    ),
    "an attribute that nothing reads": Example(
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
    "an attribute that is read elsewhere": Example(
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
    "a parameter that is updated by hand": Example(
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
    "a carried state": Example(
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
    "an evaluation function": Example(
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
    "an evaluation loop": Example(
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
    "retain_graph among other arguments": Example(
        "graph-retained",
        """
          for x in data:
              model(x).backward(  # kept
                  torch.ones(3, 1),
        -         retain_graph=True,
              )
        """,
    ),
    "gradients that are zeroed in place": Example(
        "graph-retained",
        """
          w = torch.ones(4, requires_grad=True)
          for x in data:
              (x @ w).square().sum().backward(torch.tensor(1.0), create_graph=True)  # kept
              print(w.grad.norm().item())
        -     w.grad.data.zero_()
        +     w.grad = None
        """,
        position=1,
    ),
    "a sum that is scaled and zeroed late": Example(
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
        severity="waste",
    ),
    "the mean of a list": Example(
        "graph-accumulated",
        """
        - losses = []
          for n in range(6):
        -     losses.append(model(data[n]).square().mean())  # kept
        +     (model(data[n]).square().mean() / 6).backward()
        - torch.stack(losses).mean().backward()
          print(f"{model[0].weight.grad.norm():.4f}")
        """,
        severity="waste",
    ),
    "the sum of a generator": Example(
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
        severity="waste",
    ),
    "ctx holds its output": Example(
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
    "ctx holds it in a tuple": Example(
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
    "a hook that uses its own tensor": Example(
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
    "views of a tensor and of an array": Example(
        "storage-pinned",
        """
          kept = []
          for x in data:
              h = model[0](x).detach()
        -     kept.append((h[0, :2], h.numpy()[0, :2], h))  # kept
        +     kept.append((h[0, :2].clone(), h.numpy()[0, :2].copy(), h))
        """,
    ),
    "hooks for each parameter, at each step": Example(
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
    "hooks from a function that is called at each step": Example(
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
    "a hook for one call": Example(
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
    "a list that only one branch clears": Example(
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
    "a list of which only the end is read": Example(
        "tensors-stored",
        """
          recent, count = [], 0
          for x in data:
              recent.append(x + 1)  # kept
        +     del recent[:-3]
              print(torch.cat(recent[-3:]).sum().item(), recent[-1].sum().item())
        """,
    ),
    "a list that each epoch filters": Example(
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
    "a cache": Example(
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
    "a function's cache that tells types apart": Example(
        "tensors-stored",
        """
          import functools
        - @functools.lru_cache(None, typed=True)
        + @functools.lru_cache(maxsize=128, typed=True)
          def filled(n):
              return torch.full([3], n)  # kept
          print(filled(1.0), filled(True))
        """,
        "filled",
    ),
    "a function's cache without a size": Example(
        "tensors-stored",
        """
          import functools
        - @functools.cache
        + @functools.lru_cache(maxsize=128)
          def filled(n):
              return torch.full([3], n)  # kept
          print(filled(1))
        """,
        "filled",
    ),
    "a hook that takes any arguments": Example(
        "graph-cycle",
        """
          def forward(x):
              h = model(x)
        -     h.register_hook(lambda *grads: grads[0] / (1 + h.abs()))  # kept
        +     h.register_hook(lambda *grads, h=h.detach(): grads[0] / (1 + h.abs()))
              return h
          forward(data[0]).sum().backward()
          print(model[0].weight.grad.norm().item())
        """,
    ),
    "a figure that is returned": Example(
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
    "a recursive closure whose result is returned": Example(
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
