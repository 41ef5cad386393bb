"""R-CNN's crops of the image itself (Girshick et al. 2014)."""

from jaxtyping import Array, Float

from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import masked
from jaxdet.boxes.geometry import centres, from_centres, sides
from jaxdet.roi.align import FeatureMap, roi_align
from jaxdet.typing import Boxes, CandidateMask, Scalar


@compiled
def rcnn_crops(
    images: FeatureMap,
    rois: Boxes,
    *,
    output_size: int = 227,
    context: Scalar = 16.0,
    sampling_ratio: int = 2,
    mask: CandidateMask = None,
) -> Float[Array, "*batch N side side D"]:
    """Warp each RoI to a square, with `context` pixels of the crop on each side showing its surroundings.

    What lies outside the image is 0, so subtract the images' mean first, as the paper does.

    Args:
        images: `[..., H, W, D]`.
        rois: `[..., N, 4]`, in pixels.
        output_size: the side of a crop.
        context: the width of the border that shows the surroundings, in the crop's pixels.
        sampling_ratio: samples along each side of a crop's pixel.
        mask: `[..., N]`, false for padding.
    """
    rois, zoom = masked(rois, mask), output_size / (output_size - 2 * context)
    (x, y), (width, height) = centres(rois), sides(rois)
    wider = from_centres(x, y, width * zoom, height * zoom)
    return roi_align(images, wider, output_size=output_size, sampling_ratio=sampling_ratio, mask=mask)
