"""Programs with a known answer: see tests/cases/README.md."""

import shutil

import pytest

from harness import ROOT, thorough
from known_cases import CASES, NAMES, check_diagnosis, check_fault_is_gone, expectation
from nursery import workspace_in

# What each report must say to answer the question that brings its user to caulk.
ANSWERS = {
    # "Won't .item() break the gradient?"
    "per-sample-batches": [
        "`total_loss` holds 16 graphs with their activations",
        "do not use .item()",
        "differentiated at train.py:28",
        "(criterion(prediction, labels[i]) / BATCH).backward()",
    ],
    # "Why does the sum have history after backward?"
    "rnn-running-loss": [
        "`total_loss` keeps the autograd graph of every step",
        "saved tensors but not its nodes",
        "no count of tensor bytes shows them",
        "total_loss += loss.item()",
    ],
    # "Why does .detach().numpy() leak with BCELoss, but not with my own loss, and not with .item()?"
    "autoencoder-history": [
        "4 B array in `history` keeps a 1.0 MB storage",
        "binary_cross_entropy made that storage",
        "its own .mean() gets a new, small storage",
        "history.append(loss.item())",
    ],
    # "Why does the first batch fit and the second not? Why doesn't empty_cache help?"
    "translator-second-batch": [
        "retain_graph=True",
        "no second backward pass follows",
        "`output` and `loss`",
        "through the next forward pass",
        "optimizer state is new since step 1",
        "empty_cache() cannot help",
    ],
    # "Is the jump after the first step a leak?"
    "adam-first-step": ["is no leak", "6.1 MB of gradients", "12.2 MB of Adam's state", "zero_grad()", "del optimizer"],
    # "Why does each new model leave memory behind?"
    "rolling-window-models": ["each Forecaster in `ensemble`", "activation in `_scores`", "self._scores = torch.bmm"],
}


# Each of these is slow, or repeats a cause, a kind of holder and a shape of loop that a quicker test has.
THOROUGH = {
    "healthy/float-history",
    "healthy/lightning-plain",
    "healthy/profiled-in-windows",
    "healthy/replay-window",
    "healthy/thread-per-request-classifier",
    "healthy/two-heads",
    "own/accelerate-curriculum-state",
    "own/annealed-filter-memo",
    "own/audit-trail-slots",
    "own/averaged-score-model",
    "own/buffered-log-and-drift",
    "own/compiled-rank-watcher",
    "own/compiled-thawing-backbone",
    "own/completion-server-cache",
    "own/dead-units-probe",
    "own/defect-metrics-reset",
    "own/gradient-balance-board",
    "own/late-rollback-closures",
    "own/molecule-distance-cache",
    "own/pendulum-epoch-error",
    "own/rainfall-rank-metric",
    "own/rent-residual-frames",
    "own/reranker-sessions",
    "own/ring-critic-penalty",
    "own/seismic-onsets-default",
    "own/site-folds-schedulers",
    "own/thermostat-reinforce",
    "own/trainer-logged-logits",
    "wild/adversarial-inputs-autocast",
    "wild/architecture-search-traced",
    "wild/autoencoder-two-ranks",
    "wild/blob-segmentation",
    "wild/captioner-cached-error",
    "wild/character-lstm",
    "wild/churn-folds-accelerate",
    "wild/coupling-flow",
    "wild/gan-image-pool",
    "wild/gridworld-actor-critic",
    "wild/heat-surrogate-online",
    "wild/item-retrieval-ranks",
    "wild/kernel-regression",
    "wild/keyword-spotter-prefetch",
    "wild/lesion-masks-lightning",
    "wild/mean-teacher-streams",
    "wild/multilabel-tagger",
    "wild/packed-frames-classifier",
    "wild/preemptible-trials-signals",
    "wild/profiled-regression",
    "wild/prompted-teacher-distill",
    "wild/query-intent-workers",
    "wild/ranking-context-timers",
    "wild/review-sentiment-bert",
    "wild/robot-episodes-workers",
    "wild/saliency-monitor",
    "wild/scene-views-open-images",
    "wild/sensor-forecast",
    "wild/sequence-encoder-drift",
    "wild/smooth-classifier",
    "wild/spectrogram-denoiser",
    "wild/stuck-neuron-robustness",
    "wild/tile-export-futures",
    "wild/two-domain-classifier",
    "wild/two-task-network",
    "wild/voice-uploads-descriptors",
}
# Beside the core cases, one for each thing that capture reads out of Python's or PyTorch's private structures.
VERSION_SENSITIVE = {
    "own/damped-activation-gradients",  # the context of a custom function
    "own/keyword-noise-mixing",  # the iterator of a running loop
    "own/packet-staging-malloc",  # malloc's callers
    "own/sparse-rounds-masks",  # hooks
    "own/tracking-generator",  # the frame of a generator
    "wild/embedding-service-shutdown-waiters",  # tasks and their coroutines
    "wild/multiscale-super-resolution",  # the collector's lists
}
# These are also run unwatched and fixed; with --thorough, all are.
COMPARED = {"core/per-sample-batches"}
# These get a process of their own from `caulk run`; with --thorough, all do. The last needs a collector as it comes.
LAUNCHED = {*COMPARED, "core/adam-first-step", "core/rnn-running-loss", "wild/multiscale-super-resolution"}


def case(name):
    """Tests of one case go to one worker, where they share its run."""
    marks = [pytest.mark.xdist_group(name)]
    if name in THOROUGH:
        marks.append(pytest.mark.thorough)
    if name in VERSION_SENSITIVE or name.startswith("core/"):
        marks.append(pytest.mark.versions)
    return pytest.param(name, marks=marks)


@pytest.fixture(scope="session")
def watched(tmp_path_factory, pytestconfig):
    runs = {}

    def watch(name):
        if name not in runs:
            workspace = workspace_in(
                tmp_path_factory.mktemp("case"), pytestconfig, may_skip_import=name not in LAUNCHED
            )
            shutil.copytree(CASES / name, workspace.folder, dirs_exist_ok=True)
            runs[name] = workspace, workspace.watch("train.py")
        return runs[name]

    return watch


def check_amounts(run, expect):
    for key in expect.get("compare", []):
        assert run.faults[0][key] == pytest.approx(expect[key], rel=0.25)
    growth = run.report["growth"]
    takes_bytes = expect["verdict"] == "growing" and run.faults[0]["cause"] != "handles-kept"
    assert (growth["bytes_per_step"] > 0) == takes_bytes
    if "bytes_per_step" in expect.get("compare", ["bytes_per_step"]):
        assert growth["unexplained_per_step"] <= 0.1 * growth["bytes_per_step"]


@pytest.mark.parametrize("name", [case(name) for name in NAMES])
def test_case(name, watched, pytestconfig):
    workspace, run = watched(name)
    expect = expectation(name)
    check_diagnosis(run, expect)
    check_amounts(run, expect)
    if name in COMPARED or pytestconfig.getoption("thorough"):
        assert run.stdout.splitlines()[-1] == workspace.python("train.py").stdout.splitlines()[-1]
        if expect["causes"]:
            check_fault_is_gone(run.faults[0], workspace.watch("fixed.py"))


@pytest.mark.parametrize("name", [case(f"core/{name}") for name in ANSWERS])
def test_report_answers_the_question(name, watched):
    _, run = watched(name)
    for words in ANSWERS[name.removeprefix("core/")]:
        assert words in run.prose


@pytest.mark.parametrize("name", [case("wild/multiscale-super-resolution")])
def test_cycles_of_one_kind_are_one_group(name, watched):
    """Which object of a cycle has the lowest address must not decide where its path starts."""
    _, run = watched(name)
    assert "`descend` closures refer to themselves" in run.prose
    assert run.faults[0]["holders"][0].startswith("(unreachable) function")


@pytest.mark.skips_import
@pytest.mark.parametrize("period", [thorough(23), thorough(40), 67, thorough(83), thorough(110), thorough(150)])
def test_tensor_garbage_is_found_whenever_the_collector_runs(workspace, period):
    """The first collections come just before the first full censuses, which then find nothing."""
    run = workspace.diagnose(f"""
import gc, torch

class Batch:
    def __init__(self):
        self.pixels = torch.ones(150_000)
        self.owner = self

gc.disable()
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(900):
    model(Batch().pixels[:8]).backward()
    optimizer.step()
    if step in (5, 10, 18) or step % {period} == 0:
        gc.collect()
""")
    assert run.report["verdict"] == "steady"
    assert [(fault["severity"], fault["cause"]) for fault in run.faults] == [("waste", "cycle-uncollected")]


@pytest.mark.thorough
def test_a_long_call_leaves_the_search_for_lines_its_budget(workspace):
    run = workspace.diagnose("""
        import hashlib, time, torch

        model = torch.nn.Linear(64, 256)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        warmed, outputs = [], []
        for step in range(300):
            output = model(torch.ones(128, 64))
            output.mean().backward()
            optimizer.step()
            if step < 3:
                warmed.append(output.detach())
            if step == 5:  # the line that adds to `warmed` is still being sought
                end = time.process_time() + 9
                while time.process_time() < end:
                    hashlib.pbkdf2_hmac("sha256", b"", b"", 200_000)
            if step > 30:
                outputs.append(output.detach())
    """)
    assert run.faults[0]["kept_at"]["code"] == "outputs.append(output.detach())"
    assert not run.faults[0]["kept_at_inferred"]


@pytest.mark.skips_import
@pytest.mark.parametrize(
    ("name", "loop", "shorter", "steps"),
    [
        ("rnn-running-loss", "range(150)", "range(20)", 20),
        thorough("autoencoder-history", "range(120)", "range(20)", 20),
        thorough("rolling-window-models", "range(30)", "range(8)", 40),
    ],
)
def test_a_few_steps_are_enough(workspace, name, loop, shorter, steps):
    run = workspace.diagnose((CASES / "core" / name / "train.py").read_text().replace(loop, shorter))
    assert run.report["steps"] == steps
    check_diagnosis(run, expectation(f"core/{name}"))


@pytest.mark.thorough
def test_the_example(workspace):
    run = workspace.watch(ROOT / "examples" / "running_loss.py")
    assert run.report["verdict"] == "growing"
    assert [(fault["cause"], fault["fix"]) for fault in run.faults] == [("graph-accumulated", "total += loss.item()")]
    assert "`caulk fix" in run.prose


@pytest.mark.parametrize("name", [case("wild/lesion-masks-lightning")])
def test_an_accepted_holder_may_name_the_way_to_self(name, watched):
    workspace, run = watched(name)
    assert run.faults[0]["holders"][0].startswith("self.val_outputs")
    workspace.write("accepting.toml", '[tool.caulk]\naccept = [{ holder = "_datahook_selector" }]\n')
    assert workspace.caulk("report", "--fail-on", "leak", "--config", "accepting.toml").status == 0
