import numpy as np
import pytest

import jaxdet
from tests.helpers import close

ANCHORS = jaxdet.pyramid_anchors((16, 32), (8, 16), (10, 20))


def test_maps_come_out_in_the_anchors_order():
    maps = []
    for (rows, columns), stride in zip(ANCHORS.grid_sizes, (8, 16), strict=True):
        centres = (np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1) + 0.5) * stride
        maps.append(np.tile(centres, 3)[None])
    close(jaxdet.flatten_levels(maps, ANCHORS)[0], jaxdet.convert_boxes(ANCHORS.boxes, "xyxy", "cxcywh")[:, :2])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(4, 2, 6), (2, 1, 6)], r"maps\[0\]: expected shape \[..., 2, 4, 3·K\], got \(4, 2, 6\); are height and"),
        ([(2, 4, 7), (1, 2, 7)], r"maps\[0\]: expected shape"),
        ([(2, 4, 6), (1, 2, 9)], r"maps\[1\]: expected shape \[..., 1, 2, 6\]"),
        ([(2, 4, 6)], "maps: expected a list with one for each of the 2 levels, got 1"),
    ],
)
def test_maps_that_do_not_fit_the_grid_are_named(shapes, message):
    with pytest.raises(ValueError, match=message):
        jaxdet.flatten_levels([np.zeros(shape) for shape in shapes], ANCHORS)
