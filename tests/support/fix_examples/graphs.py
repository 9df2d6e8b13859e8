"""Patches for graphs that are kept or recorded for nothing."""

from fix_examples.example import Example

EXAMPLES = {
    "a teacher that was itself trained": Example(
        "graph-unused",
        """
          def forward(x):
              return model(x)  # made
          def __call__(x):
              return 2 * forward(x)  # kept
          forward(data[0]).sum().backward()
          for x in data:
        -     target = __call__(x)
        +     with torch.no_grad():
        +         target = __call__(x)
              print(step(x + target.detach()).item())
        """,
        "target",
        "waste",
        position=1,
    ),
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
    "a call is not made twice": Example(
        "graph-stored",
        """
          from collections import namedtuple
          Outcome = namedtuple("Outcome", "loss rows")
          def run(x):
              return Outcome(step(x), len(x))
          log = []
          for x in data:
        -     log.append(run(x))  # kept
        +     result = run(x)
        +     log.append(result._make(part.item() if torch.is_tensor(part) else part for part in result))
          print(f"{log[-1].loss:.4f}")
        """,
    ),
    "nor before another call": Example(
        "graph-stored",
        """
          from collections import namedtuple
          Outcome = namedtuple("Outcome", "loss")
          def run(x):
              return Outcome(step(x))
          log = []
          for x in data:
        -     log.append((len(log), run(x)))  # kept
        +     log.append((len(log), (lambda result: result._make(part.item() for part in result))(run(x))))
          print(f"{log[-1][1].loss:.4f}")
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
    "buffers in several layers": Example(
        "graph-accumulated",
        """
          class Norm(nn.Module):
              def __init__(self):
                  super().__init__()
                  self.register_buffer("mean", torch.zeros(1))
              def forward(self, x):
                  self.mean.add_(x.mean())
                  return x
          net = nn.Sequential(model, Norm(), Norm())
          for x in data:
              y = net(x)  # kept
              y.sum().backward()
        +     for buffer in net.buffers():
        +         buffer.detach_()
        """,
        "net[1].mean",
    ),
    "a heap of the hardest steps": Example(
        "graph-stored",
        """
          import heapq
          hardest = []
          for n, x in enumerate(data):
        -     heapq.heappush(hardest, (-step(x), n))  # kept
        +     heapq.heappush(hardest, ((-step(x)).item(), n))
          print(heapq.nsmallest(2, hardest)[0][1])
        """,
        "hardest[*][0]",
    ),
    "rows that are made with dict()": Example(
        "graph-stored",
        """
          rows = []
          for n, x in enumerate(data):
        -     rows += [dict(number=n, loss=step(x))]  # kept
        +     rows += [dict(number=n, loss=step(x).item())]
          print([{key: f"{value:.4f}" for key, value in row.items()} for row in rows])
        """,
        "rows[*]['loss']",
    ),
    "a meter that one caller gives a tensor": Example(
        "graph-accumulated",
        """
          class Meter:
              total = 0
              def add(self, value):
                  self.total += value  # kept
          sizes, losses = Meter(), Meter()
          for x in data:
              sizes.add(len(x))
        -     losses.add(step(x))
        +     losses.add(step(x).item())
          print(sizes.total, f"{losses.total:.4f}")
        """,
    ),
}
