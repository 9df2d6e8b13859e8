"""CPU versions of operators that have only a CUDA kernel. Each takes its operator's arguments.

None of them uses autograd, whose nodes and passes would count as the program's. A result that is None, or left off the
end, is one that only the matching backward kernel would read, and its substitute does not.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

aten: Any = torch.ops.aten


def for_each_head(keys: Tensor, query: Tensor) -> Tensor:
    return keys.repeat_interleave(query.shape[1] // keys.shape[1], 1)


def scale_of(query: Tensor, scale: float | None) -> float:
    return query.shape[-1] ** -0.5 if scale is None else scale


def attention_weights(query: Tensor, key: Tensor, bias: Tensor | None, is_causal: bool, scale: float | None) -> Tensor:
    scores = query @ for_each_head(key, query).mT * scale_of(query, scale)
    if bias is not None:
        scores += bias
    if is_causal:
        scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=torch.bool, device="cpu").triu(1), -math.inf)
    return scores.softmax(-1).masked_fill_(scores.amax(-1, keepdim=True) == -math.inf, 0)


def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, is_causal: bool, scale: float | None) -> Tensor:
    """Without dropout, whose mask the backward pass could not have."""
    return attention_weights(q, k, bias, is_causal, scale) @ for_each_head(v, q)


def attend_backward(tensors: Sequence[Tensor], bias: Tensor | None, is_causal: bool, scale: float | None) -> Any:
    grad, q, k, v = tensors
    weights = attention_weights(q, k, bias, is_causal, scale)
    of_weights = grad @ for_each_head(v, q).mT
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True))
    scaled = of_scores * scale_of(q, scale)
    of_key, of_value = (
        torch.unflatten(part, 1, (k.shape[1], -1)).sum(2) for part in (scaled.mT @ q, weights.mT @ grad)
    )
    return [scaled @ for_each_head(k, q), of_key, of_value, of_scores]


def rms_norm_backward(grad: Tensor, x: Tensor, shape: list[int], rstd: Tensor, weight: Tensor | None, _: Any) -> Any:
    normal = x * rstd
    scaled = grad if weight is None else grad * weight
    inner = (scaled * normal).mean(list(range(-len(shape), 0)), keepdim=True)
    return (scaled - normal * inner) * rstd, (grad * normal).reshape(-1, *shape).sum(0)


def recurrent(x: Tensor, weights: list[Tensor], stride: int, _: Any, h: Tensor, c: Tensor | None, *rest: Any) -> Any:
    mode, _, projection, layers, batch_first, dropout, train, is_bidirectional, batch_sizes, _ = rest
    run = (aten.rnn_relu, aten.rnn_tanh, aten.lstm, aten.gru)[mode]
    common = ([h, c] if c is not None else h, weights, stride - bool(projection) == 4, layers, dropout, train)
    if batch_sizes:
        return run.data(x, torch.tensor(batch_sizes, device="cpu"), *common, is_bidirectional)
    return run.input(x, *common, is_bidirectional, batch_first)


def depthwise(x: Tensor, weight: Tensor, _: Any, bias: Tensor | None, *geometry: list[int]) -> Tensor:
    return aten.convolution(x, weight, bias, *geometry, False, [0] * (x.ndim - 2), x.shape[1])  # type: ignore[no-any-return]


def histogram(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    return torch.histc(x.double(), bins, low, high)


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "_scaled_dot_product_flash_attention": lambda *a: attend(a[0], a[1], a[2], None, a[4], a[-1]),
    "_scaled_dot_product_efficient_attention": lambda *a: attend(a[0], a[1], a[2], a[3], a[6], a[-1]),
    "_scaled_dot_product_cudnn_attention": lambda *a: attend(a[0], a[1], a[2], a[3], a[6], a[-1]),
    "_scaled_dot_product_flash_attention_backward": lambda *a: attend_backward(a[:4], None, a[11], a[-1]),
    "_scaled_dot_product_efficient_attention_backward": lambda *a: attend_backward(a[:4], a[4], a[11], a[-1]),
    "_scaled_dot_product_cudnn_attention_backward": lambda *a: attend_backward(a[:4], a[8], a[14], a[-1]),
    "cudnn_convolution": lambda x, weight, padding, stride, dilation, groups, *_: aten.convolution(
        x, weight, None, stride, padding, dilation, False, [0] * len(stride), groups
    ),
    "cudnn_convolution_transpose": lambda x, weight, padding, extra, stride, dilation, groups, *_: aten.convolution(
        x, weight, None, stride, padding, dilation, True, extra, groups
    ),
    "_conv_depthwise2d": depthwise,
    "conv_depthwise3d": depthwise,
    "cudnn_batch_norm": lambda *a: aten.native_batch_norm(*a),
    "cudnn_batch_norm_backward": lambda x, grad, *a: aten.native_batch_norm_backward(
        grad, x, *a[:5], True, a[5], [True] * 3
    ),
    "_cudnn_rnn": recurrent,
    "_fused_rms_norm_backward": rms_norm_backward,
    "_softmax": lambda *a: torch.softmax(a[0].float() if a[2] else a[0], a[1]),
    "_log_softmax": lambda *a: torch.log_softmax(a[0].float() if a[2] else a[0], a[1]),
    "_softmax_backward_data": lambda *a: aten._softmax_backward_data(*a[:3], a[0].dtype),
    "_log_softmax_backward_data": lambda *a: aten._log_softmax_backward_data(*a[:3], a[0].dtype),
    "histc": histogram,
}


def product_work(arguments: list[Any], result: Tensor) -> int:
    matrices = [argument for argument in arguments if isinstance(argument, Tensor)]
    return result.numel() * matrices[-2].shape[-1]


def attention_work(query: Tensor, key: Tensor, products: int) -> int:
    # The softmax counts for more than a product does, where heads are narrow.
    return query.shape[:-1].numel() * key.shape[-2] * (products * query.shape[-1] + 64)


def convolution_work(output: Tensor, weight: Tensor) -> int:
    return output.numel() * weight.shape[1:].numel()


# The multiplications of the operators whose cost is not in their bytes, from their arguments and first result.
WORK: dict[str, Callable[[list[Any], Tensor], int]] = {
    **dict.fromkeys(("mm", "bmm", "addmm", "baddbmm", "_addmm_activation"), product_work),
    **{
        f"_scaled_dot_product_{kind}_attention{direction}": work
        for kind in ("flash", "efficient", "cudnn")
        for direction, work in (
            ("", lambda a, _: attention_work(a[0], a[1], 2)),
            ("_backward", lambda a, _: attention_work(a[1], a[2], 5)),
        )
    },
    "cudnn_convolution": lambda a, result: convolution_work(result, a[1]),
    "cudnn_convolution_transpose": lambda a, _: convolution_work(a[0], a[1]),
    "convolution_backward": lambda a, _: 2 * convolution_work(a[1] if a[7] else a[0], a[2]),
    "_cudnn_rnn": lambda a, _: a[0].shape[:-1].numel() * sum(weight.numel() for weight in a[1]),
}
