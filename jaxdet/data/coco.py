"""COCO's JSON: annotations, and results."""

import itertools
import re
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from jaxdet._extras import needs_extra
from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError, reading
from jaxdet.data.files import MAX_LARGE_FILE, MAX_NUMBER, files_in, image_name, subfolder, text_of
from jaxdet.data.images import image_size
from jaxdet.data.sample import Sample

with needs_extra("train"):
    import msgspec

Number = Annotated[float, msgspec.Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]


class Box(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """`[x, y, w, h]`. As tuples, half a million of them would keep the garbage collector busy."""

    x: Number
    y: Number
    width: Number
    height: Number


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str = ""
    height: Number | None = None
    width: Number | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: Box
    area: float | None = None
    iscrowd: bool | float | None = False


class _Category(msgspec.Struct, gc=False):
    id: int
    name: str | int | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


class Result(msgspec.Struct, gc=False, omit_defaults=True):
    """One detection. `category_name` is no part of COCO's format, and lets a result meet truth that has no ids."""

    image_id: int | str
    bbox: Box
    score: float
    category_id: int | None = None
    category_name: str | None = None


def decode(path: Path, kind: Any) -> Any:
    """A JSON file as the given type. An error names the place in it."""
    with reading(path, msgspec.MsgspecError, RecursionError):
        return msgspec.json.decode(text_of(path, MAX_LARGE_FILE), type=kind, strict=False)


def encode(results: list[Result]) -> bytes:
    """The contents of a results file."""
    return msgspec.json.encode(results) + b"\n"


def corners_of(boxes: Sequence[Box]) -> tuple[NDArray, NDArray]:
    """`(x, y, w, h)` rows as corners, and their areas from the sides as written."""
    rows = np.fromiter(
        itertools.chain.from_iterable(map(msgspec.structs.astuple, boxes)), float, 4 * len(boxes)
    ).reshape(-1, 4)
    area = np.maximum(rows[:, 2], 0) * np.maximum(rows[:, 3], 0)
    rows[:, 2:] += rows[:, :2]
    return rows, area


def coco_files(root: Path) -> list[Path]:
    """The JSON files in a folder and its subfolders that may hold boxes."""
    folders = [root, *(path for path in sorted(root.iterdir()) if path.is_dir() and path.name[0] != ".")]
    files = [file for folder in folders for file in files_in(folder, {".json"})]
    return [
        file
        for file in files
        if not re.match("captions|person_keypoints|image_info", file.name) and not file.stem.endswith("results")
    ]


def read_coco(path: Path, split: str | None) -> Dataset:
    """Read a file, or the one in a folder that `split` names. Images and classes come in the order of their ids."""
    path = _choose(path, split)
    file = decode(path, _File)
    with reading(path):
        images = sorted(file.images, key=lambda image: (isinstance(image.id, str), image.id))
        categories = sorted(file.categories, key=lambda category: category.id)
        owner = _join(file.annotations, "image_id", images)
        order, ends = np.argsort(owner, kind="stable"), np.bincount(owner, minlength=len(images)).cumsum()
        labels = _join(file.annotations, "category_id", categories)
    boxes, box_area = corners_of([one.bbox for one in file.annotations])
    crowd = np.array([bool(one.iscrowd) for one in file.annotations], bool)
    area = np.array([one.area for one in file.annotations], float)
    columns = [
        c[order] for c in (boxes, labels, box_area, crowd, crowd & False, np.where(np.isnan(area), box_area, area))
    ]
    folder, samples = _picture_folder(path, images), []
    for image, start, end in zip(images, [0, *ends], ends, strict=False):
        picture = folder and folder / _relative(image)
        size = round(image.height or 0), round(image.width or 0)
        if min(size) <= 0 and picture:
            size = image_size(picture)
        own: Any = (column[start:end] for column in columns)
        samples.append(
            Sample(image_name(image.file_name) or str(image.id), path, picture, size, *own)._replace(id=image.id)
        )
    names = tuple(str(category.id if category.name is None else category.name).strip() for category in categories)
    return Dataset(names, tuple(samples), tuple(category.id for category in categories))


def _choose(path: Path, split: str | None) -> Path:
    if not path.is_dir():
        if split is not None:
            raise DataError(f"{path}: is one file, which has no splits; give its folder")
        return path
    files = coco_files(path)
    named = re.compile(rf"(?<![a-z]){re.escape(split or '')}(?![a-z])", re.IGNORECASE)
    chosen = [file for file in files if split is None or named.search(str(file.relative_to(path).with_suffix("")))]
    if len(chosen) != 1:
        known = ", ".join(str(file.relative_to(path)) for file in files[:8])
        raise DataError(f"{path}: name one of its files, or a split that picks out one: {known}")
    return chosen[0]


def _join(annotations: list[_Annotation], field: str, items: Sequence[_Image | _Category]) -> NDArray[np.int32]:
    places: dict[int | str, int] = {}
    for place, item in enumerate(items):
        if places.setdefault(item.id, place) != place:
            raise ValueError(f"the {field} {item.id!r} is defined twice")
    as_text, wanted = {str(key): place for key, place in places.items()}, list(map(attrgetter(field), annotations))
    joined = np.array([places[key] if key in places else as_text.get(str(key), -1) for key in wanted], np.int32)
    for place in np.flatnonzero(joined < 0).tolist():
        raise ValueError(f"annotations[{place}] has the {field} {wanted[place]!r}, which is not defined")
    return joined


def _relative(image: _Image) -> str:
    return image.file_name.replace("\\", "/")


def _picture_folder(path: Path, images: list[_Image]) -> Path | None:
    """Beside the file or one folder up: there, in `images`, or in a folder named as the file's name ends."""
    split = path.stem.rpartition("_")[2]
    bases = [
        base
        for near in (path.parent, path.resolve().parent.parent)
        for base in (near, subfolder(near, "images", "JPEGImages"))
    ]
    folders = (folder for base in bases for folder in (base / split, base))
    return next(
        (folder for folder in folders if any((folder / _relative(image)).is_file() for image in images[:20])), None
    )
