"""The programs with a known answer get the same diagnosis when their tensors are on a simulated card."""

import shutil

import pytest

from harness import thorough
from known_cases import CASES, NAMES, check_diagnosis, expectation
from simulated import PROGRAMS, needs_cuda_build, simulate

pytestmark = needs_cuda_build

OF_THE_HOST = {
    "core/autoencoder-history": "an array cannot keep a storage on a card",
    "healthy/worker-pipeline": "a forked worker cannot use a card",
    "wild/autoencoder-two-ranks": "only rank 0 is simulated",
    "wild/item-retrieval-ranks": "the holes are in malloc's heap",
    "wild/mean-teacher-streams": "a forked worker cannot use a card",
    "wild/query-intent-workers": "a forked worker cannot use a card",
    "wild/review-sentiment-bert": "its .cpu() copies the slice, which ends the leak",
    "wild/robot-episodes-workers": "a forked worker cannot use a card",
    "wild/sequence-encoder-drift": "its .cpu() copies the slice, which ends the leak",
}
MOVED_BY_FRAMEWORK = {"healthy/lightning-plain"}
ALWAYS = {"core/per-sample-batches", "core/rolling-window-models", "healthy/replay-window", "wild/saliency-monitor"}
ON_CARD = [name for name in NAMES if not name.startswith("own/") and name not in OF_THE_HOST]


@pytest.mark.parametrize("name", [name if name in ALWAYS else thorough(name) for name in ON_CARD])
def test_case_on_the_card(workspace, monkeypatch, name):
    shutil.copytree(CASES / name, workspace.folder, dirs_exist_ok=True)
    shutil.copy(PROGRAMS / "card_by_default.py", workspace.folder)
    script = workspace.folder / "train.py"
    # The answers are line numbers, so the import shares the first line.
    start = "" if name in MOVED_BY_FRAMEWORK else "import card_by_default; "
    script.write_text(start + script.read_text().replace('"cpu"', '"cuda"').replace("cpu=True", "cpu=False"))
    # PyTorch never frees the cuDNN plans of a thread that has ended: a true leak, which the CPU does not have.
    if name == "healthy/thread-per-request-classifier":
        monkeypatch.setenv("TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT", "-1")
    # cuBLAS's workspaces on an H100 are larger than all that this program has.
    run = simulate(workspace, "h100" if name == "core/per-sample-batches" else "rtx-4090", "--to-end", "train.py")
    assert run.simulated["needed"] > 0
    check_diagnosis(run, expectation(name))
