"""Real servers on the loopback interface, under load from the test."""

import importlib.util
import json
import socket
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CAULK, TIMEOUT, finish, marked_line, names_in

pytestmark = pytest.mark.thorough

REQUESTS = 240
RESULT_BYTES = 64 * 512 * 4
MODEL = """
import torch

model = torch.nn.Sequential(torch.nn.Linear(32, 512), torch.nn.ReLU()).eval()
answers = []

@torch.no_grad()
def embed(rows=64):
    return model(torch.randn(rows, 32))

for _ in range(30):
    embed()  # a warm-up, which is no request
"""
FASTAPI = f"""{MODEL}
from fastapi import FastAPI

app = FastAPI()

@app.get("/healthy")
def healthy():
    return embed().sum().item()

@app.get("/leaking")
def leaking():
    result = embed()
    answers.append(result)  # keeps
    return result.sum().item()
"""
FLASK = f"""{MODEL}
from flask import Flask

app = Flask(__name__)

@app.get("/healthy")
def healthy():
    return str(embed().sum().item())

@app.get("/leaking")
def leaking():
    result = embed()
    answers.append(result)  # keeps
    return str(result.sum().item())
"""
BATCHING = f"""{MODEL}
import asyncio, contextlib
from fastapi import FastAPI

waiting = asyncio.Queue()

async def work():
    done = []
    while True:
        futures = [await waiting.get() for _ in range(4)]
        results = embed(64 * len(futures))
        for future, result in zip(futures, results.chunk(len(futures))):
            future.set_result(result.sum().item())
        done.append(results)  # keeps

@contextlib.asynccontextmanager
async def lifespan(app):
    worker = asyncio.create_task(work())
    yield
    worker.cancel()

app = FastAPI(lifespan=lifespan)

@app.get("/leaking")
async def leaking():
    future = asyncio.get_running_loop().create_future()
    await waiting.put(future)
    return await future
"""
GRADIO = f"""{MODEL}
import sys, gradio

def leaking(text):
    result = embed()
    answers.append(result)  # keeps
    return str(result.sum().item())

demo = gradio.Interface(leaking, "text", "text", api_name="leaking", analytics_enabled=False, flagging_mode="never")
demo.launch(server_name="127.0.0.1", server_port=int(sys.argv[1]), share=False)
"""
UVICORN = "-m uvicorn train:app --host 127.0.0.1 --port {port} --log-level warning"
GUNICORN = "-m gunicorn train:app --bind 127.0.0.1:{port} --preload --workers 2 --log-level warning"
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def require(module):
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed")


def get(url, data=None):
    request = urllib.request.Request(url, data and json.dumps(data).encode(), {"Content-Type": "application/json"})
    with opener.open(request, timeout=TIMEOUT) as response:
        return response.read()


def call_gradio(address, route):
    url = f"{address}/gradio_api/call/{route}"
    assert b"complete" in get(f"{url}/{json.loads(get(url, {'data': ['text']}))['event_id']}")


def call_route(address, route):
    get(f"{address}/{route}")


def wait_until_it_answers(address, server):
    deadline = time.monotonic() + TIMEOUT
    while True:
        assert server.poll() is None, server.stderr.read()
        assert time.monotonic() < deadline
        try:
            get(f"{address}/ready")
        except urllib.error.HTTPError:
            return
        except OSError:
            time.sleep(0.2)
        else:
            return


def serve(workspace, source, command, route, call=call_route):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    workspace.write("train.py", source)
    workspace.env |= {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_OFFLINE": "1", "no_proxy": "127.0.0.1,localhost"}
    with workspace.start(CAULK, "run", "--json", "report.json", *command.format(port=port).split()) as server:
        wait_until_it_answers(address, server)
        with ThreadPoolExecutor(4) as clients:
            list(clients.map(lambda _: call(address, route), range(REQUESTS if route else 0)))
        server.terminate()
        run = finish(server)
    run.report = workspace.read_report()
    return run


def check_leak(run, source, holder):
    assert run.report["verdict"] == "growing"
    leak = run.faults[0]
    assert leak["cause"] == "tensors-stored"
    assert f"train.py:{leak['kept_at']['line']}" == marked_line(source, "keeps")
    assert not leak["kept_at_inferred"]
    assert leak["kept_in"] is None
    assert holder in names_in(leak)
    assert run.report["growth"]["bytes_per_request"] == pytest.approx(RESULT_BYTES, rel=0.25)


@pytest.mark.parametrize(
    ("needs", "source", "command"),
    [
        pytest.param("fastapi", FASTAPI, UVICORN, id="uvicorn"),
        pytest.param("fastapi", FASTAPI, f"{UVICORN} --workers 2", id="uvicorn-workers"),
        pytest.param("gunicorn", FLASK, GUNICORN, id="gunicorn-preload"),
    ],
)
def test_growth_is_given_for_each_request(workspace, needs, source, command):
    require(needs)
    run = serve(workspace, source, command, "leaking")
    check_leak(run, source, "answers")
    assert run.report["step_unit"] == "request"
    assert "kB a request" in run.prose


def test_a_step_that_answers_four_requests_is_not_called_one(workspace):
    require("fastapi")
    run = serve(workspace, BATCHING, UVICORN, "leaking")
    check_leak(run, BATCHING, "done")
    assert run.report["step_unit"] == "loop turn"


def test_gradio(workspace):
    require("gradio")
    run = serve(workspace, GRADIO, "train.py {port}", "leaking", call_gradio)
    check_leak(run, GRADIO, "answers")
    assert run.report["step_unit"] == "request"


SERVERS = [
    pytest.param("fastapi", FASTAPI, UVICORN, id="uvicorn"),
    pytest.param("gunicorn", FLASK, GUNICORN, id="gunicorn"),
]


@pytest.mark.parametrize(("needs", "source", "command"), SERVERS)
def test_a_healthy_server_is_steady(workspace, needs, source, command):
    require(needs)
    run = serve(workspace, source, command, "healthy")
    assert (run.report["verdict"], run.report["step_unit"], run.faults) == ("steady", "request", [])


@pytest.mark.parametrize(("needs", "source", "command"), SERVERS)
def test_an_idle_server_is_not_steady_for_its_warm_up(workspace, needs, source, command):
    require(needs)
    run = serve(workspace, source, command, None)
    assert run.report["verdict"] == "inconclusive"
    assert "not seen to work on requests" in run.report["reason"]
