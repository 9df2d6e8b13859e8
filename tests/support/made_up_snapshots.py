"""Builds PyTorch's CUDA memory snapshots by hand."""

MIB = 1 << 20
TORCH = "/env/lib/python3.11/site-packages/torch"


def frame(filename, line, name="main"):
    return {"filename": filename, "line": line, "name": name}


def at(line):
    return [frame("/app/train.py", line)]


def in_model(line, called_from=10):
    return [
        frame("CUDACachingAllocator.cpp", 0, "malloc"),
        frame(f"{TORCH}/nn/modules/linear.py", 125, "forward"),
        frame("/app/model.py", line, "forward"),
        frame(f"{TORCH}/nn/modules/module.py", 1750, "_call_impl"),
        *at(called_from),
    ]


def segment(*sizes, address=1 << 40, frames=(), **keys):
    """A positive size is a live block, and a negative one is free."""
    blocks, end = [], address
    for size in sizes:
        state = "active_allocated" if size > 0 else "inactive"
        blocks.append(
            {"address": end, "size": abs(size), "requested_size": abs(size), "state": state, "frames": list(frames)}
        )
        end += abs(size)
    return {"device": 0, "address": address, "total_size": end - address, "blocks": blocks, **keys}


class Gpu:
    """An allocator that gives each block a segment of its own and reuses addresses, with PyTorch's history."""

    def __init__(self):
        self.live, self.spare, self.events = {}, [], []

    def alloc(self, size, frames):
        address = self.spare.pop() if self.spare else (len(self.live) + 1) << 32
        self.live[address] = size, frames
        self.events.append({"action": "alloc", "addr": address, "size": size, "frames": frames})
        return address

    def free(self, *addresses):
        for address in addresses:
            size, _ = self.live.pop(address)
            self.spare.append(address)
            for action in "free_requested", "free_completed":
                self.events.append({"action": action, "addr": address, "size": size})

    def fail(self, size, device_free=0):
        self.events.append({"action": "oom", "size": size, "device_free": device_free, "frames": in_model(7)})

    def forward(self, size=MIB, layers=6):
        return [self.alloc(size, in_model(line)) for line in [5, *[6, 7] * layers, 8]]

    def step(self, size=MIB):
        batch = self.alloc(size, at(9))
        activations = self.forward(size)
        loss = self.alloc(4, at(11))
        for activation in reversed(activations):
            self.free(self.alloc(size, []), activation)
        self.free(batch, loss)

    def snapshot(self, *more_segments, last_events=0):
        segments = [segment(size, address=address, frames=frames) for address, (size, frames) in self.live.items()]
        return {"segments": [*segments, *more_segments], "device_traces": [self.events[-last_events:]]}


def leaking(steps=20):
    gpu = Gpu()
    for _ in range(steps):
        gpu.step()
        gpu.alloc(MIB, at(14))
    return gpu
