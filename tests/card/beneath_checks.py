"""What a CUDA build of PyTorch must do on the bare card. `python beneath_checks.py NAME...` runs those checks.

Importing PyTorch takes longer than all of them, so many share a process. Nothing computes values here.
"""

import ctypes
import gc
import sys
import time
import warnings
from contextlib import contextmanager

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

MIB = 1 << 20


def random(*shape, **options):
    return torch.randn(*shape, device="cuda", **options)


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def free_bytes():
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]


def scratch_of(work):
    """The most that the work holds beyond what it leaves."""
    free_bytes()
    torch.cuda.reset_peak_memory_stats()
    _result = work()
    return torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()


@contextmanager
def only_left(size):
    _ballast = block(free_bytes() - size)
    yield


def properties():
    card = torch.cuda.get_device_properties(0)
    assert (card.name, card.major, card.minor, card.multi_processor_count) == ("NVIDIA GeForce RTX 4090", 8, 9, 128)
    assert (card.total_memory, card.max_threads_per_multi_processor) == (24115 * MIB, 1536)


def two_cards():
    assert torch.cuda.device_count() == 2
    assert not torch._C._cuda_hasPrimaryContext(1)
    before = free_bytes()
    moved = torch.arange(4).cuda().to("cuda:1")
    _large = torch.empty(20_000 * MIB, dtype=torch.uint8, device="cuda:1")
    assert (moved.tolist(), free_bytes()) == ([0, 1, 2, 3], before)


def full_card():
    with pytest.raises(torch.cuda.OutOfMemoryError, match=r"Tried to allocate|Allocation on device"):
        block(free_bytes() + 64 * MIB)
    block(free_bytes() - 64 * MIB)
    torch.cuda.set_per_process_memory_fraction(0.1)
    free_bytes()
    with pytest.raises(torch.cuda.OutOfMemoryError):
        block(5000 * MIB)
    torch.cuda.set_per_process_memory_fraction(1.0)


def reserve_returns():
    before = free_bytes()
    blocks = [block(640 * MIB) for _ in range(3)]
    assert before - torch.cuda.mem_get_info()[0] == pytest.approx(1920 * MIB, abs=40 * MIB)
    del blocks
    assert free_bytes() == before


def pinned_memory_and_streams():
    staged, side = torch.arange(8).pin_memory(), torch.cuda.Stream()
    assert staged.is_pinned() and not torch.arange(8).is_pinned()
    with torch.cuda.stream(side):
        moved = staged.cuda(non_blocking=True)
    torch.cuda.current_stream().wait_stream(side)
    moved.record_stream(torch.cuda.current_stream())
    assert moved.tolist() == list(range(8))


def graphs():
    graph, given = torch.cuda.CUDAGraph(), random(64 * MIB)
    before = free_bytes()
    with torch.cuda.graph(graph):
        assert torch.cuda.is_current_stream_capturing()
        result = (given + 1).sum()
    graph.replay()
    assert before - free_bytes() >= 256 * MIB, "the graph keeps its temporaries"
    del graph, result
    assert before - free_bytes() < 64 * MIB


def kernels_that_ask_about_the_card():
    assert scratch_of(random(4 * MIB).sort) >= 32 * MIB
    random(MIB).cumsum(0)
    random(4, 100_000).topk(50)
    nn.Embedding(50_000, 64).cuda()(torch.zeros(8, 4096, dtype=torch.long, device="cuda")).sum().backward()
    random(8).erfinv()  # compiled by NVRTC


def convolutions():
    layer, images = nn.Conv2d(64, 64, 3, padding=1, bias=False).cuda().half(), random(32, 64, 128, 128).half()
    copies = 2 * images.nbytes + layer.weight.nbytes
    assert scratch_of(lambda: layer(images)) == pytest.approx(copies, rel=0.02)
    with only_left(images.nbytes * 5 // 4):
        nn.functional.conv2d(images, layer.weight, padding=2, dilation=2)  # takes an engine that needs less
    last = images.to(memory_format=torch.channels_last)
    layer.to(memory_format=torch.channels_last)
    assert scratch_of(lambda: layer(last)) < copies / 50
    net = nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ConvTranspose2d(32, 8, 2, 2, groups=2)).cuda()
    for flags in ({}, {"benchmark": True}, {"allow_tf32": False, "deterministic": True}):
        with torch.backends.cudnn.flags(enabled=True, **flags):
            net(random(4 + len(flags), 3, 32, 32)).sum().backward()


def attention():
    query = random(2, 8, 4096, 64, dtype=torch.half, requires_grad=True)
    backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    for backend in backends + [SDPBackend.CUDNN_ATTENTION] * (torch.__version__ >= "2.5"):
        with sdpa_kernel(backend):
            scratch = scratch_of(lambda: functional.scaled_dot_product_attention(query, query, query).sum().backward())
        assert 4 * query.nbytes < scratch < 12 * query.nbytes, backend


def recurrent_layers():
    for layer in (nn.LSTM(32, 64, 2, bidirectional=True, proj_size=16, dropout=0.1), nn.GRU(32, 64, 3, bias=False)):
        weights = [weight.detach().clone() for weight in layer.parameters()]
        layer.cuda()
        assert len({weight.untyped_storage().data_ptr() for weight in layer.parameters()}) == 1
        assert all(map(torch.equal, weights, (weight.cpu() for weight in layer.parameters()))), "none may overlap"
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # of weights that are not where cuDNN expects them
            before, (output, _) = torch.cuda.memory_allocated(), layer(random(100, 16, 32))
            assert torch.cuda.memory_allocated() - before > 10 * output.nbytes, "the reserve is kept"
            output.sum().backward()
        del output, _


def other_libraries():
    signal = random(8, 32768, dtype=torch.cfloat)
    assert scratch_of(lambda: torch.fft.fft(signal)) == signal.nbytes
    assert scratch_of(lambda: torch.linalg.qr(random(512, 512))) > MIB
    torch.linalg.cholesky_ex(random(64, 64))
    torch.linalg.inv_ex(random(20, 64, 64))
    assert (torch.eye(64).to_sparse_csr().cuda() @ random(64, 8)).shape == (64, 8)


def one_rank_of_eight():
    torch.distributed.init_process_group("nccl", rank=0, world_size=8, store=torch.distributed.HashStore())
    values = random(64)
    before = free_bytes()
    torch.distributed.all_reduce(values)
    torch.distributed.all_to_all_single(values, values)
    assert before - free_bytes() == 128 * MIB, "NCCL's buffers"
    torch.distributed.destroy_process_group()


def refusals():
    with pytest.raises(RuntimeError, match="the simulated card does not support cudaIpcGetMemHandle"):
        random(4).untyped_storage()._share_cuda_()
    # This one has no stand-in, so it reaches the real runtime.
    assert ctypes.CDLL(None).cudaGraphCreate(ctypes.byref(ctypes.c_void_p()), 0) != 0


def compiled():
    net = nn.Sequential(nn.Linear(256, 4096), nn.GELU(), nn.LayerNorm(4096)).cuda()
    fast = torch.compile(lambda batch: net(batch).square().sum(), mode="reduce-overhead")
    for _ in range(3):
        net.zero_grad()
        fast(random(1024, 256)).backward()
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
    assert any(any(segment["segment_pool_id"]) for segment in torch.cuda.memory_snapshot()), "a graph was captured"


def quantised():
    import bitsandbytes

    before = torch.cuda.memory_allocated()
    four = bitsandbytes.nn.Linear4bit(2048, 2048, compute_dtype=torch.half, quant_type="nf4").cuda()
    assert torch.cuda.memory_allocated() - before == pytest.approx(2 * MIB, rel=0.1)
    eight = bitsandbytes.nn.Linear8bitLt(2048, 2048, has_fp16_weights=False).cuda()
    eight(four(random(8, 2048, dtype=torch.half, requires_grad=True))).sum().backward()
    net = nn.Linear(1024, 1024).cuda()
    net(random(2, 1024)).sum().backward()
    bitsandbytes.optim.PagedAdamW8bit(net.parameters()).step()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
        print(name)
    time.sleep(0.2)  # PyTorch aborts if Python ends before the card's autograd thread has let go of the last pass
