"""The Prometheus file and the early warning. The job is `cat`, and the test writes its trace."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import CAULK, ROOT, TIMEOUT, finish, kept_at, marked_line
from made_up_traces import MB, Trace, gpu_trace

WARNING = "caulk: warning: memory is growing"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def samples_in(text):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert len({(sample.name, str(sample.labels)) for sample in samples}) == len(samples)
    return samples


def values_in(text):
    return {sample.name.removeprefix("caulk_"): sample.value for sample in samples_in(text)}


class Job:
    """A step takes a second and leaks 1 MB, of 1,000 that are free."""

    def __init__(self, workspace, process):
        self.folder, self.process, self.steps = workspace.folder, process, 0
        self.trace = Trace(torch="2.13", memory_limit=1100 * MB)

    def advance(self, steps):
        for step in range(self.steps + 1, steps + 1):
            when = {"step": step, "tick": step, "time_us": step * 10**6}
            self.trace.add("sample", tensor_low=step * MB, malloc_used=MB, resident=(100 + step) * MB, **when)
            self.trace.add("census", **when)
        self.steps = steps
        (self.folder / "draft").write_bytes(self.trace.bytes)
        (self.folder / "draft").replace(self.folder / "run/7.caulk")

    def published_at(self, steps):
        self.advance(steps)
        path, deadline = self.folder / "out/lm.prom", time.monotonic() + TIMEOUT
        while not path.exists() or values_in(text := path.read_text())["steps"] != steps:
            assert self.process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        return text


@contextmanager
def running(workspace):
    (workspace.folder / "out").mkdir()
    program = "trap '' USR1; touch started; cat"
    with workspace.start(
        CAULK, "run", "-o", "run", "--prometheus", "out/lm.prom", "--", "sh", "-c", program
    ) as process:
        workspace.wait_for("started", process)
        yield Job(workspace, process)


def test_the_file_follows_the_job_which_is_warned_once(workspace):
    with running(workspace) as job:
        first = job.published_at(100)
        values = values_in(first)
        assert abs(values.pop("updated_timestamp_seconds") - time.time()) < TIMEOUT
        expected = {"running": 1, "growing": 1, "steady": 0, "growth_bytes_per_step": MB, "until_full_seconds": 900}
        assert {name: values[name] for name in expected} == pytest.approx(expected, rel=0.01)
        assert values["headroom_bytes"] == pytest.approx(900 * MB, rel=0.01)
        assert {sample.labels["run"] for sample in samples_in(first)} == {"lm"}
        assert not (workspace.folder / "run/warning.given").exists()
        os.killpg(job.process.pid, signal.SIGUSR1)
        with (workspace.folder / "out/lm.prom").open() as being_read:
            job.published_at(200)
            assert values_in(being_read.read())["steps"] == 100
        job.published_at(400)
        run = finish(job.process)
    assert run.status == 0
    assert run.stderr.count(WARNING) == 1
    assert "if that goes on, 1.1 GB is full near step 1,000, in 13 min" in run.stderr.replace("1.10", "1.1")
    [path] = (workspace.folder / "out").iterdir()
    last = values_in(path.read_text())
    assert (last["running"], last["steps"], "until_full_seconds" in last) == (0, 400, False)


def test_a_folder_that_goes_costs_one_line_and_not_the_job(workspace):
    with running(workspace) as job:
        (workspace.folder / "out").rmdir()
        job.advance(30)
        assert "keeps trying" in job.process.stderr.readline()
        (workspace.folder / "out").mkdir()
        job.published_at(40)
        assert finish(job.process).status == 0


@pytest.mark.xdist_group("recordings")
def test_the_figures_are_those_of_the_report(recordings):
    report = recordings.report(recordings.trace("commented"))
    samples = samples_in(recordings.caulk("report", "--prometheus", "-", recordings.trace("commented")).stdout)
    findings = {s.labels["finding"]: (s.value, s.labels["accepted"]) for s in samples if "finding" in s.labels}
    assert findings == {
        f"{fault['cause']} at src/{kept_at(fault)}": (fault["bytes"], json.dumps(fault["accepted"]))
        for fault in report.faults
    }
    [rate] = [sample.value for sample in samples if sample.name == "caulk_growth_bytes_per_step"]
    assert rate == pytest.approx(report.report["growth"]["bytes_per_step"], abs=1)


def test_two_processes_on_one_device_and_an_odd_name(workspace):
    gpu_trace().save(workspace)
    gpu_trace(pid=8, role=1).save(workspace, "run/8.caulk")
    name = os.fsdecode(b'a"b\\c\n\xff.prom')
    assert workspace.caulk("report", "--prometheus", name, "run").status == 0
    samples = samples_in((workspace.folder / name).read_text(encoding="utf-8"))
    assert {sample.labels["run"] for sample in samples} == {'a"b\\c\ufffd\ufffd'}
    assert {s.labels["device"]: s.value for s in samples if s.name == "caulk_allocated_bytes"} == {
        "cuda:0": 5100 * MB,
        "cuda:1": MB,
    }
    roles = {sample.labels["role"]: sample.value for sample in samples if sample.name == "caulk_peak_bytes"}
    assert (roles["parameters"], roles["activations"], roles["optimizer_state"]) == (100 * MB, 3000 * MB, 0)


def alert_test(text, fires, *, hours_left=5, is_fresh=True, accepted="false"):
    """An hour of the series that caulk wrote, with the node exporter's label."""
    series, alerts = [], []
    for sample in samples_in(text):
        labels = sample.labels | {"instance": "node"} | ({"accepted": accepted} if "finding" in sample.labels else {})
        values = {
            "caulk_until_full_seconds": f"{hours_left * 3600}-60x60",
            "caulk_updated_timestamp_seconds": f"0+{60 * is_fresh}x60",
        }.get(sample.name, f"{sample.value:.0f}+0x60")
        selector = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
        series.append({"series": f"{sample.name}{{{selector}}}", "values": values})
        if fires and "finding" in labels:
            summary = f"lm is full within six hours: {labels['finding']}"
            alerts.append({"exp_labels": labels, "exp_annotations": {"summary": summary}})
    assert bool(alerts) == fires
    expectation = {"alertname": "MemoryFullWithinSixHours", "eval_time": "20m", "exp_alerts": alerts}
    return {"interval": "1m", "input_series": series, "alert_rule_test": [expectation]}


@needs_promtool
def test_the_example_alert(workspace):
    with running(workspace) as job:
        text = job.published_at(100)
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    tests = [
        alert_test(text, True),
        alert_test(text, False, hours_left=7),
        alert_test(text, False, is_fresh=False),
        alert_test(text, False, accepted="true"),
    ]
    path = workspace.write("tests.yml", json.dumps({"rule_files": [str(ROOT / "examples/alerts.yml")], "tests": tests}))
    subprocess.run(["promtool", "test", "rules", path], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--prometheus train.py", "reads only *.prom"),
        ("--prometheus missing/a.prom", "cannot write"),
        ("--prometheus -", "needs a file"),
        ("--log-to wandb,comet", "not 'comet'"),
        ("--log-to wandb,", "not ''"),
        ("--log-to wandb --simulate rtx-4090", "a simulation logs nothing"),
        ("--prometheus a.prom --simulate rtx-4090", "a simulation logs nothing"),
    ],
)
def test_a_wrong_option_is_refused_before_the_run(workspace, options, message):
    run = workspace.caulk("run", *options.split(), "--", "touch", "started")
    assert (run.status, len(run.stderr.splitlines())) == (2, 1)
    assert message in run.stderr
    assert list(workspace.folder.iterdir()) == []


SLOW_LEAK = """
import resource, time

resource.setrlimit(resource.RLIMIT_AS, (int(open("/proc/self/statm").read().split()[0]) * 4096 + 1_500_000_000,) * 2)
import torch

weight, kept = torch.ones(8, requires_grad=True), []
for epoch in range(60):
    for step in range(10):
        weight.sum().backward()
        kept.append(torch.ones(100_000))  # kept
        time.sleep(0.03)
"""


@pytest.mark.thorough
def test_a_real_leak_is_warned_of_with_its_line(workspace):
    run = workspace.diagnose(SLOW_LEAK)
    assert (run.status, run.stderr.count(WARNING)) == (0, 1)
    assert f"{marked_line(SLOW_LEAK, 'kept')}  kept.append(torch.ones(100_000))" in run.stderr


@pytest.mark.thorough
def test_an_accepted_leak_is_not(workspace):
    run = workspace.diagnose(SLOW_LEAK.replace("# kept", "# caulk: accept"))
    assert (run.status, run.report["verdict"], WARNING in run.stderr) == (0, "growing", False)
