"""Real processes: several devices, several hosts, and runs that are killed."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

from jaxdet.cli.main import main
from jaxdet.train.run_folder import load_run
from tests.voc_folders import write_voc

pytestmark = pytest.mark.thorough
TINY = ["yolox", "--width", "8", "--levels", "1", "--image-size", "24", "24", "--batch-size", "8"]


def start(*flags, devices=1):
    command = [
        sys.executable,
        "-c",
        "import sys; from jaxdet.cli.main import main; sys.exit(main())",
        "train",
        *map(str, flags),
    ]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(*processes, status=0):
    try:
        messages = [process.communicate(timeout=100)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * len(processes), messages
    return messages[0]


def outcome(folder):
    metrics = json.loads((folder / "metrics.json").read_text())
    return np.concatenate(
        [[metrics["loss"], metrics["AR100"]], *map(np.ravel, jax.tree.leaves(load_run(folder).model))]
    )


def wait_for(folder, pattern, process):
    deadline = time.monotonic() + 90
    while not any(folder.glob(pattern)):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.timeout(300)
def test_the_number_of_devices_changes_nothing(tmp_path):
    for devices in 1, 8:
        finish(start(*TINY, "--steps", 4, "--out", tmp_path / str(devices), devices=devices))
        np.testing.assert_allclose(outcome(tmp_path / str(devices)), outcome(tmp_path / "1"), rtol=0, atol=2e-3)


def cluster_on_loopback():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return ["--cluster.coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--cluster.processes", 2]


def test_one_process_s_mistake_stops_both(tmp_path):
    (tmp_path / "in the way").touch()
    flags = [*TINY, *cluster_on_loopback(), "--out", tmp_path]
    first, second = (start(*flags, "--cluster.process-id", n) for n in range(2))
    assert "another process has stopped" in finish(second, status=1)
    assert "not an empty folder" in finish(first, status=1)


def test_two_processes_on_loopback_equal_one(tmp_path):
    images = {f"i{n}": [("a", [2 + n, 3, 30 + n, 25 + n])] for n in range(15)}
    data = write_voc(tmp_path / "data", images, {"test": list(images)[:7]})
    flags = [*TINY, "--steps", 4, "--data", data, "--eval-split", "test"]
    cluster = cluster_on_loopback()
    finish(
        *(
            start(*flags, *cluster, "--cluster.process-id", n, "--out", tmp_path / f"host{n}", devices=2)
            for n in range(2)
        )
    )
    finish(start(*flags, "--out", tmp_path / "alone"))
    np.testing.assert_allclose(outcome(tmp_path / "host0"), outcome(tmp_path / "alone"), rtol=0, atol=2e-3)
    assert not (tmp_path / "host1").exists()


def test_a_run_stopped_and_killed_resumes_to_the_same_weights(tmp_path, capsys):
    flags, folder = [*TINY, "--steps", 400, "--checkpoint-every", 50], tmp_path / "broken"
    finish(start(*flags, "--out", tmp_path / "whole"))

    wait_for(folder, "checkpoints/50", process := start(*flags, "--out", folder))
    process.send_signal(signal.SIGINT)
    assert "go on with --resume" in finish(process, status=130).splitlines()[-1]

    wait_for(folder, "checkpoints/.*.partial/*", process := start("yolox", "--out", folder, "--resume"))
    process.send_signal(signal.SIGSTOP)
    second = main(["train", "yolox", "--out", str(folder), "--resume"])
    process.kill()
    finish(process, status=-signal.SIGKILL)
    assert second == 1
    assert "another jaxdet train is at work" in capsys.readouterr().err

    finish(start(*flags, "--out", folder, "--resume"))
    np.testing.assert_array_equal(outcome(folder), outcome(tmp_path / "whole"))
