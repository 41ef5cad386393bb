"""Image files, upright as a labelling tool shows them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxdet._extras import needs_extra
from jaxdet.data.errors import reading

_EXIF_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)


def image_size(path: Path) -> tuple[int, int]:
    """`(height, width)`, from the header alone."""
    with _opened(path) as image:
        return image.size if _is_turned(image) else image.size[::-1]


def load_image(path: Path, size: tuple[int, int]) -> NDArray[np.uint8]:
    """RGB pixels, resized to `(height, width)`."""
    with _opened(path) as image:
        from PIL import Image, ImageOps

        stored = size if _is_turned(image) else size[::-1]
        # A JPEG decodes faster at a fraction of its size. `drafted` gives the part that the picture then covers.
        drafted = image.draft("RGB", stored)
        if image.mode.startswith("I;16"):  # Converting would clip 16-bit greys, where they need scaling.
            image = image.point(lambda grey: grey / 257)
        resized = image.convert("RGB").resize(stored, Image.Resampling.BILINEAR, box=drafted and drafted[1])
        return np.asarray(ImageOps.exif_transpose(resized))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with needs_extra("train"):
        from PIL import Image

    # From a file object, since Pillow garbles a turned TIFF that it maps into memory.
    with reading(path, Image.DecompressionBombError), path.open("rb") as file, Image.open(file) as image:
        yield image


def _is_turned(image: Any) -> bool:
    return image.format != "TIFF" and image.getexif().get(_EXIF_ORIENTATION) in _QUARTER_TURNS  # Pillow turns a TIFF.
