"""One recipe a file."""

from jaxdet.train.recipe import Recipe
from jaxdet.train.recipes.detr import Detr
from jaxdet.train.recipes.fast_rcnn import FastRcnn
from jaxdet.train.recipes.faster_rcnn import FasterRcnn
from jaxdet.train.recipes.fcos import Fcos
from jaxdet.train.recipes.mask_rcnn import MaskRcnn
from jaxdet.train.recipes.rcnn import Rcnn
from jaxdet.train.recipes.retinanet import RetinaNet
from jaxdet.train.recipes.rt_detr import RtDetr
from jaxdet.train.recipes.ssd import Ssd
from jaxdet.train.recipes.yolo26 import Yolo26
from jaxdet.train.recipes.yolo_v1 import YoloV1
from jaxdet.train.recipes.yolo_v3 import YoloV3
from jaxdet.train.recipes.yolo_v8 import YoloV8
from jaxdet.train.recipes.yolo_v8_obb import YoloV8Obb
from jaxdet.train.recipes.yolo_v8_pose import YoloV8Pose
from jaxdet.train.recipes.yolo_v8_seg import YoloV8Seg
from jaxdet.train.recipes.yolox import YoloX

_ALL: list[type[Recipe]] = [YoloV1, YoloV3, Ssd, RetinaNet, Rcnn, FastRcnn, FasterRcnn, Fcos, YoloX, YoloV8]
_ALL += [Yolo26, Detr, RtDetr, MaskRcnn, YoloV8Seg, YoloV8Pose, YoloV8Obb]
RECIPES = {recipe.name: recipe for recipe in _ALL}
"""By the name that the command line and run folders use."""
