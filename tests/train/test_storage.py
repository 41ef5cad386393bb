import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxdet._errors import UserError
from jaxdet.train.checkpoints import Checkpoints
from jaxdet.train.plan import Plan
from jaxdet.train.recipes import RECIPES
from jaxdet.train.run_folder import FORMAT_VERSION, load_run, read_settings
from jaxdet.train.sources import open_source
from tests.voc_folders import write_voc

RUNS = Path(__file__).parent / "runs"
ARRAYS = {"a": np.random.default_rng(0).random(50_000), "step": np.int32(3)}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_run_folder_of_each_version_opens(version):
    run = load_run(RUNS / f"version-{version}")
    assert (run.recipe.name, run.class_names[0]) == ("yolov1", "rectangle")
    output = run.model(np.linspace(0, 1, 16 * 16 * 3, dtype=np.float32).reshape(1, 16, 16, 3))
    np.testing.assert_allclose(output, np.load(RUNS / f"version-{version}-output.npy"), atol=1e-4)


def test_version_1_keeps_the_network_and_the_anchors_that_it_had():
    recipe = read_settings(RUNS / "version-1-stopped").plan.recipe
    assert (recipe.leak, recipe.ratios) == (0, (0.5, 1, 2))


def test_a_later_version_is_refused(tmp_path):
    settings = shutil.copytree(RUNS / "version-1", tmp_path / "run") / "settings.json"
    settings.write_text(settings.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(UserError, match="has format version 99"):
        load_run(tmp_path / "run")


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:5000] + bytes(8) + data[5008:]])
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_stands(tmp_path, damage):
    checkpoints = Checkpoints(tmp_path)
    for step in 1, 2, 10:
        checkpoints.save(step, ARRAYS)
    largest = max((tmp_path / "checkpoints/10").rglob("*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(damage(largest.read_bytes()))
    with pytest.raises(UserError, match="10: is missing or damaged; delete it to resume from step 2"):
        checkpoints.latest()
    shutil.rmtree(tmp_path / "checkpoints/10")
    np.testing.assert_equal(checkpoints.latest(), ARRAYS)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_leaves_the_last_checkpoint(tmp_path):
    Checkpoints(tmp_path).save(1, ARRAYS)
    program = """
import pathlib, resource, sys
from jaxdet._errors import UserError
from jaxdet.train.checkpoints import Checkpoints
checkpoints = Checkpoints(pathlib.Path(sys.argv[1]))
arrays = checkpoints.latest()
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    checkpoints.save(2, arrays)
except UserError as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, timeout=100)
    assert "2: could not be written" in result.stdout
    assert [path.name for path in Checkpoints(tmp_path).folders] == ["1"]
    np.testing.assert_equal(Checkpoints(tmp_path).latest(), ARRAYS)
    Checkpoints(tmp_path).save(3, ARRAYS)
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["1", "3"]


def test_the_feed_of_files_resumes_where_it_was(tmp_path):
    data = write_voc(tmp_path, {f"i{n}": [("a", [n, 3, 30, 25])] for n in range(9)})
    source = open_source(Plan(RECIPES["yolov1"](image_size=(16, 16)), data=data, batch_size=4))
    np.testing.assert_equal(
        *map(jax.tree.leaves, (next(source.feed(5)), next(itertools.islice(source.feed(0), 5, None))))
    )
