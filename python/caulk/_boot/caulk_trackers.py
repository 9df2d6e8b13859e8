"""Finds the run that the program has open in each tracker, and adds a reading to it.

Nothing here imports a tracker, opens or closes a run, or moves the program's step counter.
"""

from __future__ import annotations

import functools
import sys
import textwrap
import threading
import time
from typing import Any, ClassVar, NamedTuple, Protocol

FINDINGS_KEY = "caulk/findings"


class Reading(NamedTuple):
    step: int
    values: dict[str, int]
    findings: str | None  # None if they are as they were


class Tracker(Protocol):
    MODULES: ClassVar[tuple[str, ...]]

    def find_run(self) -> Any:
        """None while the program has no run open."""

    def send(self, run: Any, reading: Reading) -> bool:
        """False if the tracker is too busy to take it."""


def loaded(module: str, name: str) -> Any:
    """None until the program has imported that far. A lazy module is not woken."""
    return vars(sys.modules[module]).get(name) if sys.modules.get(module) else None


class TensorBoard:
    """Each open writer has a thread that empties its queue. A second file would hide the first from TensorBoard."""

    MODULES: ClassVar[tuple[str, ...]] = ("tensorboard", "tensorboardX")
    THREADS: ClassVar[dict[str, str]] = {
        "tensorboard.summary.writer.event_file_writer": "tensorboard.compat.proto.event_pb2",
        "tensorboardX.event_file_writer": "tensorboardX.proto.event_pb2",
    }

    def find_run(self) -> Any:
        """The oldest: add_scalars and add_hparams open more."""
        return next((thread for thread in threading.enumerate() if type(thread).__module__ in self.THREADS), None)

    def send(self, run: Any, reading: Reading) -> bool:
        # The program waits when the queue is full, so on a slow disk its places are left to the program.
        if run._queue.qsize() > 1:
            return False
        protocol = self.THREADS[type(run).__module__]
        event = loaded(protocol, "Event")(wall_time=time.time(), step=reading.step)
        for tag, value in reading.values.items():
            event.summary.value.add(tag=tag, simple_value=value)
        if reading.findings:
            text = event.summary.value.add(tag=FINDINGS_KEY)
            text.metadata.plugin_data.plugin_name = "text"
            text.tensor.dtype = "DT_STRING"
            # TensorBoard shows Markdown, in which what is indented is only text.
            text.tensor.string_val.append(textwrap.indent(reading.findings, "    ").encode())
        run._queue.put_nowait(event if protocol.startswith("tensorboardX") else event.SerializeToString())
        return True


class MLflow:
    """Lightning and others use a client of their own, which only its calls give away."""

    MODULES: ClassVar[tuple[str, ...]] = ("mlflow",)
    SECONDS_TO_WAIT = 10

    def __init__(self) -> None:
        self.is_following = False
        self.last_logged: tuple[str, str] | None = None

    def follow(self, client_class: Any, name: str) -> None:
        method = getattr(client_class, name)

        @functools.wraps(method)
        def noting(client: Any, *arguments: Any, **keywords: Any) -> Any:
            run = (client.tracking_uri, arguments[0] if arguments else keywords.get("run_id", ""))
            if name != "set_terminated":
                self.last_logged = run
            elif self.last_logged == run:
                self.last_logged = None
            return method(client, *arguments, **keywords)

        setattr(client_class, name, noting)

    def find_run(self) -> tuple[str, str] | None:
        client_class = loaded("mlflow.tracking.client", "MlflowClient")
        if client_class and not self.is_following:
            self.is_following = True
            for name in "log_batch", "log_metric", "set_terminated":
                self.follow(client_class, name)
        stacks = loaded("mlflow.tracking.fluent", "_active_run_stack")
        if stacks is not None and not isinstance(stacks, list):  # one for each thread, since 2.18
            stacks = [run for stack in stacks.get_all_thread_values().values() for run in stack]
        if stacks:
            return loaded("mlflow", "get_tracking_uri")(), stacks[-1].info.run_id
        return self.last_logged

    def send(self, run: tuple[str, str], reading: Reading) -> bool:
        uri, run_id = run
        store = loaded("mlflow.tracking.client", "MlflowClient")(uri)._tracking_client.store
        now = int(time.time() * 1000)
        metrics = [
            {"key": key, "value": float(value), "timestamp": now, "step": reading.step}
            for key, value in reading.values.items()
        ]
        tags = [{"key": FINDINGS_KEY, "value": reading.findings}] if reading.findings else []
        if hasattr(store, "get_host_creds"):
            # The client would try again for minutes, and draw its pauses from the program's `random`.
            loaded("mlflow.utils.rest_utils", "http_request")(
                store.get_host_creds(),
                "/api/2.0/mlflow/runs/log-batch",
                "POST",
                max_retries=0,
                timeout=self.SECONDS_TO_WAIT,
                json={"run_id": run_id, "metrics": metrics, "tags": tags},
            ).raise_for_status()
        else:
            metric, tag = loaded("mlflow.entities", "Metric"), loaded("mlflow.entities", "RunTag")
            store.log_batch(run_id, [metric(**each) for each in metrics], [], [tag(**each) for each in tags])
        return True


class WeightsAndBiases:
    """A reading joins the row that the program logs next, because a row of its own would take a step."""

    MODULES: ClassVar[tuple[str, ...]] = ("wandb",)

    def find_run(self) -> Any:
        return loaded("wandb", "run")

    def send(self, run: Any, reading: Reading) -> bool:
        run.log(reading.values, commit=False)
        if reading.findings:
            run.summary[FINDINGS_KEY] = reading.findings
        return True


TRACKERS: dict[str, type[Tracker]] = {"tensorboard": TensorBoard, "mlflow": MLflow, "wandb": WeightsAndBiases}
