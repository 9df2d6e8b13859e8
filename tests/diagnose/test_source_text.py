"""The user's code is quoted as Python read it, and a fix that is printed as code is code."""

import ast
import ctypes
import random
import subprocess

import pytest

import nursery
from harness import ROOT, kept_at, thorough

pytestmark = nursery.shares_the_nursery

LOOP = """\
import torch
model = torch.nn.Sequential(*[torch.nn.Linear(8, 8) for _ in range(8)])
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
{total}, count = 0, 0
for step in range(40):
    loss = model(torch.ones(4, 8)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    {line}
"""


@pytest.mark.skips_import
@pytest.mark.parametrize(
    ("encoding", "newline", "word"),
    [
        thorough("cp1251", "\n", "сумма"),
        ("shift_jis", "\r\n", "表示"),
        thorough("utf-8", "\r", "größe"),
        ("utf-8-sig", "\r\n", "π"),
    ],
)
def test_a_file_is_decoded_as_python_decodes_it(workspace, encoding, newline, word):
    line = f"{word} += loss  # {word}"
    header = "#\n" if encoding == "utf-8-sig" else f"# coding: {encoding}\n"
    source = header + LOOP.format(total=word, line=line)
    (workspace.folder / "train.py").write_bytes(source.replace("\n", newline).encode(encoding))
    [fault] = workspace.watch("train.py").faults
    assert (kept_at(fault), fault["kept_at"]["code"], fault["fix"]) == ("train.py:11", line, f"{word} += loss.item()")


def test_an_interrupt_that_arrives_during_the_decoding_reaches_the_program(workspace):
    workspace.write("train.py", LOOP.format(total="total", line="pass") + "print('went on')")
    interrupt = "import importlib.util as util, signal; util.decode_source = lambda _: signal.raise_signal(2) or ''"
    run = nursery.run(workspace, prelude=f"{interrupt}; signal.signal(2, signal.default_int_handler)")
    assert (run.stdout, run.stderr.splitlines()[-1]) == ("", "KeyboardInterrupt")


@pytest.mark.skips_import
@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("count += 1; total += loss; step += 0", "count += 1; total += loss.item(); step += 0"),
        thorough("if step: total += loss", "if step: total += loss.item()"),
        ("total = (\n        total  # so far\n        + loss\n    )", "total = (total + loss).detach()"),
        thorough("total += loss if step % 5 else 0", "detach what goes into `total`"),
        thorough("total += loss * len(dict(password='abc'))", "detach what goes into `total`"),
    ],
)
def test_a_fix_is_the_whole_statement_or_is_in_words(workspace, line, fix):
    [fault] = workspace.diagnose(LOOP.format(total="total", line=line)).faults
    assert fault["fix"] == fix


@pytest.fixture(scope="module")
def rewrite(tmp_path_factory):
    """tests/diagnose/rewrites.c, which makes one of the rewrites in a line of some source."""
    library = tmp_path_factory.mktemp("rewrites") / "rewrites.so"
    base = [f"src/base/{name}.c" for name in ("arena", "mem_heap", "python", "text", "vec")]
    sources = ["tests/diagnose/rewrites.c", "src/diagnose/rewrite.c", "src/diagnose/source.c", *base]
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Isrc", *sources, "-o", library], cwd=ROOT, check=True)
    function = ctypes.CDLL(str(library)).rewritten
    function.restype = ctypes.c_char_p
    return lambda kind, source, line: (function(kind.encode(), source.encode(), line) or b"").decode()


OPERANDS = ["loss", "out.loss", "w[0:1, ::2]", "1e-3", "2", "';#)'", "f'{a!r:>{w}};'", "größe", "'''a\nb'''"]
FORMS = [
    *["{} + {}", "{} * {}", "-{}", "{} ** {}", "({})", "f({}, k={})", "f(*{})", "x[{}]", "({}).mean()", "{} < {}"],
    *["{} if {} else {}", "{} or {}", "not {}", "lambda a, b={}: {}", "(y := {})", "[{}]", "({}, {})", "{{'a': {}}}"],
    *["(\n  {},  # it's; (\n)", "f(\n  {},\n  {},\n)", "({} # c\n + {})", "{} \\\n + {}", "f({} for i in {})"],
]
STORES = [
    *["total += {}", "total = total + {}", "total: float = total + {}", "total = last = {}", "total, n = {}, {}"],
    *["self.total[{}] -= {}", "total.append({})", "total.append(*{})", "total.append({} for i in x)", "total = {}, {}"],
    *["self.total = {}", "({}).backward({}, retain_graph={})", "g = grad(retain_graph={}, x={})", "total.add_({})"],
]
OTHERS = ["n += {}", "print({})", "z = {}", "pass", "z: int = {}"]
HEADERS = ["", "", "", "if {}: ", "for i in {}: ", "with {} as c: ", "while {}: ", "if a: pass\nelse: "]


def filled(dice, form, depth=2):
    def expression():
        return filled(dice, dice.choice(FORMS), depth - 1) if dice.random() < 0.35 * depth else dice.choice(OPERANDS)

    return form.format(*(expression() for _ in range(3)))


def is_tensor_on_every_path(node):
    if isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare)):
        operands = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        return all(isinstance(operand, ast.Constant) or is_tensor_on_every_path(operand) for operand in operands)
    return isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call))


def call(node, method):
    return ast.Call(ast.Attribute(node, method, ast.Load()), [], [])


def make_by_ast(kind, statement):
    """The same rewrite, made on the tree of the one statement that it concerns."""
    if kind == "keyword":
        statement.value.keywords = [keyword for keyword in statement.value.keywords if keyword.arg != "retain_graph"]
    elif kind == "local":
        [target] = statement.targets
        assert ast.unparse(target) == "self.total"
        statement.targets = [ast.Name("total", ast.Store())]
    elif kind == "no_grad":
        return ast.With([ast.withitem(call(ast.Name("torch", ast.Load()), "no_grad"))], [statement])
    elif isinstance(statement, ast.Expr):
        [value] = statement.value.args
        assert is_tensor_on_every_path(value)
        statement.value.args = [call(value, "detach")]
    else:
        assert len(getattr(statement, "targets", [])) <= 1
        assert is_tensor_on_every_path(statement.value)
        statement.value = call(statement.value, "detach")
    return statement


def without_first_summand(node):
    if isinstance(node.left, ast.Name):
        assert (node.left.id, type(node.op)) == ("total", ast.Add)
        return node.right
    return ast.BinOp(without_first_summand(node.left), node.op, node.right)


def term_of(statement):
    return statement.value if isinstance(statement, ast.AugAssign) else without_first_summand(statement.value)


@pytest.mark.parametrize("kind", ["detach", "backward", "keyword", "local", "no_grad"])
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_any_fix_parses_and_changes_one_thing(rewrite, kind):
    dice, made = random.Random(kind), 0
    for _ in range(2500):
        parts = [filled(dice, dice.choice(OTHERS)) for _ in range(dice.choice([0, 0, 1, 2]))]
        place = dice.randint(0, len(parts))
        parts.insert(place, filled(dice, dice.choice(STORES)))
        source = filled(dice, dice.choice(HEADERS)) + "; ".join(parts) + dice.choice(["", ";", "  # a; b = ("])
        first = 2 if "else: " in source and source.startswith("if a: pass") else 1
        fix = rewrite(kind, source, dice.randint(first, source.count("\n") + 1))
        try:
            tree = ast.parse(source)
        except SyntaxError:
            continue
        if not fix:
            continue
        made += 1
        body = getattr(tree.body[0], "body", tree.body)
        if kind == "backward":
            body[place] = ast.Expr(call(term_of(body[place]), "backward"))
        else:
            body[place] = make_by_ast(kind, body[place])
        assert ast.dump(ast.parse(fix)) == ast.dump(tree), f"{source!r} became {fix!r}"
    assert made >= 10
