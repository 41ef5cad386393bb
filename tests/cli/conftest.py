import os

import pytest


@pytest.fixture(autouse=True)
def _xla_flags_are_put_back(monkeypatch):
    """`train` adds to them, and they are part of every key in the compilation cache."""
    monkeypatch.setenv("XLA_FLAGS", os.environ.get("XLA_FLAGS", ""))


@pytest.fixture
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
