"""Runs in real processes: killed ones, local workers, and a Dask cluster on loopback."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import vxcode_onnx as vx
from toy_dataset import stored, write_images
from vxcode_onnx.runtime import devices

IMAGES = 6


@pytest.fixture(scope="module")
def start(tmp_path_factory, toy_path):
    images = write_images(tmp_path_factory.mktemp("images"), IMAGES)

    def command(out, *more):
        words = [sys.executable, "-m", "vxcode_onnx", "run", toy_path, images, "-o", out, "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*words, "--device=cpu", *more], **pipes, start_new_session=True)

    return command


@pytest.fixture(scope="module")
def expected(tmp_path_factory, start):
    out = tmp_path_factory.mktemp("expected")
    assert finish(start(out))["new"] == 2 * IMAGES
    return stored(out)


def finish(process):
    out, error = process.communicate(timeout=300)
    assert process.returncode == 0, error
    return json.loads(out)


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def records(out):
    return {path: path.stat().st_ino for path in out.glob("[!.]*/result.json")}


def test_a_run_that_is_killed_again_and_again_ends_the_same(start, expected, tmp_path):
    rng, kept = random.Random(0), {}
    for _ in range(4):
        process = start(tmp_path)
        wait_until(lambda: len(records(tmp_path)) > len(kept) or process.poll() is not None)  # noqa: B023
        time.sleep(rng.uniform(0, 0.25))
        process.kill()
        process.communicate()
        assert records(tmp_path).items() >= kept.items()
        kept = records(tmp_path)
        assert all(vx.load(record) for record in kept)
    assert finish(start(tmp_path))["new"] == 2 * IMAGES - len(kept) > 0
    assert records(tmp_path).items() >= kept.items()
    assert stored(tmp_path) == expected
    assert not list(tmp_path.glob(".staged*"))


@pytest.mark.parametrize("how", ["kill", "ctrl-c", "worker"])
def test_local_workers_end_with_their_run_and_give_the_same_results(start, expected, tmp_path, how):
    process = start(tmp_path, "--workers=2")
    wait_until(lambda: records(tmp_path))
    family = psutil.Process(process.pid).children()
    assert not [link for each in family for link in each.net_connections()]
    if how == "kill":
        process.kill()
    elif how == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        next(each for each in family if "spawn_main" in " ".join(each.cmdline())).kill()
    # The pipes close only when every worker has gone.
    error = process.communicate(timeout=60)[1]
    assert process.returncode == {"kill": -9, "ctrl-c": 130, "worker": 1}[how]
    assert "Traceback" not in error
    if how == "kill":
        finish(start(tmp_path, "--workers=2"))
        assert stored(tmp_path) == expected


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(start, expected, tmp_path):
    dask, found = Path(sys.executable).with_name("dask"), tmp_path / "scheduler.json"
    quiet = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    common = [*quiet, f"--scheduler-file={found}"]
    processes = [subprocess.Popen([dask, "scheduler", "--port=0", *common])]
    try:
        processes += [
            subprocess.Popen([dask, "worker", "--nthreads=1", "--no-nanny", *common], cwd=tmp_path)
            for _ in range(2)
        ]
        wait_until(lambda: found.exists() and found.read_text().endswith("}"))
        process = start(tmp_path / "out", "--scheduler", json.loads(found.read_text())["address"])
        wait_until(lambda: len(records(tmp_path / "out")) >= 3 or process.poll() is not None)
        processes[1].kill()
        assert len(records(tmp_path / "out")) < 2 * IMAGES
        finish(process)
    finally:
        for each in processes:
            each.kill()
            each.wait()
    assert stored(tmp_path / "out") == expected


def test_workers_take_gpus_in_turn(monkeypatch):
    def count(pointer):
        pointer.contents.value = 2

    driver = SimpleNamespace(cuInit=lambda flags: 0, cuDeviceGetCount=count)
    monkeypatch.setattr(devices, "_nvidia_driver", lambda: driver)
    assert devices.spread("cpu", 1) == "cpu"
    monkeypatch.setattr(
        devices, "choose_device", lambda name: devices.Device("CUDAExecutionProvider")
    )
    assert [devices.spread("auto", n) for n in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert devices.spread("cuda:1", 0) == "cuda:1"
