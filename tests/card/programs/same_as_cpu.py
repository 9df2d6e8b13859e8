"""Runs each small program on the CPU and on the card, and prints how far apart their results are, as JSON."""

import json

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


def train(device, model, shape, optimizer=torch.optim.AdamW, forward=None, **options):
    model.to(device)
    optimizer = optimizer(model.parameters(), lr=0.01, **options)
    losses = []
    for _ in range(4):
        inputs, labels = torch.randn(shape, device=device), torch.randint(4, shape[:1], device=device)
        loss = F.cross_entropy(forward(model, inputs) if forward else model(inputs), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def mlp():
    return nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), nn.GELU(), nn.Dropout(0.2), nn.Linear(32, 4))


def foreach_adam(device):
    return train(device, mlp(), (8, 16), foreach=True)


def fused_adam(device):
    return train(device, mlp(), (8, 16), fused=True)


def checkpointing(device):
    return train(device, mlp(), (8, 16), forward=lambda model, x: checkpoint(model, x, use_reentrant=False))


def convolutions(device):
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, groups=8), nn.ConvTranspose2d(8, 4, 2, stride=2), nn.GroupNorm(2, 4)),
        *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 4)),
    )
    return train(device, model, (4, 3, 12, 12), torch.optim.SGD, momentum=0.9), model[1].running_var


def attention(device):
    model = nn.Sequential(
        nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True),
        nn.RMSNorm(32),
        nn.Flatten(),
        nn.Linear(256, 4),
    )
    return train(device, model, (2, 8, 32), torch.optim.SGD)


def half_attention(device):
    counts, grouping = ((4, 2, 2), {"enable_gqa": True}) if torch.__version__ >= "2.5" else ((4, 4, 4), {})
    q, k, v = (torch.randn(2, heads, 8, 16).to(device, torch.bfloat16).requires_grad_() for heads in counts)
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, **grouping)
    mixed.float().square().sum().backward()
    return mixed, q.grad, k.grad, v.grad


def scaled_gradients(device):
    model, scaler = mlp().to(device), torch.amp.GradScaler(device, init_scale=2.0**20, growth_interval=2)
    optimizer, scales = torch.optim.SGD(model.parameters(), lr=0.01), []
    for step in range(5):
        scaler.scale(model(torch.randn(8, 16, device=device)).mean() / (step != 2)).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        scales.append(scaler.get_scale())
    return scales, model[0].weight


def recurrent_layers(device):
    with torch.no_grad():
        layers = nn.LSTM(6, 5, 2, bidirectional=True).to(device), nn.GRU(6, 5, batch_first=True).to(device)
        return [layer(torch.randn(7, 3, 6, device=device))[0] for layer in layers]


def embeddings(device):
    table = nn.Embedding(50, 8, padding_idx=0).to(device)
    for count in (10, 4000):  # the second takes the kernel that sorts
        table(torch.randint(50, (count,), device=device)).square().sum().backward()
    return table.weight.grad


def shapes_from_values(device):
    numbers = torch.randint(6, (5, 7), device=device)
    return (
        *(numbers.nonzero(), numbers[numbers > 2], numbers.masked_select(numbers < 2), numbers.flatten().bincount()),
        *(
            numbers.unique(return_inverse=True, return_counts=True),
            numbers.unique_consecutive(),
            torch.where(numbers == 3),
        ),
        *((numbers % 2)[:, :2].unique(dim=0), numbers[0].repeat_interleave(numbers[1]), F.one_hot(numbers[0])),
    )


def writes_in_pieces(device):
    order = torch.randperm(9, device=device)
    inverse, table = torch.empty_like(order), torch.empty(3, 4, device=device)
    inverse[order] = torch.arange(9, device=device)
    for column in range(4):
        table[:, column] = column
    table.index_put_((order % 3,), torch.ones(9, 4, device=device), accumulate=True)
    table[table > 5] = -1
    grown = order.clone().resize_(200)
    return inverse, table, grown[:9], torch.add(order, 2, out=torch.empty(0, dtype=torch.long, device=device))


def assorted(device):
    x, generator = torch.randn(4, 4, device=device), torch.Generator(device).manual_seed(3)
    return (
        *(x.sort().indices, x.topk(2), x.cumsum(1), x.argmax(), x.cummax(0), x.median(), x.abs().multinomial(2)),
        *(torch.einsum("ab,bc", x, x), x.inverse(), torch.linalg.svdvals(x), torch.fft.rfft(x).abs(), x.long() % 3),
        *(torch.equal(x, x + 1), torch.equal(x, x.clone()), torch.allclose(x, x + 1), x.half().softmax(1, torch.float)),
        *(
            torch.tril_indices(3, 3, device=device),
            torch.rand(3, generator=generator, device=device),
            2 ** x.abs().int(),
        ),
    )


def flat(value):
    if isinstance(value, (list, tuple)):
        return [part for item in value for part in flat(item)]
    return [torch.as_tensor(value).detach().cpu().double()]


def distance(program):
    results = []
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        results.append(flat(program(device)))
    gaps = [
        ((want - got).abs().max() / want.abs().max().clamp(min=1e-3)).item() if want.shape == got.shape else 1e9
        for want, got in zip(*results, strict=True)
    ]
    return max(gap if gap == gap else 1e9 for gap in gaps)


PROGRAMS = [
    *(foreach_adam, fused_adam, checkpointing, convolutions, attention, half_attention, scaled_gradients),
    *(recurrent_layers, embeddings, shapes_from_values, writes_in_pieces, assorted),
]
if __name__ == "__main__":
    print(json.dumps({program.__name__: distance(program) for program in PROGRAMS}))
