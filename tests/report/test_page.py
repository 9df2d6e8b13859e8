"""The page, in a real Chromium. Each test also fails on a console error, a dialog or a request."""

import html
import json
import os
import pickle
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from card.devices import plug_in, watch
from harness import CAULK, ROOT, TIMEOUT, Workspace
from made_up_snapshots import MIB, frame, leaking, segment
from made_up_traces import MB, Trace, gpu_trace

pytestmark = pytest.mark.xdist_group("page")

STEPS = 60
KEPT_BYTES = 256 * 1024 * 4
NAME = "</script><img src=x onerror=alert(1)>"
FILE = "<img src=y onerror=alert(2)>&amp;.py"
PROGRAM = f"""\
import torch
from torch import nn

model = nn.Sequential(nn.Linear(64, 2048), nn.Sequential(nn.ReLU(), nn.Linear(2048, 1024)))
optimizer = torch.optim.Adam(model.parameters())
globals()[{NAME!r}] = {{__file__: []}}
for step in range({STEPS}):
    optimizer.zero_grad()
    output = model(torch.randn(256, 64))  # <!-- <script> confidential remark
    output.square().mean().backward()
    optimizer.step()
    globals()[{NAME!r}][__file__].append(output[0, len("trade secret")].detach())
"""
KEEPING_LINE = len(PROGRAM.splitlines())


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not chromium:
        pytest.skip("no chromium, chromium-browser or google-chrome is on the PATH")
    expect.set_options(timeout=TIMEOUT * 250)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def show(browser):
    """Opens a file in a new tab."""
    problems, contexts = [], []

    def open_page(path, width=1100, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 900}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(TIMEOUT * 250)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture(scope="module")
def leak(tmp_path_factory):
    """A workspace with the run's traces and page. The script lies outside it, in someone's home."""
    root = tmp_path_factory.mktemp("page")
    (root / "work").mkdir()
    workspace = Workspace(root / "work")
    workspace.env["MALLOC_MMAP_THRESHOLD_"] = "131072"  # or the heap fragments in some runs, and the headline with it
    script = workspace.write(root / "home/Ada Lovelace" / FILE, PROGRAM)
    run = workspace.watch("-o", "run", "--html", "page.html", script, "--run=hush", "--token=hunter2")
    assert (run.status, run.faults[0]["cause"]) == (0, "storage-pinned")
    workspace.page, workspace.script, workspace.finding = workspace.folder / "page.html", script, run.faults[0]
    return workspace


def page_of(workspace, traces, *options):
    run = workspace.caulk("report", "--html", "made.html", *options, traces)
    assert (run.status, run.stderr) == (0, "")
    return workspace.folder / "made.html"


def size_in(text):
    number, unit = re.findall(r"([\d.]+)\s([kMGT]?)B", text)[-1]
    return float(number) * 1000 ** ["", *"kMGT"].index(unit)


def legend(page, name):
    return page.locator(".legend button").filter(has_text=name)


def press(page, name, within="main"):
    page.locator(within).get_by_role("button", name=name, exact=True).click()


def axis_numbers(page):
    texts = page.locator(".plot text[text-anchor=middle]").all_text_contents()
    return [int(text.replace(",", "")) for text in texts if re.fullmatch(r"[\d,]+", text)]


def column(page, table, number):
    return page.locator(f"{table} tbody td:nth-child({number})").all_text_contents()


def test_the_verdict_the_fix_and_the_holders_need_no_script(leak, show):
    page = show(leak.page, java_script_enabled=False)
    expect(page.locator("h1")).to_have_text(re.compile(r"Memory is growing by 1\.\d\sMB a step"))
    expect(page.locator("#verdict .fix > code")).to_have_text(leak.finding["fix"])
    expect(page.locator("#verdict .fault small")).to_have_text(f"{leak.script}:{KEEPING_LINE}")
    finding = page.locator(".finding").first
    expect(finding.locator(".keeps > code")).to_have_text(PROGRAM.splitlines()[-1].strip())
    expect(finding.locator(".makes > code")).to_contain_text("# <!-- <script> confidential remark")
    steps = finding.locator(".chain code").all_text_contents()
    assert (steps[0], steps[-1], len(steps), "".join(steps)) == (NAME, "[*]", 3, leak.finding["holders"][0])
    assert re.fullmatch(
        r"dict of 1, list of (\d+), \1 × Tensor", ", ".join(finding.locator(".chain span").all_inner_texts())
    )
    assert size_in(finding.locator(".payload").inner_text()) == pytest.approx(leak.finding["bytes"], rel=0.01)


def test_names_stay_text_and_the_policy_stops_all_else(leak, show):
    page = show(leak.page)
    expect(legend(page, NAME)).to_be_visible()
    expect(page.locator("#parts")).to_contain_text(FILE)
    expect(page.locator("#holders")).to_contain_text(NAME)
    assert page.locator("img, script:not([type])").count() == 1
    policy = page.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy


def test_the_chart_follows_the_pointer_and_the_keys(leak, show):
    page = show(leak.page)
    readout, plot = page.locator("#course .readout b"), page.locator(".plot")
    expect(readout).to_have_text(f"Step {STEPS}")
    figures = {name: size_in(legend(page, name).inner_text()) for name in [NAME, "optimizer", "resident", "virtual"]}
    assert figures[NAME] == pytest.approx(STEPS * KEPT_BYTES, rel=0.05)
    assert figures["optimizer"] > 2 * 2048 * 1024 * 4
    assert figures["virtual"] > figures["resident"] > figures[NAME]

    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 150)
    step = int(readout.inner_text().split()[1])
    assert 0.3 * STEPS < step < 0.5 * STEPS
    assert size_in(legend(page, NAME).inner_text()) == pytest.approx(step * KEPT_BYTES, abs=1.5 * KEPT_BYTES)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 150)
    page.mouse.up()
    assert step - 1 <= min(axis_numbers(page)) < max(axis_numbers(page)) < 0.7 * STEPS
    press(page, "Reset zoom")
    whole = axis_numbers(page)
    assert max(whole) >= STEPS

    for key in ["Home", "ArrowRight", "ArrowRight", "ArrowLeft", "+", "+"]:
        plot.press(key)
    expect(readout).to_have_text("Step 2")
    assert max(axis_numbers(page)) < STEPS / 3
    plot.press("End")
    assert min(axis_numbers(page)) > STEPS / 2
    plot.press("0")
    assert axis_numbers(page) == whole

    layers = page.locator(".layer").count()
    legend(page, "Python, libraries").click()
    assert (page.locator(".layer").count(), page.locator(".trace.forecast").count()) == (layers - 1, 1)
    press(page, "To the limit")
    full_at = int(re.search(r"step ([\d,]+),", page.locator(".omen").text_content())[1].replace(",", ""))
    assert full_at / 2 < max(axis_numbers(page)) <= full_at
    limit, forecast = (page.locator(f".trace.{name}").get_attribute("points").split() for name in ["limit", "forecast"])
    assert list(map(float, forecast[2:])) == pytest.approx(list(map(float, limit[2:])))
    press(page, "Time")
    expect(plot).to_contain_text(re.compile(r"\d (s|min|h)"))


def test_the_peak_and_its_tables_have_the_reports_figures(leak, show):
    page, peak = show(leak.page), leak.report("run").report["peak"]
    cells, readout = page.locator(".icicle button"), page.locator(".icicle + .readout")
    expect(readout).to_contain_text("all tensors")
    assert size_in(readout.inner_text()) == pytest.approx(peak["bytes"], rel=0.01)
    press(page, "Kind", "[aria-label='Group by']")
    state = page.locator(".icicle button[aria-label^='optimizer state']")
    share = state.bounding_box()["width"] / cells.first.bounding_box()["width"]
    assert share == pytest.approx(peak["parts"]["optimizer_state"] / peak["bytes"], abs=0.005)
    state.hover()
    expect(readout).to_contain_text("optimizer state")
    state.press("Enter")
    assert state.bounding_box()["width"] == cells.first.bounding_box()["width"]
    page.keyboard.press("Escape")
    assert state.bounding_box()["width"] < cells.first.bounding_box()["width"]
    press(page, "Module", "[aria-label='Group by']")
    page.locator(".icicle button[aria-label^='model[1][1],']").focus()
    expect(readout).to_contain_text("model[1][1] Linear")

    lines = [row["at_peak"] for row in peak["by"]["line"] if row["at_peak"]]
    assert [size_in(text) for text in column(page, "#parts", 3)[: len(lines)]] == pytest.approx(lines, rel=0.05)
    press(page, "Module", "#parts")
    page.locator("#parts th").get_by_text("Allocated").click()
    descending = [size_in(text) for text in column(page, "#parts", 2) if "B" in text]
    assert descending == sorted(descending, reverse=True) != sorted(descending)
    page.keyboard.press("Enter")
    assert [size_in(text) for text in column(page, "#parts", 2) if "B" in text] == descending[::-1]

    press(page, "Step 1")
    expect(page.locator(".timeline")).to_contain_text("backward")
    first = peak["by"]["phase"][0]
    readout = page.locator(".timeline + .readout")
    expect(readout).to_contain_text("at the peak, in optimizer")
    assert size_in(readout.locator("b").inner_text()) == pytest.approx(first["optimizer_peak"], rel=0.02)
    page.locator(".timeline").hover(position={"x": 200, "y": 100})
    expect(readout).to_contain_text("in forward")


def test_dark_and_light_on_a_phone(leak, show):
    page = show(leak.page, width=360, color_scheme="dark")
    expect(page.locator(".icicle button").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    cut_off = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).map(node => node.textContent)"
    assert page.locator(".icicle button, .plot, .timeline, .table, .finding").evaluate_all(cut_off) == []
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    press(page, "Light / dark", "header")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_inside_a_notebooks_frame(leak, show, workspace):
    frame = f'<iframe sandbox="allow-scripts" width=900 height=800 srcdoc="{html.escape(leak.page.read_text())}">'
    page = show(workspace.write("notebook.html", f"<!doctype html><meta charset=utf-8>{frame}</iframe>"))
    inner = page.frame_locator("iframe")
    expect(inner.locator(".layer").first).to_be_visible()
    inner.locator(".plot").press("Home")
    expect(inner.locator("#course .readout b")).to_have_text("Step 1")


def test_no_source_keeps_the_diagnosis_and_nothing_private(leak, show):
    path = page_of(leak, "run", "--no-source")
    private = [
        "trade secret",
        "confidential",
        "torch.randn",
        "square()",
        "Lovelace",
        "--run=hush",
        str(leak.folder.parent),
    ]
    assert [word for word in private if word in leak.page.read_text()] == private
    assert [word for word in private if word in path.read_text()] == []
    assert "hunter2" not in leak.page.read_text()
    page = show(path)
    assert page.title() == html.unescape(re.search("<title>(.*)</title>", leak.page.read_text())[1])
    expect(page.locator("#verdict .fault small")).to_have_text(f"…/{FILE}:{KEEPING_LINE}")
    expect(page.locator("#verdict .fix")).to_contain_text(".item()")
    expect(page.locator(".chain").first.locator("code").first).to_have_text(NAME)
    assert size_in(legend(page, NAME).inner_text()) == pytest.approx(STEPS * KEPT_BYTES, rel=0.05)


def test_no_source_shortens_paths_in_every_kind_of_string(workspace):
    trace = Trace(torch="2", folder="/home/ada/project")
    files = ["/home/ada/project/net/a.py", "/lustre/ada/b.py", "/home/ada/env/site-packages/torch/c.py", "../ada/d.py"]
    trace.anatomy([(trace.add("site", file=file, line=1), 0, MB) for file in files], step=1)
    trace.add("blind_spot", text="cannot read '/srv/ada b/e.so', /home/ada or /dev/shm/f")
    text = html.unescape(page_of(workspace, trace.save(workspace), "--no-source").read_text())
    for kept in ['"net/a.py:1"', '"…/b.py:1"', '"torch/c.py:1"', '"…/d.py:1"', "'…/e.so', ~ or /dev/shm/f"]:
        assert kept in text
    assert not re.search(r"\bada\b", text)


def test_a_leak_on_a_device(workspace, show):
    plug_in(workspace, mib=960)
    watch(
        workspace,
        "gradients = []\nfor step in range(40):\n    train()\n    gradients.append(model[0].weight.grad)",
    )
    [traces] = (workspace.folder / "cache/caulk/runs").iterdir()
    page = show(page_of(workspace, traces))
    expect(page.locator("#course h2")).to_have_text("Memory on cuda:0 over the run")
    expect(page.locator(".omen")).to_contain_text("944 MB is full")
    assert size_in(legend(page, "gradients").inner_text()) == pytest.approx(40 * 2**20, rel=0.05)
    expect(legend(page, "reserved")).to_be_visible()
    press(page, "cpu")
    expect(legend(page, "resident")).to_be_visible()
    assert all(size_in(text) < MB for text in legend(page, "gradients").all_inner_texts())
    expect(page.locator(".omen")).to_have_count(0)


def test_out_of_memory_leads_with_the_peak(workspace, show):
    trace = gpu_trace(torch="2")
    trace.add("end", how=3)
    page = show(page_of(workspace, trace.save(workspace)))
    expect(page.locator("h1")).to_have_text("Out of memory in step 3")
    expect(page.locator("#verdict .fix")).to_contain_text("Halve the batch")
    assert page.locator("h2").first.inner_text() == "The peak"
    expect(page.locator(".statement")).to_contain_text("900 MB more was asked for, with 5.10 GB of tensors on cuda:0")
    press(page, "cuda:1")
    expect(page.locator(".statement")).to_contain_text("1.0 MB of tensors on cuda:1")


@pytest.mark.parametrize("program", [["-c", "pass"], ["--no-source", "--", "true"]])
def test_a_run_with_nothing_to_draw_says_why(workspace, show, program):
    run = workspace.watch("--html", "page.html", *program)
    page = show(workspace.folder / "page.html")
    expect(page.locator("h1")).to_have_text(f"No verdict: {run.report['reason']}")
    expect(page.locator("#theme")).to_be_visible()
    expect(page.locator("svg")).to_have_count(0)


def test_a_million_steps_are_merged_and_keep_their_spike(workspace, show):
    trace = Trace(torch="2")
    trace.bytes = bytearray(trace.bytes)
    for step in range(125, 1_000_001, 125):
        sizes = {"tensor_low": 50 * MB, "tensor_peak": (900 if step == 500_125 else 80) * MB, "malloc_used": 100 * MB}
        trace.add("sample", step=step, tick=step, time_us=step * 10**5, **sizes)
    trace.add("end", how=1)
    path = page_of(workspace, trace.save(workspace))
    [lane] = json.loads(re.search(r'id="lanes-0">(.*?)</script>', path.read_text(), re.DOTALL)[1])
    assert 1000 < len(lane["rows"]) <= 2048
    page = show(path)
    expect(page.locator("h1")).to_have_text("Memory is steady")
    expect(page.locator("#course .readout b")).to_have_text("Step 1,000,000")
    expect(page.locator(".plot")).to_contain_text("1 GB")
    assert size_in(legend(page, "peak within").inner_text()) == 180 * MB


@pytest.mark.thorough
def test_a_leak_without_a_holder_has_a_band_of_its_own(workspace, show):
    source = """
        import ctypes, torch
        weight = torch.ones(4, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.0)
        for step in range(43):
            weight.sum().backward()
            optimizer.step()
            ctypes.CDLL(None).malloc(1_000_000)
    """
    assert workspace.diagnose(source, "--html", "page.html").faults[0]["cause"] == "native-growth"
    page = show(workspace.folder / "page.html")
    page.locator(".layer").first.wait_for()
    for key in ["Home", *["ArrowRight"] * 7]:
        page.locator(".plot").press(key)
    assert size_in(legend(page, "growth outside any name").inner_text()) == pytest.approx(5 * MB, rel=0.3)
    expect(page.locator(".chain li")).to_contain_text("(native)")


def test_a_thousand_ranks_are_listed_and_a_few_are_drawn(leak, workspace, show):
    [real] = [path for path in (leak.folder / "run").glob("*.caulk") if path.stem != "launcher"]
    growing = [*range(700, 720)]
    for rank in range(1000):
        trace = Trace()
        if rank in growing:
            trace.bytes = real.read_bytes()
        else:
            trace.add("sample", step=9, tensor_low=MB)
            trace.add("end", how=1)
        # As on a cluster, pids repeat.
        trace.add("process", pid=100 + rank % 8, role=1, rank=rank + 1, torch=1)
        trace.save(workspace, f"run/{rank}.caulk")
    path = page_of(workspace, "run")
    assert path.stat().st_size < 2 * MB
    page = show(path)
    expect(page.locator(".finding").first).to_contain_text("ranks 700-719")
    expect(page.locator(".finding").first.locator(".chain li")).to_have_count(3)
    expect(page.locator("option")).to_have_count(16)
    expect(page.locator("#processes .hint")).to_contain_text("16 of 1,000 processes")
    press(page, "Show all 1,000")
    assert column(page, "#processes", 1)[:20] == [f"rank {rank}" for rank in growing]
    expect(page.locator("#processes tbody tr")).to_have_count(1000)


def test_the_choice_of_process_changes_the_charts(workspace, show):
    for rank in range(3):
        trace = Trace(pid=7, role=1, rank=rank + 1, torch="2")
        trace.anatomy([(0, 0, (rank + 1) * MB)], step=1)
        trace.save(workspace, f"run/{rank}.caulk")
    page = show(page_of(workspace, "run"))
    page.get_by_label("Process").select_option("rank 2")
    expect(page.locator(".statement")).to_contain_text("3.0 MB")
    press(page, "rank 1")
    expect(page.locator(".statement")).to_contain_text("2.0 MB")
    expect(page.locator("option:checked")).to_have_text("rank 1")


def test_a_child_that_grows_is_listed_and_drawn_though_it_has_no_trace(workspace, show):
    trace = Trace(torch="2")
    for step in range(1, 101):
        when = {"step": step, "time_us": step * 10**5}
        trace.add("sample", tick=step, tensor_low=MB, malloc_used=100 * MB, resident=200 * MB, **when)
        trace.add("outside", pid=8, parent_pid=7, name="ffmpeg", own_bytes=step * MB, data_bytes=step * MB, **when)
    trace.add("end", how=1)
    trace.save(workspace)
    processes = workspace.report("run").report["processes"]
    assert [(one["process"]["pid"], one["verdict"]) for one in processes] == [(7, "steady"), (8, "growing")]
    assert processes[1]["resident_bytes"] == 100 * MB
    page = show(page_of(workspace, "run"))
    expect(page.locator("#course h2")).to_have_text("Memory of process 8 (ffmpeg) over the run")
    expect(legend(page, "its own memory")).to_contain_text("100 MB")
    press(page, "main process")
    expect(page.locator("#course h2")).to_have_text("Memory over the run")


def test_a_snapshot_is_drawn_by_line_and_by_device(workspace, show):
    gpu = leaking()
    gpu.fail(500 * MIB)
    idle = segment(MIB, device=1, frames=[frame(r"C:\Users\ada\load.py", 3)])
    (workspace.folder / "snapshot.pickle").write_bytes(pickle.dumps(gpu.snapshot(idle)))
    page = show(page_of(workspace, "snapshot.pickle"))
    expect(page.locator("h1")).to_have_text(re.compile(r"Memory is growing by 1\.0\sMB a step"))
    expect(page.locator("#verdict h3")).to_contain_text("cuda:0 ran out of memory")
    expect(page.locator("#course h2")).to_have_text("Memory on cuda:0 over the history")
    expect(legend(page, "train.py:14")).to_contain_text("21.0 MB")
    expect(page.locator("#parts")).to_contain_text("/app/train.py:14")
    expect(page.locator("#reserve h3")).to_have_count(2)
    page.get_by_label("Device").select_option("cuda:1")
    expect(page.locator("#course h2")).to_have_text("Memory on cuda:1 over the history")


def test_no_source_leaves_a_snapshots_folders_out(workspace):
    gpu = leaking()
    gpu.alloc(900 * MIB, [frame(r"C:\Users\ada\load.py", 3)])
    gpu.fail(500 * MIB)
    (workspace.folder / "snapshot.pickle").write_bytes(pickle.dumps(gpu.snapshot()))
    text = page_of(workspace, "snapshot.pickle", "--no-source").read_text()
    assert "…/load.py:3" in text
    assert not re.search(r"\bada\b|/app/", text)


def test_a_trace_of_the_first_release_goes_to_stdout(workspace):
    run = workspace.caulk("report", "--html", "-", ROOT / "tests/trace/samples/version-1.caulk")
    assert (run.status, run.stdout[:15], run.stdout[-8:]) == (0, "<!doctype html>", "</html>\n")
    assert "history.append(output[0].detach().clone())" in run.stdout


def test_a_pipe_and_a_link_to_the_trace_are_refused(workspace):
    trace = workspace.folder / Trace().save(workspace)
    before = trace.read_bytes()
    (workspace.folder / "page.html").symlink_to(trace)
    run = workspace.caulk("report", "--html", "page.html", "run")
    assert (run.status, trace.read_bytes()) == (2, before)
    assert "page.html is a trace" in run.prose
    run = workspace.run("sh", "-c", 'cat run/7.caulk | "$0" report --html piped.html /dev/stdin', CAULK)
    assert run.status == 2
    assert "save the trace to a file first" in run.prose


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --html train.py", "train.py is a script"),
        ("run --html --steps 5 train.py", "--html needs a file name"),
        ("run --html missing/page.html train.py", "cannot write missing/page.html"),
        ("run --html . train.py", "it is a folder"),
        ("run --html out --json out train.py", "cannot both write to out"),
        ("run --no-source train.py", "add `--html FILE`"),
        ("report --html run/7.caulk", "run/7.caulk is a trace"),
        ("report --html snapshot.pickle", "snapshot.pickle is a trace"),
    ],
)
def test_a_wrong_request_is_refused_before_anything_is_run_or_written(workspace, arguments, message):
    workspace.write("train.py", "open('ran', 'w')")
    Trace().save(workspace)
    (workspace.folder / "snapshot.pickle").write_bytes(pickle.dumps({"segments": []}))

    def files():
        return {
            Path(top, name): Path(top, name).read_bytes()
            for top, _, names in os.walk(workspace.folder)
            for name in names
        }

    before = files()
    run = workspace.caulk(*arguments.split())
    assert (run.status, files()) == (2, before)
    assert message in run.prose
