"""The loops that cost.py times. Each takes a scale, and prints `loop SECONDS loss VALUE`.

At scale 1 a loop takes a few seconds. Its time is processor time, that of threads and of loader workers included.
"""

from textwrap import dedent, indent

FRAME = """
import glob, os, sys, threading, time

import torch
from torch import nn
from torch.nn import functional as F

scale = float(sys.argv[1])
torch.manual_seed(1)


def make_classifier(width=24):
    model = nn.Sequential(nn.Linear(width, 48), nn.GELU(), nn.LayerNorm(48), nn.Linear(48, 5))
    return model, torch.optim.Adam(model.parameters(), lr=1e-4)


def learn(optimizer, loss):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss


def seconds():
    return time.process_time() + sum(os.times()[2:4])


def wait_for_the_others():
    open(f"ready.{{os.getpid()}}", "w").close()
    while len(glob.glob("ready.*")) < int(os.environ.get("RUNS_TOGETHER", "1")):
        time.sleep(0.01)


def main():
{setup}
    wait_for_the_others()
    start = seconds()
{loop}
    print(f"loop {{seconds() - start:.4f}} loss {{loss.item():.6f}}", flush=True)


main()
"""

CLASSIFIER = """
model, optimizer = make_classifier()
x, y = torch.randn(16, 24), torch.arange(16) % 5
"""
CLASSIFY = """
for _ in range(int(8000 * scale)):
    loss = learn(optimizer, F.cross_entropy(model(x), y))
"""


def program(setup: str, loop: str) -> str:
    return FRAME.format(setup=indent(dedent(setup), "    "), loop=indent(dedent(loop), "    "))


HEALTHY = {
    "tiny steps": program(CLASSIFIER, CLASSIFY),
    "unrolled cell": program(
        """
        cell = nn.GRUCell(12, 24)
        optimizer = torch.optim.RMSprop(cell.parameters(), lr=1e-4)
        series = torch.randn(60, 6, 12)
        """,
        """
        for _ in range(int(400 * scale)):
            state = None
            for reading in series:
                state = cell(reading, state)
            loss = learn(optimizer, state.abs().mean())
        """,
    ),
    "inference": program(
        CLASSIFIER,
        """
        with torch.no_grad():
            for _ in range(int(60_000 * scale)):
                loss = F.cross_entropy(model(x), y)
        """,
    ),
    "loader workers": program(
        """
        model, optimizer = make_classifier(256)
        rows = torch.utils.data.TensorDataset(torch.randn(4096, 256), torch.arange(4096) % 5)
        order = torch.randint(4096, (int(1200 * scale), 32)).tolist()
        """,
        """
        for x, y in torch.utils.data.DataLoader(rows, batch_sampler=order, num_workers=2):
            loss = learn(optimizer, F.cross_entropy(model(x), y))
        """,
    ),
    "workers in each epoch": program(
        """
        model, optimizer = make_classifier(384)
        rows = torch.utils.data.TensorDataset(torch.randn(24_000, 384), torch.arange(24_000) % 5)
        loader = torch.utils.data.DataLoader(rows, batch_size=48, shuffle=True, num_workers=2)
        """,
        """
        for _ in range(max(1, round(3 * scale))):
            for x, y in loader:
                loss = learn(optimizer, F.cross_entropy(model(x), y))
        """,
    ),
    "request threads": program(
        """
        from multiprocessing.pool import ThreadPool

        model, _ = make_classifier()
        requests = [torch.randn(1 + n % 17, 24) for n in range(150)]

        def serve(rows):
            with torch.no_grad():
                return model(rows).log_softmax(1).amax()
        """,
        """
        with ThreadPool(3) as pool:
            for _ in range(max(1, int(400 * scale))):
                loss = sum(pool.imap(serve, requests))
        """,
    ),
    "attention": program(
        """
        model = nn.Transformer(48, 4, 2, 2, 192, dropout=0.0, batch_first=True)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
        """,
        """
        for step in range(max(1, int(250 * scale))):
            source, target = torch.randn(6, 20 + step % 29, 48), torch.randn(6, 16 + step % 13, 48)
            loss = learn(optimizer, F.mse_loss(model(source, target), target))
        """,
    ),
    "four threads": program(
        """
        x, y = torch.randn(16, 24), torch.arange(16) % 5
        losses = [None] * 4

        def work(number, model, optimizer):
            for _ in range(int(2000 * scale)):
                losses[number] = learn(optimizer, F.cross_entropy(model(x), y))

        threads = [threading.Thread(target=work, args=(n, *make_classifier())) for n in range(4)]
        """,
        """
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        loss = sum(losses)
        """,
    ),
    "five million objects": program(
        CLASSIFIER + "samples = [(n + 0.5, f'{n}.png', [n + 1000]) for n in range(1_000_000)]\n", CLASSIFY
    ),
}

# Small operators on a GPU, so that the processor sets the pace. They run where PyTorch has one.
DECODER = """
from transformers import AutoModelForCausalLM, Qwen2Config

sizes = {"hidden_size": 192, "intermediate_size": 512, "num_attention_heads": 3, "num_key_value_heads": 3}
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(Qwen2Config(vocab_size=2000, num_hidden_layers=10, **sizes))
text = torch.randint(2000, (3, 96))
"""
ON_A_GPU = {
    "decoder training": program(
        DECODER + "optimizer = torch.optim.AdamW(model.parameters())\n",
        """
        for _ in range(max(1, int(150 * scale))):
            tokens = text.cuda()
            learn(optimizer, model(tokens, labels=tokens).loss)
        loss = torch.tensor(torch.cuda.max_memory_allocated())
        """,
    ),
    "decoder generation": program(
        DECODER + "model.eval().requires_grad_(False)\n",
        """
        for _ in range(max(1, int(40 * scale))):
            output = model(text[:1, :24].cuda())
            for _ in range(20):
                output = model(output.logits[:, -1:].argmax(2), past_key_values=output.past_key_values)
        loss = torch.tensor(torch.cuda.max_memory_allocated())
        """,
    ),
}

# At scale 4 each takes about a minute.
LEAKING = {
    "leak of graphs": program(
        CLASSIFIER + "total = 0\n",
        """
        for _ in range(int(30_000 * scale)):
            loss = learn(optimizer, F.cross_entropy(model(x), y))
            total = total + loss
        """,
    ),
    "leak out of reach": program(
        CLASSIFIER + "F.outputs_for_later = []\n",
        """
        for _ in range(int(30_000 * scale)):
            output = model(x)
            loss = learn(optimizer, F.cross_entropy(output, y))
            F.outputs_for_later.append(output.detach())
        """,
    ),
}
