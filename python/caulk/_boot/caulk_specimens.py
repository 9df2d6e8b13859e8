"""Tiny tensors and graphs with known contents, in which the extension finds PyTorch's private offsets.

Making them draws no random number, runs no backward pass and starts no thread.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def make(torch: Any) -> dict[str, Any]:
    # A program that starts caulk late may have turned gradients off, or chosen a default device.
    with torch._C.DisableTorchFunction(), torch.inference_mode(False), torch.enable_grad():
        return make_plainly(torch)


def make_plainly(torch: Any) -> dict[str, Any]:
    def save_both(ctx: Any, first: Any, second: Any) -> Any:
        ctx.save_for_backward(first, second)
        return first + second

    def ignore(*_: Any) -> None:
        return None

    custom_function: Any = type("Specimen", (torch.autograd.Function,), {"forward": staticmethod(save_both)})
    flat = torch.zeros(7, 11, dtype=torch.float32, device="cpu")
    leaf = torch.zeros(3, device="cpu", requires_grad=True)
    leaf.grad = torch.zeros_like(leaf)
    product = leaf * leaf
    custom = custom_function.apply(leaf, product)
    sliced = leaf.clone()
    sliced[:1].mul_(leaf[:1])
    square = product * product
    packed = object()
    with torch.autograd.graph.saved_tensors_hooks(lambda _: packed, ignore):
        hooked = leaf * leaf
    first_saved, second_saved = custom.grad_fn._raw_saved_tensors
    return {
        "types": (
            torch.Tensor.__base__,
            torch.nn.Parameter,
            torch._C.StorageBase,
            torch.nn.Module,
            torch.optim.Optimizer,
            torch._C._FunctionBase,
        ),
        "node_types": vars(torch._C._functions),
        "module_call": torch.nn.Module._call_impl.__code__,
        "flat": flat,
        "flat_address": flat._cdata,
        "numel": flat.numel(),
        "storage": flat.untyped_storage(),
        "storage_address": flat.untyped_storage()._cdata,
        "data_address": flat.data_ptr(),
        "shorts": torch.zeros(3, dtype=torch.int16, device="cpu"),
        "leaf": leaf,
        "frozen": torch.zeros(3, device="cpu", requires_grad=True).requires_grad_(False),
        "leaf_node": product.grad_fn.next_functions[0][0],
        "grad": leaf.grad,
        "accumulation_hooks": leaf.register_post_accumulate_grad_hook(ignore).hooks_dict_ref(),
        "view": product[1:],
        "product": product,
        "product_node": product.grad_fn,
        "product_sequence": product.grad_fn._sequence_nr(),
        "square": square,
        "square_node": square.grad_fn,
        "square_sequence": square.grad_fn._sequence_nr(),
        "tensor_hooks": square.register_hook(ignore).hooks_dict_ref(),
        "pre_hooks": square.grad_fn.register_prehook(ignore).hooks_dict_ref(),
        "post_hooks": square.grad_fn.register_hook(ignore).hooks_dict_ref(),
        "custom": custom,
        "ctx": custom.grad_fn,
        "first_saved": first_saved,
        "second_saved": second_saved,
        "slices_node": sliced.grad_fn,
        "hooked": hooked,
        "hooked_saved": hooked.grad_fn._raw_saved_self,
        "packed": packed,
        "unpack": ignore,
    }
