"""Patches for tensors, objects and models that are stored."""

from fix_examples.example import Example

EXAMPLES = {
    "a branch of tee that is left behind": Example(
        "tensors-stored",
        """
          import itertools
          preview, stream = itertools.tee(data)  # kept
          scale = next(preview).std()
        + del preview
          for x in stream:
              print(step(x / scale).item())
        """,
        "preview (itertools._tee) → _tee_dataobject",
    ),
    "a checkpoint whose step is read in the loop's head": Example(
        "models-kept",
        """
          import io
          torch.save({"model": model.state_dict(), "step": 4}, stream := io.BytesIO())
          saved = torch.load(io.BytesIO(stream.getvalue()))  # kept
          model.load_state_dict(saved["model"])
        + del saved["model"]
          for n in range(saved["step"], 6):
              print(step(data[n]).item())
        """,
        "saved",
        "waste",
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
    "futures that are looked up once": Example(
        "tensors-stored",
        """
          from concurrent.futures import ThreadPoolExecutor, as_completed
          def work(x):
              return x + 1  # kept
          with ThreadPoolExecutor(1) as pool:
              names = {pool.submit(work, x): "tile" for x in data}
              for future in as_completed(names):
        -         print(names[future], len(future.result()))
        +         print(names.pop(future), len(future.result()))
        """,
        "names → keys",
    ),
    "a list of futures that is gone through once": Example(
        "tensors-stored",
        """
          from concurrent.futures import ThreadPoolExecutor
          with ThreadPoolExecutor(1) as pool:
              futures = [pool.submit(torch.neg, x) for x in data]  # kept
        -     for future in futures:
        +     for future in (futures.pop(0) for _ in range(len(futures))):
                  print(future.result().sum())
        """,
        "futures[*]._result",
    ),
    "a frame that only the next one needs": Example(
        "tensors-stored",
        """
          frames = [data[0]]
          for t in range(1, 6):
              previous = frames[t - 1]
        +     frames[t - 1] = None
              frames.append(previous + data[t])  # kept
              print(previous.sum())
        """,
        "frames[*]",
    ),
    "a request's cache that is read in a loop": Example(
        "tensors-stored",
        """
          caches = {}
          def generate(request, x):
              caches[request] = x + 1  # kept
              for _ in range(3):
                  print(caches[request].sum(), caches[request].max())
        +     caches.pop(request, None)
          for n, x in enumerate(data):
              generate(n, x)
        """,
        "caches[*]",
    ),
    "copies of which only the best is read": Example(
        "tensors-stored",
        """
          copies, best, lowest = {}, None, 9
          for epoch in range(6):
              copies[epoch] = data[epoch] + 1  # kept
              if data[epoch].sum() < lowest:
                  best, lowest = epoch, data[epoch].sum()
        +     for key in copies.keys() - {best}:
        +         del copies[key]
          print(copies[best])
        """,
        "copies[*]",
    ),
    "inputs that only a backward pass takes out": Example(
        "tensors-stored",
        """
          inputs = []
          def remember(module, given, output):
        -     inputs.append(given[0].detach())  # kept
        +     if torch.is_grad_enabled():
        +         inputs.append(given[0].detach())
          model[2].register_forward_hook(remember)
          for x in data:
              with torch.no_grad():
                  model(x + 1)
              step(x)
              print(inputs.pop().sum())
        """,
        "inputs[*]",
    ),
    "a part of a tuple that nothing reads": Example(
        "tensors-stored",
        """
          visits = []
          for n, x in enumerate(data):
              y = x + 1
        -     visits.append((n, y.detach().cpu()))  # kept
        +     visits.append((n, None))
          print([number for number, _ in visits], visits[0][0])
        """,
        "visits[*][1]",
    ),
    "a part of a function's result that nothing reads": Example(
        "tensors-stored",
        """
          def judge(x):
              hidden = x + 1
        -     return {"hidden": hidden, "count": len(x)}
        +     return {"count": len(x)}
          results = []
          for x in data:
              results.append(judge(x))  # kept
          print(sum(result["count"] for result in results))
        """,
        "results[*]['hidden']",
    ),
    "a list that is only counted": Example(
        "tensors-stored",
        """
          seen = []
          for x in data:
        -     seen.append(x.clone())  # kept
        +     seen.append(None)
          print(len(seen))
        """,
        "seen[*]",
    ),
    "a meter that is never reset": Example(
        "tensors-stored",
        """
          class Meter:
              def __init__(self):
                  self.reset()
              def reset(self):
                  self.batches = []
              def add(self, epoch, x):
                  self.batches.append((epoch, x + 1))  # kept
              def total(self, epoch):
                  return sum([x for n, x in self.batches if n == epoch]).sum()
          meter = Meter()
          for epoch in range(3):
              for x in data:
                  meter.add(epoch, x)
              print(meter.total(epoch))
        +     meter.reset()
        """,
        "meter.batches[*]",
        position=1,
    ),
    "the moments of a parameter that was replaced": Example(
        "tensors-stored",
        """
          from types import SimpleNamespace
          class Optimizer(SimpleNamespace):
              def step(self):
                  self.state.update({p: p * 2 for p in self.param_groups[0]["params"]})
          optimizer = Optimizer(state={}, param_groups=[{}])
          for x in data:
              optimizer.param_groups[0]["params"] = [x + 1]
              optimizer.step()  # kept
        +     for replaced in optimizer.state.keys() - {p for group in optimizer.param_groups for p in group["params"]}:
        +         del optimizer.state[replaced]
        """,
        "optimizer.state[*]",
    ),
    "an exit handler for each object": Example(
        "objects-stored",
        """
          import atexit
          class Session:
              def __init__(self):
                  atexit.register(self.close)  # kept
              def close(self):
                  self.is_closed = True
        +         atexit.unregister(self.close)
          for x in data:
              Session().close()
        """,
    ),
    "one exception that is raised again": Example(
        "objects-stored",
        """
          missing = KeyError("reranker")
          def rerank(x):
        -     raise missing  # kept
        +     raise missing.with_traceback(None)
          for x in data:
              try:
                  rerank(x)
              except KeyError as error:
                  print(error)
        """,
        "missing.__traceback__",
    ),
    "autocast around a loop": Example(
        "tensors-stored",
        """
        - with torch.autocast("cpu"):  # kept
        + with torch.autocast("cpu", cache_enabled=False):
              for x in data:
                  print(model(x.clone().requires_grad_()).sum().item())
        """,
    ),
    "a checkpoint that has been loaded": Example(
        "models-kept",
        """
          import io
          torch.save({"model": model.state_dict(), "step": 2}, file := io.BytesIO())
          saved = torch.load(io.BytesIO(file.getvalue()))  # kept
          model.load_state_dict(saved["model"])
          first = saved["step"]
        + del saved
          for x in data[first:]:
              print(step(x).item())
        """,
        "saved",
        "waste",
    ),
    "a default argument that is a list": Example(
        "tensors-stored",
        """
        - def features(x, maps=[]):
        + def features(x, maps=None):
              "The outputs of all layers."
        +     maps = [] if maps is None else maps
              for layer in model:
                  maps.append(x := layer(x).detach())  # kept
              return maps[-len(model) :]
          for x in data:
              print(sum(each.sum().item() for each in features(x)))
        """,
        "features → maps[*]",
    ),
    "an entry whose removal an exception skips": Example(
        "tensors-stored",
        """
          active = {}
          def serve(name, x):
        -     active[name] = model(x).detach()  # kept
        -     answer = active[name].sum().item() / (name % 2)
        -     del active[name]
        +     try:
        +         active[name] = model(x).detach()
        +         answer = active[name].sum().item() / (name % 2)
        +         del active[name]
        +     finally:
        +         active.pop(name, None)
              return answer
          for name, x in enumerate(data):
              try:
                  print(serve(name, x))
              except ZeroDivisionError:
                  pass
        """,
        "active[*]",
    ),
    "rows of a view that are zipped with their keys": Example(
        "storage-pinned",
        """
          results = {}
          for n, x in enumerate(data):
              hidden = x.repeat(1, 64)
        -     results.update(zip(range(3 * n, 3 * n + 3), hidden[:, :2].numpy()))  # kept
        +     results.update(zip(range(3 * n, 3 * n + 3), hidden[:, :2].numpy().copy()))
          print(sum(results.values()))
        """,
        "results[*]",
    ),
    "a result that keeps its model": Example(
        "models-kept",
        """
          import dataclasses
          @dataclasses.dataclass
          class Result:
              score: float
              net: nn.Module
          results = []
          for x in data:
              net = nn.Linear(4, 1)
        -     results.append(Result(net(x).sum().item(), net))  # kept
        +     results.append(Result(net(x).sum().item(), None))
          print(sorted(results, key=lambda result: result.score)[0].score)
        """,
        "results[*]",
    ),
    "a sample that keeps what was loaded for it": Example(
        "objects-stored",
        """
          items = [{"label": n} for n in range(6)]
          def sample(n):
        -     item = items[n]
        +     item = dict(items[n])
              item["audio"] = data[n].numpy() + 1  # kept
              return item
          for n in range(len(items)):
              print(sample(n)["audio"].sum())
        """,
        "items[*]['audio']",
    ),
}
