"""What `jaxdet train` settles before JAX starts."""

import os
import subprocess
import sys

import jax
import pytest

from jaxdet.train.devices import Cluster, ask_for_determinism

FLAG = "--xla_gpu_deterministic_ops=true"


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("", FLAG),
        ("--xla_dump_to=here", f"--xla_dump_to=here {FLAG}"),
        ("--xla_gpu_deterministic_ops=false", None),
        ("--xla_gpu_exclude_nondeterministic_ops", None),
        ("my-flags.txt", None),
    ],
)
def test_determinism_joins_the_user_s_xla_flags_and_overrules_none(monkeypatch, own, expected):
    monkeypatch.setenv("XLA_FLAGS", own)
    ask_for_determinism()
    assert os.environ["XLA_FLAGS"] == (expected or own)


@pytest.mark.thorough
def test_the_flag_is_set_before_xla_reads_its_flags(tmp_path):
    """XLA stops at a flag that it does not know, and dumps the options that each program was compiled with."""
    program = "import sys; from jaxdet.cli.main import main; sys.exit(main())"
    flags = ["train", "yolov1", "--width", "4", "--image-size", "8", "8", "--steps", "1", "--learning-rate", "inf"]
    environment = os.environ | {"XLA_FLAGS": f"--xla_dump_to={tmp_path}", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    subprocess.run(
        [sys.executable, "-c", program, *flags], env=environment, cwd=tmp_path, capture_output=True, timeout=100
    )
    (options,) = tmp_path.glob("*jit_step*debug_options")
    assert "xla_gpu_deterministic_ops: true" in options.read_text()


@pytest.mark.parametrize(("setting", "expected"), [("", "localhost:7001"), ("127.0.0.1:7002", "127.0.0.1:7002")])
def test_the_coordinator_listens_at_its_own_address_unless_jax_s_setting_names_another(monkeypatch, setting, expected):
    given = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: given.update(options))
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", setting)
    Cluster("localhost:7001", 2).join()
    assert given["coordinator_bind_address"] == expected
