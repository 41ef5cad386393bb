"""What is wrong or doubtful in images' labels and pictures."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jaxdet.data.errors import Fault, noting
from jaxdet.data.images import check_picture
from jaxdet.data.listing import folded
from jaxdet.data.sample import BLANK, Sample, picture_of

_DECODING_THREADS, _PICTURES_AT_ONCE = 4, 256


def faults_of(samples: Sequence[Sample], class_names: Sequence[str]) -> list[Fault]:
    """Faults that show without opening a picture."""
    return [*label_faults(samples), *_picture_faults(samples), *_name_faults(samples, class_names)]


def picture_refusals(samples: Sequence[Sample]) -> Iterator[str]:
    """Why each picture that cannot be used cannot: it is missing, damaged, or not of the size that was labelled."""

    def check(sample: Sample) -> list[str]:
        refusals: list[str] = []
        with noting(refusals):
            check_picture(picture_of(sample))
        return refusals

    with ThreadPoolExecutor(_DECODING_THREADS) as threads:
        for start in range(0, len(samples), _PICTURES_AT_ONCE):
            for refusals in threads.map(check, samples[start : start + _PICTURES_AT_ONCE]):
                yield from refusals


def first_alike(rows: NDArray) -> NDArray[np.int64]:
    """For each row, the first that equals it."""
    as_bytes = np.ascontiguousarray(rows + 0.0).view(f"V{8 * rows.shape[1]}").ravel()
    _, first, kind = np.unique(as_bytes, return_index=True, return_inverse=True)
    return first[kind]


def label_faults(samples: Sequence[Sample]) -> Iterator[Fault]:
    """Boxes that repeat another, that have no area, or that leave their image."""
    boxes, labels, area = (
        np.concatenate([getattr(sample, name) for sample in (BLANK, *samples)])
        for name in ("boxes", "labels", "box_area")
    )
    counts = [len(sample.labels) for sample in samples]
    image, starts = np.repeat(np.arange(len(samples)), counts), np.cumsum([0, *counts])
    limit = np.reshape([sample.size or (1, 1) for sample in samples], (-1, 2))[image, ::-1]
    slack = np.array([1 if sample.size else 0.01 for sample in samples])[image, None]
    outside = ((boxes[:, :2] < -slack) | ((boxes[:, 2:] > limit + slack) & (limit > 0))).any(1)
    angles = [sample.rotated[:, 4] for sample in samples if sample.rotated is not None]
    first = first_alike(np.c_[image, labels, boxes, np.concatenate(angles) if angles else np.zeros(len(boxes))])
    repeated = first != np.arange(len(first))
    for row in np.flatnonzero(outside | (area <= 0) | repeated):
        sample, start = samples[int(image[row])], starts[image[row]]
        problem = "leaves the image" if area[row] > 0 else "has no area"
        problem = f"repeats object {first[row] - start + 1}" if repeated[row] else problem
        where = "" if sample.id is None else f"image {sample.id}, "
        yield Fault(sample.source, f"{where}object {row - start + 1} {problem}: {boxes[row].tolist()}")


def _name_faults(samples: Sequence[Sample], class_names: Sequence[str]) -> Iterator[Fault]:
    """Classes that were probably meant as one, such as `Cat` and `cat`."""
    spellings: dict[str, str] = {}
    for label, name in enumerate(class_names):
        first = spellings.setdefault(" ".join(folded(name).split()), name)
        if first != name and (user := next((sample for sample in samples if label in sample.labels), None)):
            yield Fault(user.source, f"class {name!r} is taken as another than {first!r}")


def _picture_faults(samples: Sequence[Sample]) -> Iterator[Fault]:
    if samples and not any(sample.image for sample in samples):
        yield Fault(samples[0].source, "found none of the pictures; --images DIR says where they are")
        return
    owners: dict[Path, Sample] = {}
    for sample in samples:
        if sample.image is None:
            yield Fault(sample.source, f"found no picture for image {sample.file_name or sample.name!r}")
        elif (first := owners.setdefault(sample.image, sample)) is not sample:
            yield Fault(sample.source, f"images {first.id} and {sample.id} are both {sample.image}")
