"""Pretrained backbones. Only the peer test reads the hub; the others make their own files."""

import json
import shutil

import huggingface_hub
import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from jaxdet._errors import UserError
from jaxdet.cli.main import main
from jaxdet.train.plan import Plan
from jaxdet.train.pretrained import EXAMPLE, is_resnet, load_resnet
from jaxdet.train.progress import Course
from jaxdet.train.recipes import RECIPES
from jaxdet.train.run_folder import load_run
from jaxdet.train.sources import open_source
from tests.train.blocks import write_blocks

CONFIG = {"architecture": "resnet18", "pretrained_cfg": {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.2, 0.3]}}

pytestmark = pytest.mark.xdist_group("backbones")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A ResNet-18 of random weights, as timm saves one."""
    rng, weights, folder = np.random.default_rng(0), {}, tmp_path_factory.mktemp("resnet")

    def add(conv, norm, *shape):
        weights[f"{conv}.weight"] = rng.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
        for name in "weight", "bias", "running_mean", "running_var":
            weights[f"{norm}.{name}"] = 0.5 + rng.random(shape[0], np.float32)

    add("conv1", "bn1", 64, 3, 7, 7)
    for stage, block, number in np.ndindex(4, 2, 2):
        name, width, narrows = f"layer{stage + 1}.{block}", 64 << stage, stage > 0 and block == number == 0
        add(f"{name}.conv{number + 1}", f"{name}.bn{number + 1}", width, width >> narrows, 3, 3)
        if narrows:
            add(f"{name}.downsample.0", f"{name}.downsample.1", width, width // 2, 1, 1)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def same_features(name, theirs):
    import torch

    images = np.random.default_rng(0).normal(size=(2, 70, 97, 3)).astype(np.float32)
    with torch.no_grad():
        expected = theirs.eval().forward_intermediates(
            torch.tensor(images).movedim(-1, 1), indices=4, intermediates_only=True
        )
    resnet = load_resnet(name, 0)[1]
    for ours, wanted, channels in zip(
        jax.jit(type(resnet).__call__)(resnet, images), expected, resnet.channels, strict=True
    ):
        assert ours.shape[-1] == channels
        np.testing.assert_allclose(ours, wanted.movedim(1, -1), rtol=1e-4, atol=1e-4)


@pytest.mark.peer
def test_the_published_resnet_has_timms_features():
    import timm

    try:
        load_resnet(EXAMPLE, 0)
    except UserError as error:
        if "could not fetch" not in str(error):
            raise
        pytest.skip(str(error))
    same_features(EXAMPLE, timm.create_model(f"hf-hub:{EXAMPLE}", pretrained=True))


@pytest.mark.peer
@pytest.mark.parametrize(
    "architecture", ["resnet26", *(pytest.param(f"resnet{n}", marks=pytest.mark.exhaustive) for n in (34, 50))]
)
def test_each_architecture_has_timms_features(tmp_path, architecture):
    import timm
    import torch
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    model = timm.create_model(architecture, zero_init_last=False)
    model(torch.randn(4, 3, 64, 64))  # So that the statistics are not the initial ones.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.data.uniform_(0.3, 0.8)
    save_for_hf(model, tmp_path, safe_serialization=True)
    same_features(str(tmp_path), model)


@pytest.mark.parametrize(
    "name", [pytest.param(own, marks=[pytest.mark.thorough] * (own != "yolov1")) for own in RECIPES]
)
def test_every_recipe_is_built_on_the_backbone(folder, name):
    recipe = open_source(Plan(RECIPES[name](backbone=str(folder), levels=4, width=8))).plan.recipe
    model = jax.eval_shape(lambda: recipe.build(jax.random.key(0), 2))
    assert sum(map(is_resnet, jax.tree.leaves(model, is_leaf=is_resnet))) == 1
    levels = jax.eval_shape(lambda: recipe.blueprint.build(jax.random.key(0))(np.zeros((1, 72, 40, 3), np.float32)))
    assert [own.shape[1:] for own in levels] == [(9, 5, 8), (5, 3, 8), (3, 2, 8), (2, 1, 8)]


def short_run(tmp_path):
    """Two frozen steps, and two in which the last stage learns."""
    flags = "--backbone resnet --frozen-stages 4 --image-size 32 48 --width 8 --steps 4 --checkpoint-every 3"
    return ["train", "yolov1", "--data", str(write_blocks(tmp_path / "blocks")), *flags.split()]


@pytest.mark.thorough
def test_a_resumed_run_needs_no_other_files_and_ends_as_an_unbroken_one(folder, tmp_path, monkeypatch):
    def interrupt(self, step, figures):
        if step == 4:
            raise KeyboardInterrupt

    shutil.copytree(folder, "resnet")
    assert main([*(command := short_run(tmp_path)), "--out", "unbroken"]) == 0
    with monkeypatch.context() as patch:
        patch.setattr(Course, "add", interrupt)
        assert main([*command, "--out", "run"]) == 130
    shutil.rmtree("resnet")
    assert [step.name for step in (tmp_path / "run/checkpoints").iterdir()] == ["3"]
    assert main(["train", "yolov1", "--out", "run", "--resume"]) == 0
    jax.tree.map(np.testing.assert_array_equal, load_run("run").model, load_run("unbroken").model)


@pytest.mark.thorough
def test_only_later_stages_learn_and_the_run_needs_no_other_files(folder, tmp_path, capsys):
    shutil.copytree(folder, "resnet")
    assert main([*short_run(tmp_path), "--out", "run"]) == 0
    assert "add --backbone" not in capsys.readouterr().out
    shutil.rmtree("resnet")
    before, after = load_resnet(str(folder), 4)[1], load_run("run").model.pyramid.backbone
    moves = jax.tree.map(lambda a, b: float(abs(a - b).max()), before, after)
    assert not any(jax.tree.leaves((moves.stem, moves.stages[:3])))
    for conv in moves.stages[3][0].convs:
        assert conv.scale == 0
        assert 0 < conv.kernel < 3 * 0.0002
    assert main(["predict", "run", "blocks/JPEGImages/p4.bmp", "--no-draw"]) == 0


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": CONFIG | {"architecture": "resnet50d"}}, "is a resnet50d; give one of timm's resnet18"),
        ({"config.json": {"model_type": "vit"}}, "is no plain ResNet of timm's"),
        ({"config.json": []}, "config.json: "),
        ({"config.json": CONFIG, "pytorch_model.bin": 1}, "has no model.safetensors"),
        ({"config.json": CONFIG, "model.safetensors": 1}, "model.safetensors: "),
        ({}, "is no folder, and no name on the Hugging Face hub"),
    ],
)
def test_a_wrong_model_is_one_line(tmp_path, capsys, files, message):
    for name, contents in files.items():
        (tmp_path / "model").mkdir(exist_ok=True)
        (tmp_path / "model" / name).write_text(json.dumps(contents))
    assert main(["train", "yolov8", "--backbone", "model"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "runs").exists()


def test_with_no_network_one_line_says_what_to_do(monkeypatch, capsys):
    def unreachable(*_):
        raise huggingface_hub.errors.LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    assert main(["train", "yolov8", "--backbone", EXAMPLE]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "config.json and model.safetensors into a folder" in line
    assert open_source(Plan(RECIPES["yolov8"]())).plan.recipe.architecture is None
