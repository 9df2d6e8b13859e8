"""Patches for cycles and hooks."""

from fix_examples.example import Example

EXAMPLES = {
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
    "a hook that differentiates its own tensor": Example(
        "graph-cycle",
        """
          class Layer:
              def run(self, x):
                  h = model(x)
        -         h.register_hook(lambda grad: grad * h.requires_grad)  # kept
        +         if hasattr(self, "last_hook"):
        +             self.last_hook.remove()
        +         self.last_hook = h.register_hook(lambda grad: grad * h.requires_grad)
                  return h
          layer = Layer()
          for x in data:
              layer.run(x).sum().backward()
          print(model[0].weight.grad.norm().item())
        """,
        position=1,
    ),
    "a lambda that uses its owner": Example(
        "cycle-uncollected",
        """
          import weakref
          class Run:
              def __init__(self):
                  self.steps = 6
        -         self.rate = lambda n: 1 - n / self.steps  # kept
        +         self.rate = lambda n, self=weakref.proxy(self): 1 - n / self.steps
          for x in data:
              run = Run()
              print(run.rate(3))
        """,
    ),
    "garbage that the outer loop collects too late": Example(
        "cycle-uncollected",
        """
          import gc
          def visit():
              for x in data:
                  box = [step(x)]
                  box.append(box)  # kept
        +         gc.collect(1)
          for _ in range(2):
              visit()
              gc.collect()
        """,
    ),
    "a parameter group for one stretch": Example(
        "hooks-piled",
        """
          optimizer = torch.optim.Adam([torch.ones(1, requires_grad=True)])
          for x in data:
              adapter = nn.Linear(4, 4)
              optimizer.add_param_group({"params": adapter.parameters()})  # kept
              optimizer.zero_grad()
              print(step(adapter(x)).item())
              optimizer.step()
        +     for parameter in optimizer.param_groups.pop()["params"]:
        +         optimizer.state.pop(parameter, None)
        """,
        "optimizer.param_groups[*]",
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
    "an explainer for each picture": Example(
        "hooks-piled",
        """
          import functools
          class Explainer:
              def __init__(self, net):
                  list(map(net.register_forward_hook, [lambda *_: None]))
              def __call__(self, x):
                  return x.sum()
        +
        +
        + @functools.lru_cache(maxsize=1)
        + def shared_explainer(net):
        +     return Explainer(net)
        +
        +
          def explain(net, x):
        -     explainer = Explainer(net)  # kept
        +     explainer = shared_explainer(net)
              return explainer(x)
          print([explain(model, x) for x in data])
        """,
    ),
    "hooks that are an object's methods": Example(
        "hooks-piled",
        """
          import functools, weakref
          class Tap:
              def __init__(self, layer):
        -         layer.register_forward_hook(self.save)  # kept
        +         handle = layer.register_forward_hook(functools.partial(type(self).save, weakref.proxy(self)))
        +         weakref.finalize(self, handle.remove)
              def save(self, module, inputs, output):
                  self.output = output
          print([(tap := Tap(model), model(x), tap.output.sum().item())[2] for x in data])
        """,
        position=-1,
    ),
    "an object that remembers its own method": Example(
        "cycle-uncollected",
        """
          class Batch:
              def exact(self):
                  return 1
              def checker(self):
                  if not hasattr(self, "_check"):
        -             self._check = self.exact  # kept
        -         return self._check
        +             check = self.exact
        +         return check
          print(Batch().checker()())
        """,
        severity="waste",
    ),
    "a pack hook that is a lambda": Example(
        "graph-cycle",
        """
        - with torch.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t):  # kept
        + with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach(), lambda t: t):
              step(data[0])
          print(model[0].weight.grad.norm().item())
        """,
    ),
    "a pack hook that moves its tensor": Example(
        "graph-cycle",
        """
          def pack(saved):
        -     return saved.device, saved.to("cpu")  # kept
        +     return saved.device, saved.detach().to("cpu")
          with torch.autograd.graph.saved_tensors_hooks(pack, lambda packed: packed[1].to(packed[0])):
              step(data[0])
          print(model[0].weight.grad.norm().item())
        """,
    ),
    "an extractor that keeps its handle and is dropped at once": Example(
        "hooks-piled",
        """
          import functools, weakref
          def layer():
              return model[1]
          class Extractor:
              def __init__(self):
        -         self.handle = layer().register_forward_hook(self.save)  # kept
        +         self.handle = layer().register_forward_hook(functools.partial(type(self).save, weakref.proxy(self)))
        +         weakref.finalize(self, self.handle.remove)
              def save(self, module, inputs, output):
                  self.features = output.detach()
              def __call__(self, x):
                  model(x)
                  return self.features
          for x in data:
              print(Extractor()(x).sum())
        """,
    ),
}
