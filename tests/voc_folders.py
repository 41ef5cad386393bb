"""Small VOC folders, written by the tests."""

import numpy as np
from PIL import Image


def annotation(objects, size=(40, 60), filename=""):
    parts = [f"<annotation>\n<filename>{filename}</filename>"]
    parts.append(f"<size><width>{size[1]}</width><height>{size[0]}</height></size>")
    for name, box, *more in objects:
        edges = "".join(f"<{tag}>{x}</{tag}>" for tag, x in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
        parts.append(f"<object><name>{name}</name>{''.join(more)}<bndbox>{edges}</bndbox></object>")
    return "\n".join([*parts, "</annotation>\n"])


def write_voc(root, images, splits=None, size=(40, 60)):
    """`images` maps a name to its (class, box) pairs. Each box is painted white on black."""
    for folder in "Annotations", "JPEGImages", "ImageSets/Main":
        (root / folder).mkdir(parents=True)
    for name, objects in images.items():
        (root / "Annotations" / f"{name}.xml").write_text(annotation(objects, size), encoding="utf-8")
        pixels = np.zeros(size, np.uint8)
        for _, (x1, y1, x2, y2), *_ in objects:
            pixels[int(y1) : int(y2), int(x1) : int(x2)] = 255
        Image.fromarray(pixels).save(root / "JPEGImages" / f"{name}.png")
    for split, names in (splits or {}).items():
        (root / "ImageSets/Main" / f"{split}.txt").write_text("\n".join(names), encoding="utf-8")
    return root
