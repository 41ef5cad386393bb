"""timm's ResNets, from the Hugging Face hub or from a folder. Only JSON and safetensors are read."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxdet._errors import UserError
from jaxdet._extras import needs_extra
from jaxdet.data.errors import reading
from jaxdet.train.resnet import ARCHITECTURES, NormalizedConv, ResNet

EXAMPLE = "timm/resnet18.a1_in1k"
_FILES = "config.json", "model.safetensors"
_ADVICE = f"give one of timm's {', '.join(ARCHITECTURES)}, such as {EXAMPLE}"
_SAME_FEATURES = {"num_classes", "global_pool", "zero_init_last", "drop_rate", "drop_path_rate", "drop_block_rate"}
_EPSILON = 1e-5  # Of PyTorch's batch normalisation.


def load_resnet(name: str, frozen: int) -> tuple[str, ResNet]:
    """The architecture's name, and the network with its weights on the host. `name` is a folder, or is on the hub."""
    with needs_extra("train"):
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

    with reading(file := _fetched(name, _FILES[0]), KeyError, TypeError, AttributeError):
        config = json.loads(file.read_bytes())
        architecture, changes = config.get("architecture"), config.get("model_args", {}).keys() - _SAME_FEATURES
        if architecture not in ARCHITECTURES or changes:
            kind = f"a {architecture}" if architecture and not changes else "no plain ResNet of timm's"
            raise UserError(f"--backbone {name} is {kind}; {_ADVICE}")
        mean, deviation = (tuple(map(float, config["pretrained_cfg"][key])) for key in ("mean", "std"))
    blank = jax.eval_shape(lambda: ResNet(architecture, (mean, deviation), frozen))
    with reading(file := _fetched(name, _FILES[1]), SafetensorError, TypeError):
        filled = partial(_conv, load_file(file))
        return architecture, jax.tree.map_with_path(filled, blank, is_leaf=lambda own: isinstance(own, NormalizedConv))


def with_backbone[T](model: T, resnet: ResNet) -> T:
    """A new model, with these weights in place of its blank ones."""
    return map_backbone(lambda _: resnet, model)


def map_backbone[T](change: Callable[[ResNet], ResNet], model: T) -> T:
    """A new model, with its pretrained backbone changed and all else as it was."""
    return jax.tree.map(lambda part: change(part) if is_resnet(part) else part, model, is_leaf=is_resnet)


def is_resnet(part: object) -> bool:
    return isinstance(part, ResNet)


def _fetched(name: str, file: str) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        if not (folder / file).is_file():
            raise UserError(f"--backbone {name} has no {file}; it needs timm's {' and '.join(_FILES)}")
        return folder / file
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise UserError(f"--backbone {name} is no folder, and no name on the Hugging Face hub; {_ADVICE}")
    with needs_extra("train"):
        from huggingface_hub import errors, hf_hub_download, logging

    level = logging.get_verbosity()
    logging.set_verbosity_error()  # It would report each retry.
    try:
        return Path(hf_hub_download(name, file))
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError, errors.HFValidationError):
        raise UserError(
            f"--backbone {name} is no folder, and the hub has no {file} under that name; {_ADVICE}"
        ) from None
    except Exception as error:  # Its HTTP library's errors pass through it.
        raise UserError(
            f"could not fetch {name} from the Hugging Face hub ({type(error).__name__}); connect, or copy its "
            f"{' and '.join(_FILES)} into a folder and give that as --backbone"
        ) from error
    finally:
        logging.set_verbosity(level)


def _conv(weights: Mapping[str, np.ndarray], path: tuple[Any, ...], blank: NormalizedConv) -> NormalizedConv:
    match jax.tree_util.keystr(path, simple=True, separator=" ").split():
        case [_, stage, block, "convs", number]:
            conv, norm = (f"layer{int(stage) + 1}.{block}.{kind}{int(number) + 1}" for kind in ("conv", "bn"))
        case [_, stage, block, "shortcut"]:
            conv, norm = (f"layer{int(stage) + 1}.{block}.downsample.{number}" for number in range(2))
        case _:
            conv, norm = "conv1", "bn1"

    def read(key: str, shape: tuple[int, ...]) -> np.ndarray:
        if key not in weights or weights[key].shape != shape:
            raise ValueError(f"has no {key} of shape {shape}, so it does not go with its {_FILES[0]}")
        return weights[key].astype(np.float32)

    kernel = read(f"{conv}.weight", blank.kernel.shape[::-1]).transpose(2, 3, 1, 0)
    gain, shift, mean, variance = (
        read(f"{norm}.{key}", blank.bias.shape) for key in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / np.sqrt(variance + _EPSILON)
    return jax.tree.unflatten(jax.tree.structure(blank), [kernel, scale, shift - mean * scale])
