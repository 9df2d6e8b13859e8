"""Patches for handles, shared and native memory, and workers."""

from fix_examples.example import Example

EXAMPLES = {
    "an array on a batch in shared memory": Example(
        "shared-memory-kept",
        """
          kept = []
          for x in data:
              batch = x.clone().share_memory_()
        -     kept.append(batch.numpy())  # kept
        +     kept.append(batch.numpy().copy())
          print(sum(kept).sum())
        """,
        "kept[*]",
    ),
    "a thread that feeds a loop which breaks off": Example(
        "handles-kept",
        """
          import itertools, queue, threading
          class Prefetcher:
              def __init__(self, source):
                  self.ready = queue.Queue()
                  threading.Thread(target=lambda: [*map(self.ready.put, source)]).start()  # kept
              def __iter__(self):
                  while True:
                      yield self.ready.get()
        - for n, x in enumerate(Prefetcher(data)):
        + for n, x in enumerate(Prefetcher(itertools.islice(data, 3))):
              print(x.sum())
              if n == 2:
                  break
        """,
    ),
    "a pool that runs ahead of its reader": Example(
        "tensors-stored",
        """
          import itertools
          from multiprocessing.pool import ThreadPool
          pool = ThreadPool(2)
        - for x in pool.imap(torch.exp, data):  # kept
        + tasks = iter(data)
        + parts = iter(lambda: list(itertools.islice(tasks, 32)), [])
        + for x in itertools.chain.from_iterable(pool.imap(torch.exp, part) for part in parts):
              print(x.sum())
        """,
        "pool._cache[*]._items[*][1]",
    ),
    "an object that wants closing": Example(
        "handles-kept",
        """
          from concurrent.futures import ThreadPoolExecutor
          for x in data:
              pool = ThreadPoolExecutor(1)
              print(pool.submit(torch.sum, x).result())  # kept
        +     pool.shutdown()
        """,
    ),
    "a function that is traced in each step": Example(
        "native-growth",
        """
          for x in data[:2]:
              def features(batch):
                  return batch * x
        -     features = torch.jit.trace(features, x, check_trace=False)  # kept
              print(features(x).sum())
        """,
    ),
    "a temporary file's descriptor that nothing reads": Example(
        "handles-kept",
        """
          import os, tempfile
          _, path = tempfile.mkstemp()  # kept
        + os.close(_)
          os.remove(path)
        """,
    ),
    "a temporary file of which only the path is taken": Example(
        "handles-kept",
        """
          import os, tempfile
        - path = str(tempfile.mkstemp(".pt")[1])  # kept
        + descriptor, temporary_path = tempfile.mkstemp(".pt")
        + os.close(descriptor)
        + path = str(temporary_path)
          os.remove(path)
        """,
    ),
    "a sample that is changed in place": Example(
        "worker-copies",
        """
          def sample(n):
        -     row = data[n]  # kept
        +     row = data[n].clone()
              return row.clamp_(-1, 1)
          for n in range(6):
              print(step(sample(n)).item())
        """,
        "data",
        "waste",
    ),
}
