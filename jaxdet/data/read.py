"""The entry point for data sets on disk."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError, reading
from jaxdet.data.files import files_in, subfolder
from jaxdet.data.images import pictures_under
from jaxdet.data.voc import read_voc
from jaxdet.data.yolo import description_in, read_yolo


def read_dataset(
    path: str | PathLike[str],
    *,
    split: str | None = None,
    classes: Sequence[str] | None = None,
    image_sizes: Mapping[str, tuple[int, int]] | None = None,
    images: str | PathLike[str] | None = None,
) -> Dataset:
    """Read COCO, VOC or YOLO labels. docs/data.md describes the layouts.

    Args:
        path: a folder, a COCO JSON file, or a YOLO `data.yaml` or names file.
        split: such as `"trainval"`. By default, every image.
        classes: the names, in label order. By default, the order of their ids or, for VOC, sorted.
        image_sizes: name → `(height, width)`, for YOLO labels whose pictures are absent.
        images: the folder of the pictures, if they are not near the labels.

    Raises:
        DataError: naming the file and the place that cannot be read.
    """
    dataset = _read(Path(path).expanduser(), split, image_sizes or {})
    if images is not None:
        by_name = {path.stem: path for path in pictures_under([images])[0]}
        samples = tuple(sample._replace(image=by_name.get(sample.name)) for sample in dataset.samples)
        dataset = Dataset(dataset.class_names, samples, dataset.category_ids)
    return dataset if classes is None else dataset.with_classes(classes)


def _read(path: Path, split: str | None, image_sizes: Mapping[str, tuple[int, int]]) -> Dataset:
    with reading(path):
        path.stat()
    if path.is_dir() and files_in(subfolder(path, "Annotations"), {".xml"}):
        return read_voc(path, split)
    description = description_in(path) if path.is_dir() else path
    if description and description.suffix.lower() in (".yaml", ".yml", ".names", ".labels", ".txt"):
        return read_yolo(description, split, image_sizes)
    from jaxdet.data.coco import coco_files, read_coco  # It needs the `train` extra to load.

    if coco_files(path) if path.is_dir() else path.suffix.lower() == ".json":
        return read_coco(path, split)
    raise DataError(
        f"{path}: expected COCO's JSON, a folder of VOC's XML, or a YOLO folder with data.yaml or a names file"
    )
