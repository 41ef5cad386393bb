"""`jaxdet train`. It picks a recipe, and lists them without loading JAX."""

from collections.abc import Sequence

from jaxdet._errors import UserError

SUMMARIES = {
    "yolov1": "one grid, with a few boxes and one set of classes for each cell",
    "yolov3": "priors from k-means, on several levels",
    "ssd": "a softmax on each anchor, trained on the hardest negatives",
    "retinanet": "a sigmoid for each anchor and class, with the focal loss",
    "rcnn": "a CNN on each warped proposal, then SVMs; needs the proposals extra",
    "fast-rcnn": "RoI pooling of Selective Search's proposals; needs the proposals extra",
    "faster-rcnn": "an RPN and a Fast R-CNN head, trained jointly",
    "fcos": "each point's distances to the sides, and how central it is",
    "yolox": "anchor-free, with objectness and SimOTA",
    "yolov8": "task-aligned matching, and a distribution for each side",
    "yolo26": "a second, one-to-one head that needs no NMS",
    "detr": "queries matched one to one with the objects",
    "rt-detr": "queries chosen by the encoder, with denoising",
    "mask-rcnn": "faster-rcnn with instance masks",
    "yolov8-seg": "yolov8 with instance masks",
    "yolov8-pose": "yolov8 with keypoints",
    "yolov8-obb": "yolov8 for rotated boxes",
}


def main(arguments: Sequence[str], started: float) -> None:
    name, *arguments = arguments or [""]
    if name in ("-h", "--help"):
        print("usage: jaxdet train RECIPE [flags]\n\nrecipes (each has its own --help):")
        for name, summary in SUMMARIES.items():
            print(f"  {name:12} {summary}")
    elif name in SUMMARIES:
        from jaxdet.cli import train_recipe

        train_recipe.main(name, arguments, started)
    else:
        raise UserError(f"train needs a recipe first, one of {', '.join(SUMMARIES)}; got {name or 'nothing'}")
