"""`jaxdet inspect DATA`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxdet._errors import UserError
from jaxdet._text import as_json
from jaxdet.anchors import grid_cells, pyramid_anchors
from jaxdet.cli.flags import Positional, parse
from jaxdet.cli.terminal import say
from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import Fault, abridged
from jaxdet.data.inspection import describe, obstacles, shape_obstacles, unmatched_share
from jaxdet.data.read import raise_first, read_what_can_be
from jaxdet.matchers.grid import GridMatcher
from jaxdet.matchers.max_iou import MaxIoUMatcher

_MAX_ANCHORS = 2_000_000


@dataclass(frozen=True)
class Flags:
    """Describe a data set, all that is wrong with it, and the objects that a grid or anchors would leave unmatched."""

    data: Positional[Path]
    """A COCO file or folder, or a VOC, YOLO or DOTA folder."""
    split: str | None = None
    """By default, every image."""
    images: Path | None = None
    """The folder of the pictures, if they are not near the labels."""
    grid: tuple[int, ...] = (7, 13)
    """The sides of square grids, with one object to a cell, to lay over each image."""
    anchor_sizes: tuple[float, ...] = ()
    """Try anchors too: the root of their area on each level."""
    strides: tuple[int, ...] = ()
    """One for each anchor size. By default 8, 16, 32 and so on."""
    ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    """The anchors' heights / widths."""
    image_size: tuple[int, int] = (640, 640)
    """The height and width that images are letterboxed to for the anchors."""
    iou: float = 0.5
    """The IoU at which an anchor matches."""
    json: bool = False
    """Print one JSON object."""


def main(arguments: Sequence[str], started: float) -> None:
    flags = parse(Flags, arguments, "jaxdet inspect")
    dataset, unreadable = read_what_can_be(flags.data, split=flags.split, images=flags.images)
    facts: dict[str, Any] = describe(dataset) | {
        "unmatched": _unmatched(dataset, flags),
        "refused": unreadable + obstacles(dataset),
    }
    facts["refused"] += shape_obstacles(dataset, masks=facts["objects_with_masks"] > 0)
    for line in [as_json(facts)] if flags.json else _lines(facts, dataset.faults):
        say(line)
    raise_first(unreadable)


def _lines(facts: dict[str, Any], faults: list[Fault]) -> Iterator[str]:
    yield "{format}: {images:,} images and {objects:,} objects, at most {most_in_an_image:,} in one".format(**facts)
    if facts["rotated"]:
        yield "The boxes are rotated: the recipe yolov8-obb learns them, and the others the upright boxes round them"
    for kind in "masks", "keypoints":
        if count := facts[f"objects_with_{kind}"]:
            yield f"{count:,} objects have {kind}"
    if facts["images_with_no_label_file"]:
        yield "{images_with_no_label_file:,} pictures have no label file, and so no objects".format(**facts)
    yield "Sizes in pixels: " + (", ".join(f"{name} {side:g}" for name, side in facts["sizes"].items()) or "unknown")
    sections = {
        "Splits": [f"{count:9,}  {name}" for name, count in facts["splits"].items()],
        "Classes": [f"{count:9,}  {name}" for name, count in facts["classes"].items()],
        "Objects left unmatched": [
            f"{share:9.1%}  {name}" for name, share in facts["unmatched"].items() if facts["objects"]
        ],
        "Unused, missing or doubtful": [f"  {line}" for line in abridged(faults)],
        "Training would refuse": [f"  {refusal}" for refusal in facts["refused"]],
    }
    for title, lines in sections.items():
        yield from ("", f"{title}:", *(lines or ["  none"]))


def _unmatched(dataset: Dataset, flags: Flags) -> dict[str, float]:
    strides = flags.strides or tuple(8 << level for level in range(len(flags.anchor_sizes)))
    if len(strides) != len(flags.anchor_sizes):
        raise UserError("--strides needs one for each of --anchor-sizes")
    if not all(
        0 < value < 1e6 for value in (*flags.grid, *flags.anchor_sizes, *strides, *flags.ratios, *flags.image_size)
    ):
        raise UserError(
            "--grid, --anchor-sizes, --strides, --ratios and --image-size must be above 0 and under a million"
        )
    cells = sum(flags.image_size[0] * flags.image_size[1] / stride**2 for stride in strides)
    if max([cells * len(flags.ratios), *(side**2 for side in flags.grid)]) > _MAX_ANCHORS:
        raise UserError(f"that makes more than {_MAX_ANCHORS:,} cells or anchors")
    shares = {}
    for side in flags.grid:
        grid = grid_cells((side, side), (side, side))
        shares[f"grid {side}x{side}"] = unmatched_share(dataset, GridMatcher(), grid, (side, side), letterbox=False)
    if flags.anchor_sizes:
        anchors = pyramid_anchors(flags.image_size, strides, flags.anchor_sizes, flags.ratios or (1.0,))
        for rescue, name in (False, "anchors"), (True, "anchors, with each object's best rescued"):
            shares[name] = unmatched_share(
                dataset, MaxIoUMatcher(flags.iou, flags.iou, rescue), anchors, flags.image_size
            )
    return shares
