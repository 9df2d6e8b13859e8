"""Gives a test's program a make-believe cuda:0. Import it before torch, with the built libraries on LD_LIBRARY_PATH."""

import ctypes
import os
from pathlib import Path

MB = 1_000_000
LISTS_OWN_PID, LISTS_HOST_PID, LISTS_NO_SIZE = range(3)


class Card(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("total", "own", "others", "listing", "calls")]


driver = ctypes.CDLL("libcuda.so.1")
card = Card.in_dll(driver, "card")


def plug_in(total, context, others, listing):
    card.total, card.own, card.others, card.listing = total, context, others, listing


def take_outside_pytorch(size):
    driver.card_take(ctypes.c_size_t(size))


def figure(library, name):
    return ctypes.c_size_t.in_dll(library, name).value


def torch_library(name):
    import torch

    return ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / name))


def use_copied_allocator(total, context=30 * MB, others=0, listing=LISTS_OWN_PID):
    """From here on every CPU tensor is reported as cuda:0's. Imports torch."""
    plug_in(total, context, others, listing)
    allocator = ctypes.CDLL("libc10_stand_in.so")
    error_type = ctypes.c_char.in_dll(torch_library("libtorch_python.so"), "_ZTIN3c1016OutOfMemoryErrorE")
    ctypes.c_void_p.in_dll(allocator, "allocator_error_type").value = ctypes.addressof(error_type)
    allocator.allocator_install(torch_library("libtorch_cpu.so")._ZN5torch8autograd25get_current_graph_task_idEv)
    return allocator


def use_real_allocator(total, context=30 * MB, others=0, listing=LISTS_OWN_PID):
    """Lets a CUDA build's torch.empty(device="cuda") work. Imports torch."""
    plug_in(total, context, others, listing)
    runtime = ctypes.CDLL("libstand_in_runtime.so", os.RTLD_GLOBAL)
    import torch

    torch.cuda.init()
    return runtime


def serve_cpu_tensors_too():
    """After use_real_allocator: puts CPU tensors in its blocks, so that a model can train in them."""
    allocator = ctypes.c_void_p.in_dll(torch_library("libc10_cuda.so"), "_ZN3c104cuda20CUDACachingAllocator9allocatorE")
    ctypes.CDLL("libc10_stand_in.so").allocator_install_real(allocator)


def relabel_as_cuda(tensor):
    """Makes the storage of a CPU tensor say cuda:0, though no allocator reported it. No kernel may use it after."""
    storage = tensor.untyped_storage()
    words = (ctypes.c_size_t * 12).from_address(storage._cdata)
    device = list(words).index(storage.nbytes(), 3) - 1
    ctypes.c_uint16.from_address(storage._cdata + 8 * device).value = 1
    return tensor
