import io

import numpy as np

import jaxdet
from jaxdet import plot
from tests.helpers import found, one_image


def test_an_assignment_shows_who_got_nothing():
    candidates = jaxdet.Candidates(anchors=jaxdet.point_anchors((32, 32), [8]))
    truth = one_image([[0, 0, 16, 16], [21, 21, 27, 27]])
    figure = plot.plot_assignment(np.zeros((32, 32, 3)), candidates, truth, jaxdet.FCOSMatcher()(candidates, truth))
    assert [text.get_text() for text in figure.axes[0].texts] == ["4", "unmatched"]
    assert figure.axes[0].collections[1].get_offsets().tolist() == [[4, 4], [12, 4], [4, 12], [12, 12]]


def test_names_stay_text():
    figure = plot.plot_boxes(np.zeros((8, 8, 3)), found([[1, 1, 5, 5]], [0.5]), class_names=["$x^$\n"])
    figure.savefig(io.BytesIO())
    assert figure.axes[0].texts[0].get_text() == "$x^$\\n 0.50"
