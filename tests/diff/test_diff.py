"""`caulk diff`. test_diff.c has the finer points of matching."""

import json
import pickle
import shutil

import pytest

from harness import CAULK
from made_up_snapshots import leaking

pytestmark = pytest.mark.xdist_group("recordings")

NO_WORSE, TROUBLE, WORSE, UNKNOWN = 0, 2, 3, 4


def changes(report):
    return [
        (pair["change"], *(side and side["kept_at"]["line"] for side in (pair["before"], pair["after"])))
        for pair in report["findings"]
    ]


def test_findings_are_followed_through_moves_and_renames(recordings):
    before, after = recordings.trace("before"), recordings.trace("after")
    run = recordings.as_json("diff", before, after)

    def lines(mark):
        return recordings.line("before", mark), recordings.line("after", mark)

    new, worse, gone, better, same = changes(run.report)
    assert new == ("new", None, recordings.line("after", "extra"))
    assert worse == ("worse", *lines("doubled"))
    assert gone[:2] == ("gone", lines("dropped")[0])
    assert better == ("better", *lines("halved"))
    assert same == ("same", *lines("outputs"))
    assert (run.status, run.report["outcome"]) == (WORSE, "worse")
    growth = run.report["figures"]["growth"]
    assert (growth["before"], growth["after"]) == pytest.approx((500_000, 700_000), rel=0.05)
    assert growth["change"] == run.report["figures"]["peak_tensors"]["change"] == "worse"

    text = recordings.caulk("diff", before, after).stdout
    assert text.startswith("caulk: the later run is worse (findings: 1 new, 1 worse, 1 gone, 1 better, 1 same)\n")
    assert f"lib/fit, 100%.py:{same[2]}  results.append(output)" in text
    assert f"was at src/train.py:{same[1]}\n" in text


def test_a_saved_report_stands_for_its_run(recordings):
    before, after = recordings.trace("before"), recordings.trace("after")
    expected = recordings.as_json("diff", before, after).report
    assert recordings.as_json("diff", f"{before}.json", f"{after}.json").report == expected
    resaved = recordings.folder / "runs/baseline"
    quoted = json.loads(before.with_suffix(".json").read_text(), parse_int=str)
    resaved.write_text(json.dumps(quoted, sort_keys=True), encoding="utf-8-sig")
    assert recordings.as_json("diff", resaved, after).report == expected
    piped = recordings.run("bash", "-c", '"$0" diff --json - <(cat "$1") "$2"', CAULK, resaved, after)
    assert json.loads(piped.stdout) == expected


@pytest.mark.parametrize(
    ("before", "after", "outcome", "status", "found"),
    [
        ("before", "before", "same", NO_WORSE, {"same"}),
        ("steady", "steady", "same", NO_WORSE, set()),
        ("steady", "before", "worse", WORSE, {"new"}),
        ("steady", "wasteful", "worse", WORSE, {"new"}),
        ("wasteful", "steady", "worse", WORSE, {"gone"}),  # by its peak
        ("steady", "short", "unknown", UNKNOWN, set()),
        ("out-of-memory", "steady", "better", NO_WORSE, set()),
        ("steady", "out-of-memory", "worse", WORSE, set()),
    ],
)
def test_the_exit_status_follows_the_outcome(recordings, before, after, outcome, status, found):
    run = recordings.as_json("diff", recordings.trace(before), recordings.trace(after))
    assert (run.report["outcome"], run.status, run.report["exit_status"]) == (outcome, status, status)
    assert {pair["change"] for pair in run.report["findings"]} == found


def test_a_short_run_does_not_make_a_leak_gone(recordings):
    run = recordings.as_json("diff", "--tolerance=1000%", recordings.trace("before"), recordings.trace("short"))
    assert (run.status, {pair["change"] for pair in run.report["findings"]}) == (UNKNOWN, {"unknown"})
    assert run.report["caveats"][0].startswith("the later run may have more")


def test_an_accepted_finding_is_listed_and_does_not_count(recordings, tmp_path):
    config = tmp_path / "accept.toml"
    config.write_text('tool.caulk.accept = ["tensors-stored"]')
    runs = recordings.trace("steady"), recordings.trace("before")
    run = recordings.caulk("diff", "--config", config, *runs)
    assert run.status == NO_WORSE
    assert run.stdout.count("new     leak[tensors-stored] (accepted)") == 4


def test_the_latest_runs_are_the_default(recordings, workspace):
    assert "there is no run" in workspace.caulk("diff").stderr
    cache = workspace.folder / "cache/caulk/runs"
    shutil.copytree(recordings.trace("steady"), cache / "20250101-000000.000-1")
    assert "no earlier run" in workspace.caulk("diff").stderr
    shutil.copytree(recordings.trace("before"), cache / "20250102-000000.000-1")
    assert "(findings: 4 new)" in workspace.caulk("diff").stdout
    assert "(findings: 4 same)" in workspace.caulk("diff", recordings.trace("before")).stdout


def test_snapshots_are_compared_too(recordings, tmp_path):
    for steps in 20, 40:
        (tmp_path / f"{steps}.pickle").write_bytes(pickle.dumps(leaking(steps).snapshot()))
    run = recordings.as_json("diff", tmp_path / "20.pickle", tmp_path / "40.pickle")
    assert (run.status, [pair["change"] for pair in run.report["findings"]]) == (NO_WORSE, ["same"])
    assert run.report["figures"]["peak_cuda:0"]["change"] == "unknown"  # the longer run had more time to grow


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("old.json missing", "cannot open missing"),
        ("old.json cut.json", "the file is cut short"),
        ("other.json old.json", "other.json is JSON, but not a report"),
        ("later.json old.json", "later schema"),
        ("old.json old.json old.json", "takes two runs"),
        ("--json old.json old.json", "old.json holds a run"),
        ("--tolerance some old.json old.json", "takes a percentage"),
        ("--tolerance -5 old.json old.json", "takes a percentage"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(recordings, workspace, arguments, complaint):
    report = json.dumps(recordings.recorded("before").report)
    files = {"old": report, "cut": report[:500], "other": '{"a": 1}', "later": '{"schema": 2}'}
    for name, text in files.items():
        workspace.write(f"{name}.json", text)
    run = workspace.caulk("diff", *arguments.split())
    assert (run.status, run.stdout) == (TROUBLE, "")
    assert complaint in run.stderr
    assert (workspace.folder / "old.json").read_text() == report
