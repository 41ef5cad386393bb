"""A detector's file is public names alone, and works wherever it is pasted."""

import ast
import runpy
import sys
from pathlib import Path

import jax
import pytest

import jaxdet
import jaxdet.typing
from jaxdet.testing import check_loss
from tests.subjects import SUBJECTS

FILES = sorted(Path(jaxdet.__file__).parent.glob("detectors/[!_]*.py"))
EACH_FILE = pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
PUBLIC = {"jaxdet": jaxdet.__all__, "jaxdet.typing": jaxdet.typing.__all__}


def pasted(file, folder, future):
    text = file.read_text("utf-8").replace('"""\n\n', '"""\n\nfrom __future__ import annotations\n', future)
    (folder / "mine.py").write_text(text, "utf-8")
    return runpy.run_path(str(folder / "mine.py"))


@EACH_FILE
def test_only_public_names_are_used(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("jaxdet")):
            assert {alias.name for alias in node.names} <= set(PUBLIC.get(node.module, ())), node.module
        elif isinstance(node, ast.Import):
            assert {alias.name for alias in node.names} <= {
                "jax",
                "jax.numpy",
                "jaxdet",
                "optax",
                *sys.stdlib_module_names,
            }
        elif isinstance(node, ast.Attribute):
            assert getattr(node.value, "id", None) != "jaxdet" or node.attr in jaxdet.__all__
            assert not node.attr.startswith("_")


@EACH_FILE
@pytest.mark.parametrize("future", [pytest.param(False, marks=pytest.mark.exhaustive), True])
@pytest.mark.thorough
def test_a_copy_is_the_same_program(file, future, tmp_path, monkeypatch):
    copy = pasted(file, tmp_path, future)
    names = [name for name in copy if name.startswith(file.stem) and name in jaxdet.__all__]
    assert f"{file.stem}_loss" in names
    for subject in (subject for subject in SUBJECTS if subject.name.split()[0] in names):
        original = jax.eval_shape(lambda scene, own=subject: own.call(scene), subject.scene)
        with monkeypatch.context() as patch:
            patch.setattr(jaxdet, name := subject.name.split()[0], copy[name])
            assert jax.eval_shape(lambda scene, own=subject: own.call(scene), subject.scene) == original


@pytest.mark.thorough
@pytest.mark.exhaustive
@pytest.mark.timeout(300)
def test_a_copy_passes_check_loss(tmp_path):
    check_loss(pasted(FILES[0].with_name("fast_rcnn.py"), tmp_path, True)["fast_rcnn_loss"], (4,), (3, 4), smooth=True)


@pytest.mark.thorough
def test_check_loss_finds_a_loss_that_forgets_its_mask():
    def forgetful(logits, deltas, anchors, truth, mask, **weights):
        return jaxdet.retinanet_loss(logits, deltas, anchors, truth, **weights)

    with pytest.raises(AssertionError, match="padding"):
        check_loss(forgetful, (3,), (4,))
