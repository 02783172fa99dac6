"""Opens runs' folders with TensorBoard's own readers: both loaders in Python, and its server."""

import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorboard_data_server
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.context import RequestContext
from tensorboard.data import grpc_provider
from tensorboard.util.tensor_util import make_ndarray

TILEGRAD = Path(__file__).resolve().parents[3] / "build/bin/tilegrad"
TAGS = {
    "loss": "train/loss",
    "lr": "train/lr",
    "grad_norm": "train/grad_norm",
    "step_ms": "speed/step_ms",
    "val_loss": "val/loss",
    "val_accuracy": "val/accuracy",
}
JOBS = [
    "--steps 6",
    "--steps 10",
    "--steps 7 --resume-from 4 --lr 0.01",
]


def train(run, flags):
    common = (
        "--data synthetic --val synthetic --gpus 0 --eval-every 3 --checkpoint-every 2 --keep 0"
    )
    words = [TILEGRAD, "train", "--out", run, *common.split(), *flags.split()]
    subprocess.run(words, check=True, capture_output=True)
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return {
        tag: [(line["step"], float(np.float32(line[key]))) for line in lines if key in line]
        for key, tag in TAGS.items()
    }


@contextmanager
def scripts_reader(run):
    reader = event_accumulator.EventAccumulator(str(run))
    yield lambda: {
        tag: [(event.step, event.value) for event in reader.Scalars(tag)]
        for tag in reader.Reload().Tags()["scalars"]
    }


@contextmanager
def python_loader(run):
    reader = plugin_event_accumulator.EventAccumulator(str(run))
    yield lambda: {
        tag: [(e.step, make_ndarray(e.tensor_proto).item()) for e in reader.Tensors(tag)]
        for tag in reader.Reload().Tags()["tensors"]
    }


@contextmanager
def data_server(run):
    """What `tensorboard` starts by default."""
    port_file = run.parent / "port"
    flags = ["--host=127.0.0.1", "--port=0", f"--port-file={port_file}", "--reload=1", "--checksum"]
    words = [tensorboard_data_server.server_binary(), f"--logdir={run}", *flags]
    with subprocess.Popen([*words, "--die-after-stdin"], stdin=subprocess.PIPE) as server:
        while not (port_file.exists() and port_file.read_text().endswith("\n")):
            assert server.poll() is None
            time.sleep(0.01)
        address = f"127.0.0.1:{int(port_file.read_text())}"
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            provider = grpc_provider.GrpcDataProvider(address, grpc_provider.make_stub(channel))

            def read():
                found = provider.read_scalars(
                    RequestContext(), experiment_id="", plugin_name="scalars", downsample=1000
                )
                return {
                    tag: [(point.step, point.value) for point in points]
                    for tag, points in found.get(".", {}).items()
                }

            yield read


def wait_for(read, expected):
    deadline = time.monotonic() + 20
    while read() != expected and time.monotonic() < deadline:
        time.sleep(0.1)
    assert read() == expected


@pytest.mark.parametrize("reader", [scripts_reader, python_loader, data_server])
def test_a_watching_reader_and_a_new_one_show_each_step_once(reader, tmp_path):
    run = tmp_path / "run"
    run.mkdir()
    with reader(run) as read:
        for flags in JOBS:
            expected = train(run, flags)
            wait_for(read, expected)
    (tmp_path / "port").unlink(missing_ok=True)
    with reader(run) as read:
        wait_for(read, expected)
