import io

import numpy as np
import pytest

import jaxdet
from jaxdet import plot
from tests.helpers import found, one_image


def test_an_assignment_shows_who_got_nothing():
    candidates = jaxdet.Candidates(anchors=jaxdet.point_anchors((32, 32), [8]))
    truth = one_image([[0, 0, 16, 16], [21, 21, 27, 27]])
    figure = plot.plot_assignment(np.zeros((32, 32, 3)), candidates, truth, jaxdet.FCOSMatcher()(candidates, truth))
    assert [text.get_text() for text in figure.axes[0].texts] == ["4", "unmatched"]
    assert figure.axes[0].collections[1].get_offsets().tolist() == [[4, 4], [12, 4], [4, 12], [12, 12]]


def drawn(boxes, quality):
    candidates = jaxdet.Candidates(anchors=jaxdet.point_anchors((8, 24), [8]), boxes=boxes)
    assignment = jaxdet.Assignment.from_index([0, 0, 0], [True, True, False], quality=quality)
    return plot.plot_assignment(np.zeros((8, 24, 3)), candidates, one_image([[0, 0, 16, 8]]), assignment).axes[0]


def outlines(axes):
    return [patch.get_bbox().extents.tolist() for patch in axes.patches]


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_an_assignment_shows_quality_and_predictions():
    axes = drawn(np.array([[0, 0, 12, 8], [9, 1, 15, 7], [0, 0, 16, 8]]), [0.75, 0.125, 0])
    assert outlines(axes) == [[0, 0, 12, 8], [9, 1, 15, 7], [0, 0, 16, 8]]  # Two predictions, then the object.
    assert legend(axes) == ["quality 0.88, best IoU 0.75"]
    strong, weak = axes.collections[1].get_sizes()
    assert strong > 3 * weak > 0


@pytest.mark.parametrize("boxes", [None, np.ones((5, 3, 4))], ids=["none", "a whole batch's"])
def test_without_its_own_predictions_an_image_shows_anchors(boxes):
    axes = drawn(boxes, [1, 1, 0])
    assert outlines(axes)[:2] == [[0, 0, 8, 8], [8, 0, 16, 8]]
    assert legend(axes) == ["quality 2.00"]


def test_positives_of_no_quality_leave_an_object_unmatched():
    assert drawn(None, [0, 1e-7, 0]).texts[0].get_text() == "unmatched"


def test_the_legend_keeps_the_ten_worst_served():
    anchors, quality = jaxdet.point_anchors((8, 96), [8]), np.arange(12, 0, -1) / 100
    assignment = jaxdet.Assignment.from_index(np.arange(12), np.ones(12, bool), quality=quality)
    scene = np.zeros((8, 96, 3)), jaxdet.Candidates(anchors=anchors), one_image(anchors.boxes.tolist())
    assert legend(plot.plot_assignment(*scene, assignment).axes[0]) == [f"quality {own:.2f}" for own in quality[2:]]


def test_names_stay_text():
    figure = plot.plot_boxes(np.zeros((8, 8, 3)), found([[1, 1, 5, 5]], [0.5]), class_names=["$x^$\n"])
    figure.savefig(io.BytesIO())
    assert figure.axes[0].texts[0].get_text() == "$x^$\\n 0.50"
