"""One recipe a file."""

from jaxdet.train.recipe import Recipe
from jaxdet.train.recipes.yolo_v1 import YoloV1

RECIPES: dict[str, type[Recipe]] = {recipe.name: recipe for recipe in [YoloV1]}
"""By the name that the command line and run folders use."""
