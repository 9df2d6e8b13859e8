"""Trees, tables of lists and linked blocks: what grows in many places is one leak, and its healthy twin is none."""

import platform

import pytest

import nursery
from harness import kept_at, marked_line, thorough
from loops import program, watch

pytestmark = nursery.shares_the_nursery

TREE = """
import random
random.seed(1)
class Node:
    def __init__(self):
        self.left = self.right = None
        self.value = torch.ones(20_000)
root = Node()
"""
PLANT = """at = root
    while getattr(at, side := random.choice(["left", "right"])): at = getattr(at, side)
    setattr(at, side, Node())"""
TRIE = "import random\nrandom.seed(1)\nroot = {}"
SPELL = """at = root
    for letter in random.choices("abcd", k={letters}): at = at.setdefault(letter, {{}})
    at["state"] = torch.ones(20_000)"""
SAMPLED = """for sample in draw.integers(2000, size=64).tolist():
        own = seen[sample]
        own.append(numpy.ones(100))  # keeps"""

HEALTHY = {
    "a tree that is replaced": program(f"root = root if step % 40 else Node()\n    {PLANT}", TREE, steps=400),
    "bounded queues in nested tables": program(
        'tables["ab"[step % 2]]["abcde"[step % 5]]["a"].append(torch.ones(20_000))',
        'tables = {i: {j: {"a": collections.deque(maxlen=90)} for j in "abcde"} for i in "ab"}',
        steps=400,
    ),
    "bounded queues for each sample": program(
        SAMPLED,
        "draw = numpy.random.default_rng(0)\nseen = collections.defaultdict(lambda: collections.deque(maxlen=50))",
        steps=400,
    ),
    "a list for each epoch, emptied after it": program(
        "step % 50 or [old.clear() for old in epochs.values()]\n"
        "    epochs.setdefault(step // 50, []).append(torch.ones(9000))",
        "epochs = {}",
        steps=400,
    ),
    "conversations that end": program(
        "talks.setdefault(who := random.randrange(20), []).append(torch.ones(9000))\n"
        "    if len(talks[who]) == 5: del talks[who]",
        "import random\nrandom.seed(0)\ntalks = {}",
        steps=400,
    ),
    "a trie of few words": program(SPELL.format(letters=3), TRIE, steps=1000),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_tree_or_table_that_is_bounded_is_steady(workspace, name):
    run = watch(workspace, HEALTHY[name])
    assert (run.report["verdict"], run.faults) == ("steady", [])


@pytest.mark.parametrize(("body", "before"), [(PLANT, TREE), (SPELL.format(letters=8), TRIE)], ids=["tree", "trie"])
def test_a_tree_is_one_leak_under_the_name_of_its_root(workspace, body, before):
    run = watch(workspace, program(body, before, steps=400))
    (leak,) = run.report["findings"]
    assert (leak["cause"], leak["holders"][0].split("[")[0].split(".")[0]) == ("tensors-stored", "root")
    assert "`root` keeps more and more tensors" in run.prose
    assert leak["bytes_per_step"] == pytest.approx(80_000, rel=0.1)


@pytest.mark.parametrize("table", ["collections.defaultdict(list)", "[[] for _ in range(2000)]"])
def test_lists_for_each_sample_are_one_leak_with_its_line(workspace, table):
    source = program(SAMPLED, f"draw = numpy.random.default_rng(0)\nseen = {table}", steps=400)
    run = watch(workspace, source)
    (leak,) = run.report["findings"]
    assert (leak["cause"], leak["holders"][0]) == ("objects-stored", "seen[*][*]")
    assert kept_at(leak) == marked_line(source, "keeps")
    assert "inferred" not in run.prose
    assert leak["bytes_per_step"] == pytest.approx(64 * 950, rel=0.1)


@pytest.mark.parametrize(
    ("item", "join"), [("torch.ones(20_000)", "torch.cat"), ("numpy.ones(10_000)", "numpy.concatenate")]
)
def test_a_list_that_is_joined_now_and_then_is_a_leak(workspace, item, join):
    source = program(f"kept.append({item})  # keeps\n    if len(kept) == 50: kept = [{join}(kept)]", steps=400)
    (leak,) = watch(workspace, source).faults
    assert (leak["holders"][0], kept_at(leak)) == ("kept[*]", marked_line(source, "keeps"))
    assert leak["bytes_per_step"] == pytest.approx(80_000, rel=0.1)


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("banks = [[], []]", "bank = banks[step % 2]; bank.append(torch.ones(25_000))"),
        ("banks = {key: [] for key in 'abc'}", "bank = banks['abc'[step % 3]]; bank.append(torch.ones(25_000))"),
        (
            "import types; banks = [types.SimpleNamespace(log=[]) for _ in range(2)]",
            "for bank in banks: bank.log.append(torch.ones(12_500))",
        ),
    ],
)
def test_a_member_that_a_variable_also_names_is_counted_once(workspace, before, body):
    (leak,) = watch(workspace, program(body, before)).faults
    assert leak["holders"][0].startswith("banks[")
    assert leak["bytes_per_step"] == pytest.approx(100_000, rel=0.1)


def test_a_list_is_not_taken_for_the_bounded_queue_beside_it(workspace):
    body = "kept.append(torch.ones(25_000)); logs[1].append(torch.ones(2_500))"
    (leak,) = watch(workspace, program(body, "logs = [kept, collections.deque(maxlen=1000)]")).faults
    assert (leak["holders"][0], leak["bytes_per_step"]) == ("kept[*]", pytest.approx(100_000, rel=0.1))


LAYERS = """
class Layer(torch.nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.seen = []
        self.left, self.right = (Layer(depth - 1), Layer(depth - 1)) if depth else (None, None)
    def forward(self):
        self.seen.append(torch.ones(500))  # keeps
        if self.left: self.left(), self.right()
net = Layer(3)
"""


def test_lists_in_nested_layers_are_not_taken_for_a_tree(workspace):
    source = program("net()", LAYERS, steps=400)
    run = watch(workspace, source)
    (leak,) = run.faults
    assert kept_at(leak) == marked_line(source, "keeps")
    assert ".seen` keeps more and more tensors" in run.prose


BLOCKS = """
class Block:
    def __init__(self, previous):
        self.items, self.previous = [], previous
last = Block(None)
"""


@pytest.mark.parametrize("item", ["torch.ones(20_000)", "numpy.ones(10_000)"])
@pytest.mark.parametrize("steps", [400, thorough(1500)])
def test_linked_blocks_that_fill_in_turn_are_a_leak(workspace, item, steps):
    body = f"last.items.append({item})\n    if len(last.items) == 60: last = Block(last)"
    run = watch(workspace, program(body, BLOCKS, steps=steps))
    (leak,) = run.faults
    assert leak["holders"][0].startswith("last.previous")
    assert leak["bytes_per_step"] == pytest.approx(80_000, rel=0.2)  # the older blocks gain only once in 60 steps


@pytest.mark.parametrize(
    "store", ["globals()[f'batch_{step}'] = torch.ones(25_000)", "globals()[f'batch_{step}'] = [numpy.ones(12_500)]"]
)
def test_ever_more_variables_are_a_leak_of_the_line_that_makes_them(workspace, store):
    source = program(f"{store}  # keeps")
    [fault] = watch(workspace, source).faults
    assert (fault["cause"], kept_at(fault)) == ("objects-stored", marked_line(source, "keeps"))
    assert fault["holders"][0].startswith("batch_")
    assert fault["bytes_per_step"] == pytest.approx(100_000, rel=0.1)


LOAD = """spec = importlib.util.spec_from_file_location(f"plugin{step}", os.path.abspath("plugin.py"))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)  # keeps
    spec.loader.exec_module(module)"""


def test_a_file_that_is_loaded_under_ever_new_names_is_a_leak_of_sys_modules(workspace):
    workspace.write("plugin.py", "import torch\nTABLE = torch.ones(25_000)\n")
    source = program(LOAD, "import importlib.util")
    run = watch(workspace, source)
    [fault] = run.faults
    assert kept_at(fault) == marked_line(source, "keeps")
    assert "`sys.modules` gains more and more modules" in run.stderr
    assert fault["bytes_per_step"] == pytest.approx(100_000, rel=0.1)


def test_a_trickle_that_is_found_does_not_hide_a_flood_that_is_not(workspace):
    body = "globals()[f'batch_{step}'] = torch.ones(25_000)\n    kept.append(torch.ones(200))"
    flood, trickle = watch(workspace, program(body)).faults
    assert flood["bytes_per_step"] == pytest.approx(100_000, rel=0.1)
    assert trickle["holders"] == ["kept[*]"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs oneDNN")
def test_tensors_without_a_storage_belong_to_their_list(workspace):
    [fault] = watch(workspace, program("kept.append(torch.ones(25_000).to_mkldnn())")).faults
    assert fault["holders"] == ["kept[*]"]
    assert fault["bytes_per_step"] == pytest.approx(100_000, rel=0.1)
