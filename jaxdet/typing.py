"""Annotations for your own losses. [`compiled`][jaxdet.compiled] checks a call against them.

In a shape, `*#batch` stands for any leading axes, which broadcast. N counts candidates and C classes.
"""

from collections.abc import Callable

from jaxtyping import Array, Bool, Float, Real

from jaxdet._arrays.annotations import ImageSize, Scalar, Secondary, Uncast
from jaxdet._arrays.random import Keys
from jaxdet.boxes.overlap import Overlap
from jaxdet.boxes.rotated import OrRotated
from jaxdet.structures.candidates import AnyAnchors

__all__ = [
    "AnyAnchors",
    "AnyBoxes",
    "AnyDeltas",
    "Boxes",
    "CandidateMask",
    "ClassLoss",
    "ClassWeights",
    "Column",
    "Deltas",
    "DistanceLogits",
    "ImageSize",
    "ImageWeights",
    "Keys",
    "LayerBoxes",
    "LayerLogits",
    "Logits",
    "MaskLogits",
    "Output",
    "Overlap",
    "Scalar",
    "Scores",
    "Secondary",
    "SoftmaxLogits",
    "SoftmaxWeights",
    "Uncast",
]

Boxes = Float[Array, "*#batch N 4"]
"""A box for each candidate."""

Deltas = Float[Array, "*#batch N 4"]
"""What a coder turns into those boxes."""

AnyBoxes = Boxes | OrRotated
"""An upright or a rotated box for each candidate."""

AnyDeltas = Float[Array, "*#batch N deltas"]
"""As many numbers for each box as its coder takes: 4, or 5 for a rotated one."""

Scores = Float[Array, "*#batch N C"]
"""A score for each candidate and class."""

Logits = Uncast[Float[Array, "*#batch N C"]]
"""The inputs of sigmoids. They keep their own float type, so that a bfloat16 head is never copied whole."""

SoftmaxLogits = Uncast[Float[Array, "*#batch N columns"]]
"""The C + 1 inputs of a softmax, with background last. They keep their own float type."""

DistanceLogits = Uncast[Float[Array, "*#batch N 4 bins"]]
"""A softmax's inputs for the distance to each side. They keep their own float type."""

LayerLogits = Uncast[Float[Array, "*#batch L N C"]] | None
"""The logits of a DETR's earlier layers, if there are any. They keep their own float type."""

LayerBoxes = Float[Array, "*#batch L N 4"] | None
"""Those layers' boxes."""

Output = Uncast[Float[Array, "*#batch N channels"]]
"""A head that gives all of a candidate's numbers in one row. It keeps its own float type."""

MaskLogits = Uncast[Float[Array, "*#batch N h w"]]
"""The logits of an instance mask for each candidate. They keep their own float type."""

Column = Float[Array, "*#batch N"] | Float[Array, "*#batch N 1"]
"""One number for each candidate, with or without the last axis that a head gives it."""

CandidateMask = Bool[Array, "*#batch N"] | None
"""False for candidates to leave out."""

ClassWeights = Secondary[Real[Array, "*#batch C"]] | None
"""A weight for each class."""

SoftmaxWeights = Secondary[Real[Array, "*#batch weights"]] | None
"""C weights, or C + 1 to weigh the background too."""

ImageWeights = Secondary[Real[Array, " *#batch"]] | None
"""An image of weight k counts as k copies."""

ClassLoss = Callable[[Array, Array], Array]
"""An elementwise loss of `(logits, targets)`, such as `focal_loss`."""
