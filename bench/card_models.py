"""Trains small models that between them use each of NVIDIA's libraries, and prints their peaks as lines of JSON.

They need only PyTorch, and under 6 GB of the card.
"""

import gc
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint_sequential

STEPS = 3


class Apply(nn.Module):
    def __init__(self, function: Callable[..., Any], *inner: nn.Module) -> None:
        super().__init__()
        self.function, self.inner = function, nn.ModuleList(inner)

    def forward(self, batch: Tensor) -> Any:
        return self.function(batch, *self.inner)


def mlp() -> nn.Sequential:
    return nn.Sequential(*(layer for _ in range(6) for layer in (nn.Linear(2048, 2048), nn.GELU())))


def checkpointed() -> nn.Module:
    return Apply(lambda batch, net: checkpoint_sequential(net, 3, batch, use_reentrant=False), mlp())  # type: ignore[no-untyped-call]


def convolutions(dimensions: int = 2, depthwise: bool = False) -> nn.Module:
    convolution, norm = getattr(nn, f"Conv{dimensions}d"), getattr(nn, f"BatchNorm{dimensions}d")
    layers = [convolution(3, 32, 7, 2, 3)]
    for width in (32, 64, 128):
        layers += [norm(width), nn.ReLU(), convolution(width, width, 3, 1, 1, groups=width if depthwise else 1)]
        layers += [convolution(width, 2 * width, 1), convolution(2 * width, 2 * width, 3, 2, 1)]
    return nn.Sequential(*layers)


def upsampler() -> nn.Module:
    return nn.Sequential(*(nn.ConvTranspose2d(width, width // 2, 4, 2, 1) for width in (256, 128, 64)))


def transformer(backend: SDPBackend | None = None) -> nn.Module:
    def attend(batch: Tensor, net: nn.Module) -> Any:
        with sdpa_kernel(backend):  # type: ignore[arg-type]
            return net(batch)

    net = nn.Sequential(*(nn.TransformerEncoderLayer(512, 8, dropout=0, batch_first=True) for _ in range(4)))
    return Apply(attend, net) if backend else net


def language_head() -> nn.Module:
    def loss(batch: Tensor, words: nn.Module, head: nn.Module) -> Tensor:
        tokens = torch.randint(32_000, batch.shape, device="cuda")
        return functional.cross_entropy(head(words(tokens)), tokens)

    return Apply(loss, nn.Embedding(32_000, 512), nn.Linear(512, 32_000))


def recurrent(kind: type[nn.Module], **options: Any) -> nn.Module:
    return Apply(lambda batch, net: net(batch)[0], kind(256, 512, 3, **options))


def after_a_layer(function: Callable[[Tensor], Any]) -> nn.Module:
    return Apply(lambda batch, layer: function(layer(batch)), nn.Linear(1024, 1024))


def ctc_loss(scores: Tensor) -> Tensor:
    labels = torch.ones(32 * 50, dtype=torch.int32)
    return functional.ctc_loss(scores.log_softmax(2), labels, (len(scores),) * 32, (50,) * 32)  # type: ignore[arg-type]


@dataclass
class Model:
    build: Callable[[], nn.Module]
    shape: tuple[int, ...]
    half: bool = False
    channels_last: bool = False
    benchmark: bool = False
    fused: bool = False


IMAGES, TOKENS, SEQUENCES = (64, 3, 224, 224), (8, 1024, 512), (200, 64, 256)
MODELS = {
    "mlp": Model(mlp, (8192, 2048)),
    "mlp, autocast and fused": Model(mlp, (8192, 2048), half=True, fused=True),
    "mlp, checkpointed": Model(checkpointed, (8192, 2048)),
    "conv2d": Model(convolutions, IMAGES),
    "conv2d, autocast": Model(convolutions, IMAGES, half=True),
    "conv2d, channels last": Model(convolutions, IMAGES, half=True, channels_last=True),
    "conv2d, benchmark": Model(convolutions, (48, *IMAGES[1:]), benchmark=True),
    "conv2d, depthwise": Model(partial(convolutions, depthwise=True), IMAGES, half=True),
    "conv2d, transposed": Model(upsampler, (32, 256, 32, 32)),
    "conv1d": Model(partial(convolutions, 1), (32, 3, 32_000)),
    "conv3d": Model(partial(convolutions, 3), (4, 3, 32, 128, 128), half=True),
    "transformer": Model(transformer, TOKENS),
    "transformer, autocast": Model(transformer, TOKENS, half=True),
    "transformer, plain attention": Model(partial(transformer, SDPBackend.MATH), TOKENS),
    "transformer, cuDNN": Model(partial(transformer, SDPBackend.CUDNN_ATTENTION), TOKENS, half=True),
    "language head": Model(language_head, (4096,)),
    "lstm": Model(partial(recurrent, nn.LSTM, bidirectional=True, dropout=0.1), SEQUENCES),
    "gru": Model(partial(recurrent, nn.GRU), SEQUENCES, half=True),
    "ctc": Model(partial(after_a_layer, ctc_loss), (400, 32, 1024)),
    "fft": Model(partial(after_a_layer, lambda x: torch.fft.irfft2(torch.fft.rfft2(x))), (32, 1000, 1024)),
    "qr": Model(partial(after_a_layer, lambda x: torch.linalg.qr(x)[1]), (4096, 1024)),
    "sort": Model(partial(after_a_layer, lambda x: x.flatten().sort()[0].cumsum(0)), (16_384, 1024)),
}


def train(model: Model) -> None:
    layout = torch.channels_last if model.channels_last else torch.contiguous_format
    net = model.build().cuda()
    if model.channels_last:
        net.to(memory_format=layout)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(net.parameters(), fused=model.fused or None)
    torch.backends.cudnn.benchmark = model.benchmark
    for _ in range(STEPS):
        batch = torch.randn(model.shape, device="cuda").contiguous(memory_format=layout)
        with torch.autocast("cuda", torch.half, enabled=model.half):
            loss = net(batch).float().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def measure(model: Model) -> dict[str, int | str]:
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()  # they would keep the last model's segments
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    try:
        train(model)
    except RuntimeError as error:  # such as a kind of attention that this card lacks
        return {"error": str(error)[:300]}
    free, total = torch.cuda.mem_get_info()
    return {
        "allocated": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.max_memory_reserved(),
        "outside_the_allocator": total - free - torch.cuda.memory_reserved(),
    }


def describe_gpu() -> dict[str, Any]:
    gpu = torch.cuda.get_device_properties(0)
    return {
        "title": gpu.name,
        "card": f"cc={gpu.major}.{gpu.minor},mib={gpu.total_memory >> 20},sms={gpu.multi_processor_count}",
        "is_simulated": "CAULK_CARD" in os.environ,
        "torch": torch.__version__,
        "cudnn": torch.backends.cudnn.version(),  # type: ignore[no-untyped-call]
    }


if __name__ == "__main__":
    print(json.dumps({"name": "gpu"} | describe_gpu()), flush=True)
    for name, model in MODELS.items():
        print(json.dumps({"name": name} | measure(model)), flush=True)
