"""Small data sets in each format, and perfect results for them."""

import io
import json

from PIL import Image

import jaxdet
from tests.voc_folders import annotation


def _picture():
    Image.new("RGB", (60, 40)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


PICTURE = _picture()
NAMES = "cat\ndog\n"
# One cat and one dog, in each format's own terms.
CAT, DOG = "0 0.3 0.3 0.4 0.4", "1 0.75 0.75 0.5 0.5"
CAT_BOX, DOG_BOX = [6, 4, 24, 16], [30, 20, 30, 20]
XML = annotation([("cat", [6, 4, 30, 20])])


def write(root, files, save=str.encode):
    """`files` maps a path to its text, its bytes, its JSON, or `None` for a picture of 60×40."""
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        contents = json.dumps(contents) if isinstance(contents, list | dict) else contents
        (root / name).write_bytes(save(contents) if isinstance(contents, str) else contents or PICTURE)
    return root


def coco_of(*images, categories=((1, "cat"), (2, "dog")), first_id=0, **more):
    """A cat in each image, which is a `file_name` or a dict of its fields."""
    images = [image if isinstance(image, dict) else {"file_name": image} for image in images]
    ids = range(first_id, first_id + len(images))
    cat = max(id for id, name in categories if name == "cat")
    return {
        "images": [{"id": id, "width": 60, "height": 40} | image for id, image in zip(ids, images, strict=True)],
        "categories": [{"id": id, "name": name} for id, name in categories],
        "annotations": [{"image_id": id, "category_id": cat, "bbox": CAT_BOX} | more for id in ids],
    }


def yolo_of(*stems, images="images", labels="labels"):
    """A cat in each image."""
    return {f"{images}/{stem}.png": None for stem in stems} | {f"{labels}/{stem}.txt": CAT for stem in stems}


def pictures(dataset, root):
    return [sample.image and sample.image.relative_to(root).as_posix() for sample in dataset.samples]


def names(dataset):
    return [sample.name for sample in dataset.samples]


def faults(dataset, root):
    return [str(fault).replace(f"{root}/", "") for fault in dataset.faults]


def ap(results, dataset, **options):
    return jaxdet.evaluate(jaxdet.read_detections(results, dataset, **options), dataset).summary["AP"]
