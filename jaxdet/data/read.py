"""The entry point for data sets on disk."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from jaxdet.data.dataset import Dataset
from jaxdet.data.voc import read_voc


def read_dataset(
    path: str | PathLike[str], *, split: str | None = None, classes: Sequence[str] | None = None
) -> Dataset:
    """Read a PASCAL VOC folder. Coordinates are taken as written.

    Args:
        path: the folder.
        split: a list in `ImageSets/Main`, such as `"trainval"`. By default, every image.
        classes: the names, in label order. By default, all that the folder uses in any split, sorted.

    Raises:
        DataError: naming the file and the place that cannot be read.
    """
    if classes is not None and (isinstance(classes, str) or len(set(classes)) < len(classes)):
        raise ValueError(f"classes: expected a list of distinct names, got {classes!r}")
    return read_voc(Path(path).expanduser(), split, classes)
