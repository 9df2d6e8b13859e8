"""A CUDA build of PyTorch on the bare card. The checks are in beneath_checks.py."""

import importlib.util
import re
import subprocess
from pathlib import Path

import pytest

from card.on_card import HAS_CUDA_BUILD, LIBRARY, TORCH_LIBRARIES, environment
from harness import thorough

pytestmark = pytest.mark.skipif(not HAS_CUDA_BUILD, reason="this PyTorch is not a CUDA build")

OPERATORS = ["kernels_that_ask_about_the_card", "convolutions", "attention", "recurrent_layers", "other_libraries"]
ALLOCATOR = ["full_card", "reserve_returns", "pinned_memory_and_streams"]

# The real libraries answer these without a device.
NEEDS_NO_DEVICE = r".*(Version|GetProperty|ErrorString)"
# A program never gets this far, because the routine's first call is refused.
AFTER_A_REFUSAL = r"cusparse(Lt.*|SpGEMM_(compute|copy)|.(bsrs[vm]2_(analysis|solve|zeroPivot)|csrgeam2(Nnz)?))"


@pytest.fixture
def check(workspace):
    def run(spec, names, **variables):
        workspace.env.pop("CUDA_VISIBLE_DEVICES", None)
        workspace.env |= environment(workspace.folder, spec) | variables
        done = workspace.python(Path(__file__).with_name("beneath_checks.py"), *names)
        assert (done.status, done.stdout.split()) == (0, names)
        assert "Could not load symbol" not in done.stderr
        return re.findall(r"caulk: the simulated card does not support (\w+)", done.stderr)

    return run


@pytest.mark.versions
def test_pytorch_works_on_the_card(check):
    names = ["properties", "two_cards", *ALLOCATOR, "graphs", *OPERATORS, "one_rank_of_eight", "refusals"]
    assert check("rtx-4090,count=2", names) == ["cudaIpcGetMemHandle", "cudaGraphCreate"]


@pytest.mark.parametrize("spec", ["h100", thorough("a100-40gb"), thorough("b200"), thorough("rtx-5090")])
def test_other_generations(check, spec):
    assert check(spec, OPERATORS) == []


@pytest.mark.versions
@pytest.mark.parametrize("setting", ["expandable_segments:True", "backend:cudaMallocAsync"])
def test_other_allocators(check, setting):
    assert check("t4", ALLOCATOR, PYTORCH_CUDA_ALLOC_CONF=setting) == []


@pytest.mark.thorough
def test_the_old_interface_to_convolutions(check):
    assert check("a100-40gb", ["convolutions"], TORCH_CUDNN_V8_API_DISABLED="1") == []


@pytest.mark.thorough
def test_triton(check, tmp_path):
    caches = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor"), "TRITON_CACHE_DIR": str(tmp_path / "triton")}
    assert check("l4", ["compiled"], TORCHINDUCTOR_COMPILE_THREADS="1", **caches) == []


@pytest.mark.thorough
@pytest.mark.skipif(not importlib.util.find_spec("bitsandbytes"), reason="bitsandbytes is not installed")
def test_bitsandbytes(check):
    assert check("l4", ["quantised"]) == []


@pytest.mark.versions
def test_every_call_of_pytorchs_has_an_answer():
    def names(kind, *files):
        listing = subprocess.run(["nm", "-D", kind, *files], capture_output=True, text=True, check=True).stdout
        return set(re.findall(r" ((?:__)?(?:cu(?!File)[A-Z]|cuda[A-Z]|cublas|cudnn|cufft|cus[op]|nccl)\w+)", listing))

    called = names("--undefined-only", *TORCH_LIBRARIES.glob("lib[tc]*.so"))
    assert len(called) > 300
    missing = called - names("--defined-only", LIBRARY)
    assert [name for name in missing if not re.fullmatch(f"{NEEDS_NO_DEVICE}|{AFTER_A_REFUSAL}", name)] == []
