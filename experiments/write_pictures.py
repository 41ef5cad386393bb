"""Write the synthetic picture files of docs/training.md's results, as a YOLO folder."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import jaxdet

SETS = {  # Pictures, their width and height, objects in each, and the least and greatest side of those.
    "small-objects": (40, (4000, 3000), 30, (24, 24)),
    "large-objects": (200, (640, 480), 1, (200, 440)),
}


def picture(rng, size, objects, sides):
    """Bright shapes on dark blotches, and their rows."""
    image = Image.fromarray(rng.integers(0, 130, (size[1] // 16, size[0] // 16, 3), np.uint8)).resize(size)
    draw, rows = ImageDraw.Draw(image), []
    for label in rng.integers(3, size=objects):
        width, height = rng.integers(*sides, 2, endpoint=True).tolist()
        x, y = rng.integers(0, np.subtract(size, (width, height))).tolist()
        colour, box = (
            tuple(rng.permutation([255, *rng.integers(256, size=2)]).tolist()),
            (x, y, x + width - 1, y + height - 1),
        )
        if label == 2:
            draw.polygon([(x + width / 2, y), box[2:], (x, box[3])], colour)
        else:
            (draw.ellipse if label else draw.rectangle)(box, colour)
        fractions = np.divide([x + width / 2, y + height / 2, width, height], size * 2)
        rows.append(" ".join(map(str, [label, *fractions])))
    return image, rows


def main():
    parser = argparse.ArgumentParser(prog="python -m experiments.write_pictures", description=__doc__)
    parser.add_argument("set", choices=SETS, help="also the name of the new folder")
    name, rng = parser.parse_args().set, np.random.default_rng(0)
    (folder := Path(name)).mkdir()
    (folder / "classes.txt").write_text("\n".join(jaxdet.SyntheticScenes.class_names))
    for number in range(SETS[name][0]):
        image, rows = picture(rng, *SETS[name][1:])
        image.save(folder / f"{number}.jpg", quality=90)
        (folder / f"{number}.txt").write_text("\n".join(rows))


if __name__ == "__main__":
    main()
