"""A tiny data set whose pictures all differ, and runs on it that stop half-way."""

import json
import shutil
from pathlib import Path

from PIL import Image

from tests.voc_folders import write_voc

RUNS = Path(__file__).parent / "runs"


def write_blocks(root):
    """Ten pictures, of one to four objects each. The stored runs were trained on these."""
    images = {
        f"p{n}": [("ab"[k % 2], [2 + 14 * k, 2 + n, 14 + 14 * k, 18 + 2 * n]) for k in range(1 + n % 4)]
        for n in range(10)
    }
    for png in sorted(write_voc(root, images).glob("JPEGImages/*")):  # A PNG's bytes vary with the version of Pillow.
        with Image.open(png) as picture:
            picture.convert("RGB").save(png.with_suffix(".bmp"))
        png.unlink()
    return root


def stored_run(name, folder):
    """A copy of one of the stored runs, as `folder/run`, beside the data that it was trained on."""
    data, run = write_blocks(folder / "blocks"), shutil.copytree(RUNS / name, folder / "run")
    for file in run.glob("s*.json"):
        file.write_text(file.read_text().replace('"/blocks', json.dumps(str(data.resolve()))[:-1]))
    return run
