"""COCO's JSON: annotations, and results."""

import itertools
from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from jaxdet._extras import needs_extra
from jaxdet.data.coco_shapes import CocoShapes, stamp_of
from jaxdet.data.dataset import Dataset, Origin
from jaxdet.data.errors import DataError, reading
from jaxdet.data.files import MAX_LARGE_FILE, MAX_NUMBER, text_of
from jaxdet.data.foreign import refuse_foreign
from jaxdet.data.paths import image_name
from jaxdet.data.sample import Sample
from jaxdet.data.shapes import mirror_of

with needs_extra("train"):
    import msgspec

Number = Annotated[float, msgspec.Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]


class Contents(IntEnum):
    """What a file's annotations are. The less it is, the likelier the file is the truth for boxes."""

    BOXES = 0
    KEYPOINTS = 1
    SCORES = 2
    IMAGES = 3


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
    coco_url: Any = None
    neg_category_ids: list[int] | None = None
    not_exhaustive_category_ids: list[int] | None = None

    @property
    def path(self) -> str:
        """`file_name`, in the folder that `coco_url` has it in. LVIS gives only the second."""
        if isinstance(self.coco_url, str) and "/" not in self.file_name and self.coco_url.endswith(self.file_name):
            return "/".join(self.coco_url.split("/")[-2:])
        return self.file_name


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: Box
    area: float | None = None
    iscrowd: bool | float | None = False
    score: Any = None


class _Category(msgspec.Struct, gc=False):
    id: int
    name: str | int | None = None
    keypoints: Any = None
    frequency: Any = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] | None = None


class Result(msgspec.Struct, gc=False, omit_defaults=True):
    """One detection. The two names are no part of COCO's format, and let a result meet truth that has other ids.

    Nor is `poly`, which holds a rotated box's corners as it does for Ultralytics.
    """

    image_id: int | str
    score: float
    bbox: Box | None = None
    category_id: int | None = None
    category_name: str | None = None
    file_name: str | None = None
    segmentation: Any = None
    keypoints: Any = None
    poly: Any = None


class _ResultsFile(msgspec.Struct):
    annotations: list[Result]
    images: list[_Image] = []
    categories: list[_Category] = []


class _Caption(msgspec.Struct, gc=False):
    caption: Any = None


class _Outline(msgspec.Struct):
    images: list[msgspec.Raw]
    annotations: list[_Caption] = []


def _decode(path: Path, kind: Any) -> Any:
    """A JSON file as the given type. An error names the place in it, or the format that it is really in."""
    try:
        with reading(path, msgspec.MsgspecError, RecursionError):
            return msgspec.json.decode(text_of(path, MAX_LARGE_FILE), type=kind, strict=False)
    except DataError:
        refuse_foreign([path], results=kind is not _File)
        raise


def may_be_coco(path: Path) -> bool:
    """Whether a file that `parse_coco` refuses was meant as COCO's boxes, or is too damaged to tell."""
    try:
        outline = msgspec.json.decode(text_of(path, MAX_LARGE_FILE), type=_Outline)
    except msgspec.ValidationError:
        return False
    except (OSError, ValueError, RecursionError):
        return True
    return all(annotation.caption is None for annotation in outline.annotations)


def parse_coco(path: Path) -> tuple[Dataset, Contents]:
    """One file's images, without their pictures. Images and classes come in the order of their ids."""
    file = _decode(path, _File)
    annotations = file.annotations or []
    with reading(path):
        images = sorted(file.images, key=lambda image: (isinstance(image.id, str), image.id))
        categories = sorted(file.categories, key=lambda category: category.id)
        owner = _join(annotations, "image_id", images)
        order, ends = np.argsort(owner, kind="stable"), np.bincount(owner, minlength=len(images)).cumsum().tolist()
        labels = _join(annotations, "category_id", categories)
    boxes, box_area = corners_of([one.bbox for one in annotations])
    crowd = np.array([bool(one.iscrowd) for one in annotations], bool)
    area = np.array([one.area for one in annotations], float)
    columns = [
        c[order] for c in (boxes, labels, box_area, crowd, crowd & False, np.where(np.isnan(area), box_area, area))
    ]
    with reading(path):
        shapes, samples = CocoShapes(path.absolute(), stamp_of(path), order), []
    names = {one.id: _name(one) for one in categories}
    for image, start, end in zip(images, [0, *ends], ends, strict=False):
        name, size = image_name(image.file_name) or str(image.id), (round(image.height or 0), round(image.width or 0))
        more = image.id, image.path, partial(shapes.between, start, end), _federated(image, names)
        samples.append(Sample._make((name, path, None, size, *[c[start:end] for c in columns], *more, None)))
    skeletons = [one.keypoints for one in categories if isinstance(one.keypoints, list) and one.keypoints]
    points, mirrors = max(map(len, skeletons), default=0), set(map(mirror_of, skeletons))
    origin = Origin(
        keypoint_shape=(points, 3) if points else None,
        mirrored_keypoints=mirrors.pop() if len(mirrors) == 1 else None,
        frequencies={_name(one): one.frequency for one in categories if isinstance(one.frequency, str)},
    )
    dataset = Dataset(tuple(map(_name, categories)), tuple(samples), tuple(one.id for one in categories), origin)
    if file.annotations is None:
        return dataset, Contents.IMAGES
    if annotations and annotations[0].score is not None:
        return dataset, Contents.SCORES
    return dataset, Contents.KEYPOINTS if points else Contents.BOXES


def parse_results(path: Path) -> tuple[list[Result], bool]:
    """A list of results; or those in a whole COCO file, with the names that it gives their ids, and then true."""
    file = _decode(path, list[Result] | _ResultsFile)
    for row, one in enumerate(file if isinstance(file, list) else file.annotations):
        if one.bbox is None and not (one.segmentation or one.keypoints or one.poly):
            raise DataError(f"{path}: result {row + 1}: expected a `bbox`, a `segmentation` or `keypoints`")
    if isinstance(file, list):
        return file, False
    file_names = {str(image.id): image.file_name or None for image in file.images}
    class_names = {category.id: _name(category) for category in file.categories if category.name is not None}
    for result in file.annotations:
        result.file_name = file_names.get(str(result.image_id), result.file_name)
        result.category_name = class_names.get(result.category_id, result.category_name)
    return file.annotations, True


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


def _federated(image: _Image, names: dict[int, str]) -> Any:
    if image.neg_category_ids is None:
        return None
    lists = image.neg_category_ids, image.not_exhaustive_category_ids or ()
    return tuple(tuple(names[id] for id in own if id in names) for own in lists)


def _name(category: _Category) -> str:
    return str(category.id if category.name is None else category.name).strip()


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
