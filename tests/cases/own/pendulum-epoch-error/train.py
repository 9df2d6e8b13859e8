"""Learns a damped pendulum's dynamics from unrolled trajectories, with hand-written SGD."""

import torch

HORIZON, DT, EPOCHS = 30, 0.05, 6
torch.manual_seed(102)


def true_field(state):
    angle, speed = state.unbind(-1)
    return torch.stack([speed, -angle.sin() - 0.2 * speed], -1)


def unroll(field, state):
    path = []
    for _ in range(HORIZON):
        state = state + DT * field(state)
        path.append(state)
    return torch.stack(path, 1)


def train_epoch(weights, starts, paths):
    first, bias, second = weights
    summed_error = 0.0
    for rows in torch.randperm(len(starts)).split(16):
        predicted = unroll(lambda state: torch.tanh(state @ first + bias) @ second, starts[rows])
        error = (predicted - paths[rows]).square().mean()
        error.backward()
        with torch.no_grad():
            for weight in weights:
                weight -= 0.05 * weight.grad
                weight.grad = None
        summed_error = summed_error + error * len(rows)
    return (summed_error / len(starts)).item()


starts = torch.randn(1600, 2)
paths = unroll(true_field, starts)
weights = [(0.3 * torch.randn(shape)).requires_grad_() for shape in [(2, 32), (32,), (32, 2)]]
for epoch in range(EPOCHS):
    print(f"epoch {epoch}: trajectory error {train_epoch(weights, starts, paths):.4f}")
