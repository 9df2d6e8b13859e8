"""The diffs of `caulk fix` apply, and carry no secret that they can do without. All values here are made up."""

import random
import shutil
import subprocess

import pytest

from caulk.fix.diffs import Change, Version, answer


def diffs(before, after, name=b"a.py"):
    versions = (Version(text, text.replace(b"madeup", b"***")) for text in (before, after))
    return answer(iter([Change(name, *versions)]))


def test_a_diff_has_the_form_that_git_takes():
    assert diffs(b"1\n2\n3\r\n4\n5\n6\n7", b"1\n2\nthree\r\n4\n5\n6\n7\n", b"my model/a.py")["brief.diff"] == (
        b"--- a/my model/a.py\t\n+++ b/my model/a.py\t\n@@ -2,3 +2,3 @@\n 2\n-3\r\n+three\r\n 4\n"
        b"@@ -6,2 +6,2 @@\n 6\n-7\n\\ No newline at end of file\n+7\n"
    )
    assert diffs(b"", b"x\n", b'a"\n.py')["exact.diff"] == (
        b'--- "a/a\\042\\012.py"\n+++ "b/a\\042\\012.py"\n@@ -0,0 +1,1 @@\n+x\n'
    )
    assert diffs(b"x\n", b"x\n")["exact.diff"] == b""


@pytest.mark.parametrize(("encoding", "word"), [("latin-1", "größe"), ("shift_jis", "損失"), ("utf-8", "größe")])
def test_letters_are_shown_as_python_reads_them(encoding, word):
    made = diffs(*(f"# coding: {encoding}\n{word} = {n}\n".encode(encoding) for n in (1, 2)))
    assert f"+{word} = 2\n".encode(encoding) in made["exact.diff"]
    assert f"+{word} = 2\n".encode() in made["shown.diff"]


@pytest.mark.parametrize(
    ("lines", "is_needed"),
    [
        ("a madeup old b c", False),
        ("a old b madeup c", False),
        ("madeup old b madeup old", False),
        ("a old madeup b", True),
        ("a old,madeup b", True),
    ],
)
def test_a_secret_stays_only_where_git_needs_it(lines, is_needed):
    before = lines.replace(" ", "\n").encode() + b"\n"
    made = diffs(before, before.replace(b"old", b"new"))
    assert (b"madeup" in made["exact.diff"], bool(made["secrets"])) == (is_needed, is_needed)
    assert b"madeup" not in made["shown.diff"] + made["brief.diff"]


@pytest.mark.parametrize("command", [["git", "apply"], ["patch", "-p1", "--fuzz=0", "--force"]])
def test_a_diff_turns_any_text_into_any_other(tmp_path, command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    rng, diff, wanted = random.Random(1), b"", {}
    for number in range(500):
        lines = [rng.choice([b"a\n", b"b\r\n", b"madeup\n", b"%d\n" % n]) for n in range(rng.randrange(1, 20))]
        changed = (rng.choice([b"", b"c\n", line + b"c\n"]) if rng.random() < 0.2 else line for line in lines)
        before, after = b"".join(lines), b"".join(changed) + rng.choice([b"", b"", b"end"]) or b"c\n"
        (tmp_path / str(number)).write_bytes(before)
        wanted[str(number)] = after
        diff += diffs(before, after, b"%d" % number)["exact.diff"]
    subprocess.run(command, input=diff, cwd=tmp_path, check=True)
    assert {name: (tmp_path / name).read_bytes() for name in wanted} == wanted
