"""Paths that were written before their data set was moved."""

from collections.abc import Callable, Iterator
from pathlib import Path

from jaxdet.data.finding.splits import is_usual, kind_of
from jaxdet.data.listing import Listing, folded
from jaxdet.data.paths import is_from_elsewhere, parts_of


def located(
    written: str, root: Path, listing: Listing, is_there: Callable[[Path], object], *, listed: bool = False
) -> Path | None:
    """Where a path leads: as written from `root`, or else without the start that only said where `root` once was.

    Args:
        written: by any system.
        root: where the data set is now.
        listing: spells the path as the disk does.
        is_there: whether a place is what the path is for.
        listed: whether darknet wrote it, which counts from a working folder of any name.
    """
    return next(filter(is_there, _readings(written, root, listing, listed)), None)


def _readings(written: str, root: Path, listing: Listing, listed: bool) -> Iterator[Path]:
    parts, as_written = parts_of(written), Path(written.replace("\\", "/"))
    yield as_written if as_written.is_absolute() else listing.spelled(root, parts)
    if written.startswith("~/"):
        yield as_written.expanduser()
    any_start = is_from_elsewhere(written) or (listed and parts and not listing[root].spelling(parts[0]))
    for cut in range(1, len(parts) + 1):
        start, rest = parts[:cut], parts[cut:]
        names_root = folded(start[-1]) == folded(listing[root].real.name)
        loses_split = any(map(is_usual, start[-2:])) and not kind_of(rest)  # `val/images` is never just `images`.
        if ".." not in rest and (names_root or (any_start and not loses_split and (rest or listed))):
            yield listing.spelled(root, rest)
