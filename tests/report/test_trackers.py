"""`--log-to`, read back with each tracker's own reader. No server is real, and nothing reports home."""

import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import CAULK, Workspace, marked_line, thorough

pytestmark = pytest.mark.xdist_group("trackers")

OFFLINE = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
}


def go_offline(workspace):
    workspace.env = {name: value for name, value in workspace.env.items() if not name.startswith(("WANDB", "MLFLOW"))}
    workspace.env |= OFFLINE | {"HOME": str(workspace.folder), "MLFLOW_TRACKING_URI": f"file:{workspace.folder}/mlruns"}
    return workspace


# It trains until each tracker has the finding.
TRAINING = """
import json, random, time
from pathlib import Path

import mlflow, torch, wandb
from torch.utils.tensorboard import SummaryWriter

def has_finding():
    files = [*Path("board").iterdir(), *Path("mlruns").glob("*/*/tags/caulk/findings")]
    texts = [*(file.read_bytes() for file in files), run.summary.get("caulk/findings", "").encode()]
    return sum(b"leak: " in text for text in texts) == 3

writer, run = SummaryWriter("board", flush_secs=1), wandb.init()
weight, kept, steps = torch.ones(1000, requires_grad=True), [], 0
with mlflow.start_run():
    randomness = random.getstate()
    for epoch in range(500):
        for _ in range(10):
            weight.square().sum().backward()
            kept.append(torch.ones(10_000))  # kept
            time.sleep(0.02)
        writer.add_scalar("epoch", epoch, epoch)
        mlflow.log_metric("epoch", epoch, step=epoch)
        run.log({"epoch": epoch}, step=epoch if epoch > 8 else None)
        if epoch > 14 and has_finding():
            break
    run.log({"epoch": epoch + 1}, step=epoch + 1)
    print(json.dumps({"epochs": epoch + 1, "drew": random.getstate() != randomness}))
writer.close()
run.finish()
"""
LINE = marked_line(TRAINING, "kept")
FINDING = f"caulk/finding_bytes/tensors-stored_at_{LINE.replace('.', '_').replace(':', '_')}"


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    workspace = go_offline(Workspace(tmp_path_factory.mktemp("trackers")))
    run = workspace.diagnose(TRAINING, "--log-to", "tensorboard,mlflow", "--log-to", "wandb")
    assert (run.status, run.stderr.count("caulk: ")) == (0, 1)
    assert [fault["cause"] for fault in run.faults] == ["tensors-stored"]
    said = json.loads(run.stdout)
    assert said["epochs"] < 500 and not said["drew"]
    return workspace.folder, list(range(said["epochs"]))


def check(last, findings):
    assert last["caulk/growing"] == 1
    assert last["caulk/growth_bytes_per_step"] == pytest.approx(40_000, rel=0.5)
    assert last["caulk/until_full_seconds"] > 60
    assert last["caulk/peak_bytes/earlier_steps"] > 0
    assert last[FINDING] > 400_000
    assert f"leak: tensors-stored at {LINE}" in findings
    assert "kept.append(torch.ones(10_000))" in findings


def read_board(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    [_] = folder.iterdir()
    return EventAccumulator(str(folder)).Reload()


def test_tensorboard(logged):
    folder, epochs = logged
    board = read_board(folder / "board")
    assert [(event.step, event.value) for event in board.Scalars("epoch")] == [(n, n) for n in epochs]
    [text] = board.Tensors("caulk/findings")[-1].tensor_proto.string_val
    check({tag: board.Scalars(tag)[-1].value for tag in board.Tags()["scalars"]}, text.decode())
    assert board.SummaryMetadata("caulk/findings").plugin_data.plugin_name == "text"
    assert all(line.startswith(b"    ") for line in text.splitlines())


@pytest.fixture
def mlflow_in(monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    from mlflow import MlflowClient

    return lambda folder: MlflowClient(f"file:{folder}/mlruns")


def test_mlflow(logged, mlflow_in):
    folder, epochs = logged
    client = mlflow_in(folder)
    [run] = client.search_runs(["0"])
    assert run.info.status == "FINISHED"
    assert [metric.step for metric in client.get_metric_history(run.info.run_id, "epoch")] == epochs
    check(run.data.metrics, run.data.tags["caulk/findings"])


def wandb_records(path):
    """The file is a LevelDB log: blocks of 32 KiB, in which a record may be cut into parts."""
    from wandb.proto.wandb_internal_pb2 import Record

    block, header, whole_or_last = 32768, 7, (1, 4)
    data, at, record = path.read_bytes(), header, b""
    while at + header <= len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        record += data[at + header : at + header + size]
        at += header + size
        at += -at % block if -at % block < header else 0
        if kind in whole_or_last:
            yield Record.FromString(record)
            record = b""


def test_wandb(logged):
    def as_dict(items):
        return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}

    folder, epochs = logged
    [path] = folder.glob("wandb/offline-run-*/*.wandb")
    last, summary, steps = {}, {}, []
    for record in wandb_records(path):
        row = as_dict(record.history.item)
        steps += [(row["epoch"], record.history.step.num)] if "epoch" in row else []
        last |= row
        summary |= as_dict(record.summary.update)
    assert steps == [(n, n) for n in [*epochs, len(epochs)]]
    check(last, summary["caulk/findings"])


# These programs need no PyTorch: they write the launcher's reading themselves.
PRELUDE = """
import json, os, time

def publish(step):
    path = os.path.join(os.environ["CAULK_TRACE_DIR"], "log.reading")
    with open(path + ".new", "w") as file:
        json.dump({"step": step, "values": {"caulk/steps": step}, "findings": "leak"}, file)
    os.replace(path + ".new", path)

def go_on_until(is_done):
    for step in range(1, 4000):
        publish(step)
        time.sleep(0.05)
        if is_done():
            return
    raise TimeoutError
"""


def log(workspace, tracker, source):
    go_offline(workspace).write("train.py", PRELUDE + source)
    run = workspace.caulk("run", "--log-to", tracker, "train.py")
    assert run.status == 0
    return run


def test_a_program_without_a_run_gets_none_and_is_told(workspace):
    source = "import sys, threading; print(threading.active_count(), {'wandb', 'mlflow'} & set(sys.modules))"
    run = log(workspace, "wandb,mlflow", source)
    assert run.stdout == "1 set()\n"
    assert "nothing was logged to wandb" in run.stderr and "nothing was logged to mlflow" in run.stderr


def test_a_run_inside_a_logged_one_does_not_log(workspace):
    """As a trial and a simulation do, it has a folder of its own."""
    workspace.write("train.py", "import sys; print('caulk_log' in sys.modules)")
    script = f"'{CAULK}' run train.py; '{CAULK.with_name('python')}' train.py"
    assert workspace.caulk("run", "--log-to", "wandb", "--", "sh", "-c", script).stdout == "False\nTrue\n"


def test_a_disk_that_hangs_leaves_the_writers_queue_to_the_program(workspace):
    source = """
import threading
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter, RecordWriter
import caulk_log

writer = EventFileWriter("board", max_queue_size=3)
RecordWriter.write = lambda *_: threading.Event().wait()
caulk_log.SECONDS_BETWEEN_LOOKS = 0.01
looks = iter(range(25, -1, -1))
go_on_until(lambda: writer._async_writer._byte_queue.qsize() and not next(looks))
writer.add_event(Event())
"""
    assert "cannot log" not in log(workspace, "tensorboard", source).stderr


@pytest.mark.thorough
def test_tensorboardx(workspace):
    source = """
from pathlib import Path
from tensorboardX import SummaryWriter

with SummaryWriter("board") as writer:
    go_on_until(lambda: writer.flush() or b"leak" in next(Path("board").iterdir()).read_bytes())
"""
    log(workspace, "tensorboard", source)
    assert read_board(workspace.folder / "board").Scalars("caulk/steps")


@pytest.mark.thorough
def test_lightnings_own_mlflow_client(workspace, mlflow_in):
    source = """
from pathlib import Path
from lightning.pytorch.loggers import MLFlowLogger

logger = MLFlowLogger(tracking_uri=f"file:{os.getcwd()}/elsewhere/mlruns")
go_on_until(lambda: logger.log_metrics({"loss": 1.0}) or any(Path().glob("elsewhere/*/*/*/tags/caulk/findings")))
logger.finalize()
publish(10**6)
time.sleep(1.5)
"""
    log(workspace, "mlflow", source)
    client = mlflow_in(workspace.folder / "elsewhere")
    [run] = client.search_runs([client.get_experiment_by_name("lightning_logs").experiment_id])
    assert 0 < run.data.metrics["caulk/steps"] < 10**6


@pytest.mark.parametrize("trouble", ["fails", thorough("hangs")])
def test_an_mlflow_server_in_trouble_costs_the_program_nothing(workspace, trouble):
    batches, has_ended = [], threading.Event()

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_batch = self.path == "/api/2.0/mlflow/runs/log-batch"
            if is_batch:
                batches.append(body)
                (workspace.folder / f"batch-{len(batches)}").touch()
            if is_batch and trouble == "hangs":
                has_ended.wait()
                return
            self.send_response(503 if is_batch else 200)
            self.end_headers()
            self.wfile.write(b"{}")

    source = """
import random, mlflow

client = mlflow.MlflowClient(os.environ["SERVER"])
randomness = random.getstate()
go_on_until(lambda: (client.log_metric("abc", "loss", 1.0), os.path.exists(os.environ["LAST"]))[1])
assert random.getstate() == randomness
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever).start()
        last = "batch-1" if trouble == "hangs" else "batch-4"
        workspace.env |= {"SERVER": f"http://127.0.0.1:{server.server_port}", "LAST": last, "no_proxy": "127.0.0.1"}
        try:
            run = log(workspace, "mlflow", source)
        finally:
            has_ended.set()
            server.shutdown()
    assert run.stderr.count("caulk: cannot log to mlflow") == (trouble == "fails")
    assert (batches[0]["run_id"], batches[0]["tags"]) == ("abc", [{"key": "caulk/findings", "value": "leak"}])
    steps = [batch["metrics"][0]["step"] for batch in batches]
    assert steps == sorted(set(steps)), "a reading was tried again"
