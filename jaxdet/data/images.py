"""Image files, upright as a labelling tool shows them."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxdet._extras import needs_extra
from jaxdet.data.errors import DataError, reading
from jaxdet.data.listing import Listing, is_hidden, suffix_of

_USUAL_SUFFIXES = frozenset({".jpg", ".jpeg", ".png"})
_TEXT_SUFFIXES = frozenset({".txt", ".xml", ".json", ".yaml", ".yml", ".csv", ".md"})
_NO_PIXELS = frozenset({"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"})  # Pillow knows these, but cannot decode them.
_EXIF_ORIENTATION, _TIFF_SAMPLE_FORMAT = 0x0112, 339
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_QUARTER_TURNS = 5, 6, 7, 8
_STRIP_ROWS, _LARGE = 256, 1 << 24
# What Pillow's decoders raise on damaged files, besides OSError and ValueError.
_DAMAGE = SyntaxError, EOFError, IndexError, KeyError, TypeError, RuntimeError, OverflowError, struct.error


def pictures_under(paths: Iterable[str | PathLike[str]]) -> tuple[list[Path], list[Path]]:
    """The pictures among these files and under these folders, each once; and all else, with the folders not entered.

    Raises:
        DataError: if a path is absent.
    """
    listing = Listing()
    pictures: list[Path] = []
    others: list[Path] = []
    files: dict[tuple[Path, str], Path] = {}
    for path in (Path(path).expanduser() for path in paths):
        with reading(path):
            path.stat()
        if not path.is_dir():
            files.setdefault((path.parent.resolve(), path.name), path)
            continue
        for folder in listing.walk(path):
            others += [folder.path] if folder.problem else [folder.path / n for n in folder.subfolders if is_hidden(n)]
            for name in folder.names:
                files.setdefault((folder.real, name), folder.path / name)
    for file in files.values():
        (pictures if is_picture(file.parent, file.name) else others).append(file)
    return pictures, others


def is_picture(folder: Path, name: str) -> bool:
    """Whether a file is named as a picture, sound or not, or else opens as one."""
    if has_picture_suffix(name):
        return True
    if suffix_of(name) in _TEXT_SUFFIXES or not (folder / name).is_file():
        return False
    try:
        with _opened(folder / name):
            return True
    except DataError:
        return False


def has_picture_suffix(name: str) -> bool:
    """Whether a name ends as those of some format that Pillow decodes."""
    suffix = suffix_of(name)
    return suffix in _USUAL_SUFFIXES or (suffix != "" and suffix not in _TEXT_SUFFIXES and suffix in _suffixes())


def image_size(path: Path) -> tuple[int, int]:
    """`(height, width)`, from the header."""
    with _opened(path) as image:
        return image.size if _orientation(image) in _QUARTER_TURNS else image.size[::-1]


def check_picture(path: Path) -> None:
    """Raise a `DataError` unless the whole picture can be decoded."""
    with _opened(path) as image:
        _draft(image, path, (1, 1))
        image.load()


def load_image(path: Path, size: tuple[int, int]) -> NDArray[np.uint8]:
    """RGB pixels, resized to `(height, width)`."""
    with _opened(path) as image:
        orientation = _orientation(image)
        stored = size if orientation in _QUARTER_TURNS else size[::-1]
        covered = _draft(image, path, stored)
        if image.mode.startswith(("I", "F")):
            image = _eight_bits(image)
        elif image.mode not in ("L", "RGB"):
            image = image.convert("RGB")
        image = image.resize(stored, pillow().Resampling.BILINEAR, box=covered)
        if orientation in _TURNS:
            image = image.transpose(pillow().Transpose[_TURNS[orientation]])
        return np.asarray(image.convert("RGB"))


@cache
def pillow() -> Any:
    """`PIL.Image`."""
    with needs_extra("train"):
        from PIL import Image

    return Image


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # From a file object, since Pillow garbles a turned TIFF that it maps into memory.
    with reading(path, pillow().DecompressionBombError, *_DAMAGE), path.open("rb") as file:
        try:
            image = pillow().open(file)
        except (pillow().UnidentifiedImageError, ImportError):  # Ultralytics patches `open` to try a plugin next.
            raise ValueError("is not a picture that Pillow can open") from None
        with image:
            if image.format in _NO_PIXELS:
                raise ValueError(f"is in the {image.format} format, which Pillow cannot decode")
            yield image


@cache
def _suffixes() -> frozenset[str]:
    formats = pillow().registered_extensions()
    decoded = {"MPO", *pillow().OPEN} - _NO_PIXELS
    return frozenset(suffix for suffix, format in formats.items() if format in decoded)


def _draft(image: Any, path: Path, size: tuple[int, int]) -> tuple[float, ...] | None:
    """Decode at a fraction of the full size where the format can. It gives the part that the picture then covers."""
    if image.format == "JPEG2000" and image.width * image.height > _LARGE and _can_be_halved(image, path, size):
        image.reduce = 1  # Whole, its decoder takes 19 bytes a pixel.
        image.load()
    drafted = image.draft("RGB", size)
    return drafted and drafted[1]


def _can_be_halved(image: Any, path: Path, size: tuple[int, int]) -> bool:
    """A JPEG 2000 file has as many halvings as its coding style says, in the eighth byte after that marker."""
    with path.open("rb") as file:
        style = file.read(1 << 16).partition(b"\xff\x4f\xff\x51")[2].partition(b"\xff\x52\0")[2]
    return any(style[6:7]) and image.width >= 2 * size[0] and image.height >= 2 * size[1]


def _orientation(image: Any) -> int | None:
    """EXIF's code for the turn that is still to be made. A block that cannot be read asks for none."""
    if image.format == "TIFF":  # Pillow turns it.
        return None
    if image.format == "PNG":  # Its block may follow its pixels, whose errors must not pass for the block's.
        image.load()
    try:
        return image.getexif().get(_EXIF_ORIENTATION)
    except (OSError, ValueError, *_DAMAGE):
        return None


def _eight_bits(image: Any) -> Any:
    """Deep greys, which converting would clip. Strips keep the copies small."""
    unsigned = image.format == "TIFF" and image.tag_v2.get(_TIFF_SAMPLE_FORMAT, (1,))[0] == 1

    def strips() -> Iterator[NDArray[np.float64]]:
        for top in range(0, image.height, _STRIP_ROWS):
            strip = np.asarray(image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height))))
            yield (strip.view(np.uint32) if unsigned and image.mode == "I" else strip).astype(np.float64)

    low, high = np.inf, -np.inf
    for strip in strips():
        finite = np.isfinite(strip)
        low, high = strip.min(initial=low, where=finite), strip.max(initial=high, where=finite)
    sixteen_bits = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    if sixteen_bits and (high >= 1 << 14 or low == high):  # Below that, it holds a sensor's 10 to 14 bits.
        low, high = 0, 65535
    elif not low < high:
        low, high = 0, 1
    greys = [np.nan_to_num((strip - low) * 255 / (high - low)).clip(0, 255).astype(np.uint8) for strip in strips()]
    return pillow().fromarray(np.concatenate(greys))
