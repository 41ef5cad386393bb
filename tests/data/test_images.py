"""Whatever Pillow opens is a picture, and looks as it does in a viewer."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, features

import jaxdet
from jaxdet.data.images import check_picture, image_size, load_image, pictures_under
from tests.data.folders import CAT, NAMES, XML, write
from tests.helpers import close

RAMP = np.linspace(0, 1, 256)[None].repeat(4, 0)


@pytest.mark.parametrize(
    ("suffix", "format"),
    [("avif", "AVIF"), ("jfif", "JPEG"), ("JP2", "JPEG2000"), ("pgm", "PPM"), ("gif", "GIF"), ("jpg_large", "JPEG")],
)
def test_whatever_pillow_opens_is_a_picture(tmp_path, suffix, format):
    if format == "AVIF" and "avif" not in features.get_supported_modules():
        pytest.skip("this Pillow has no AVIF")
    for folder, labels in {"yolo": {"classes.txt": NAMES, "a.txt": CAT}, "voc": {"a.xml": XML}}.items():
        Image.new("L", (60, 40), 255).save(write(tmp_path / folder, labels) / f"a.{suffix}", format)
        (batch,) = jaxdet.read_dataset(tmp_path / folder).batches(1, image_size=(4, 6))
        close(batch.images, 1, 0.01)


def test_pictures_under_goes_into_subfolders_and_names_the_rest(tmp_path):
    write(
        tmp_path, {"a.png": None, "x/y/b": None, "x/notes.txt": "", "x/m.h5": b"\x89HDF\r\n\x1a\n", ".git/c.png": None}
    )
    (tmp_path / "z").symlink_to("x")
    pictures, others = pictures_under([tmp_path, tmp_path / "a.png"])
    assert (pictures, [path.name for path in others]) == (
        [tmp_path / "a.png", tmp_path / "x/y/b"],
        [".git", "m.h5", "notes.txt"],
    )
    with pytest.raises(jaxdet.DataError, match="typo: No such file"):
        pictures_under([tmp_path / "typo"])


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        ((RAMP * 65535 - 32768).astype(np.int16).view(np.uint16), {"tiffinfo": {339: 2}}),
        ((RAMP * 65535).astype(np.uint16), {}),
        ((RAMP * 65535).astype(">u2"), {}),
        ((RAMP * 4095).astype(np.uint16), {}),
        ((RAMP * 4e9 - 2e9).astype(np.int32), {}),
        (RAMP.astype(np.float32), {}),
        (np.where(RAMP == 0, np.nan, RAMP * 60 - 20).astype(np.float32), {}),
    ],
)
def test_a_deep_ramp_runs_from_black_to_white(tmp_path, pixels, options):
    Image.fromarray(pixels).save(tmp_path / "a.tif", **options)
    np.testing.assert_allclose(load_image(tmp_path / "a.tif", (4, 256))[..., 1], RAMP * 255, atol=2)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Truncated File")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("block", [b"garbage garbage", b"II*\0\xff\xff\xff\x7f", b"MM\0*\0\0\0\x08\xff\xff", b"II"])
def test_a_garbage_exif_block_turns_nothing(tmp_path, suffix, block):
    Image.fromarray(np.uint8(RAMP * 255)).save(path := tmp_path / f"a.{suffix}", exif=b"Exif\0\0" + block, dpi=(72, 72))
    assert image_size(path) == (4, 256)
    np.testing.assert_allclose(load_image(path, (4, 256))[..., 0], RAMP * 255, atol=8)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "gif", "bmp"])
def test_a_truncated_picture_is_named(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(256, size=(40, 60), dtype=np.uint8)
    Image.fromarray(noise).save(path := write(tmp_path, {"a.xml": XML}) / f"a.{suffix}")
    check_picture(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(jaxdet.DataError, match=rf"a\.{suffix}: "):
        jaxdet.read_dataset(tmp_path).check_images()


@pytest.mark.parametrize("levels", [1, 3])
def test_a_large_jpeg_2000_is_decoded_at_half_its_size_if_it_can_be(tmp_path, monkeypatch, levels):
    monkeypatch.setattr("jaxdet.data.images._LARGE", 0)
    Image.fromarray(np.uint8(RAMP * 255).repeat(3, 0)[:11, :255]).save(tmp_path / "a.jp2", num_resolutions=levels)
    check_picture(tmp_path / "a.jp2")
    np.testing.assert_allclose(load_image(tmp_path / "a.jp2", (2, 64))[0, :, 0], np.arange(64) * 4 + 1.5, atol=3)


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("name", "mode", "megabytes"), [("a.jpg", "RGB", 30), ("a.png", "RGB", 250), ("a.tif", "F", 400)]
)
def test_48_megapixels_load_frugally(tmp_path, name, mode, megabytes):
    Image.new(mode, (8000, 6000)).save(tmp_path / name)
    program = f"""
from pathlib import Path
from jaxdet.data.images import load_image
def peak(): return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10
before = peak()
load_image(Path({str(tmp_path / name)!r}), (480, 640))
print(peak() - before)
"""
    assert int(subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout) < megabytes


@pytest.mark.peer
def test_a_stray_file_is_no_picture_once_ultralytics_has_replaced_pillows_open(tmp_path):
    """For a file that Pillow does not know, its `Image.open` imports a plug-in that is seldom installed."""
    import ultralytics  # noqa: F401

    (stray := tmp_path / "weights.bin").write_bytes(b"no picture")
    assert pictures_under([tmp_path]) == ([], [stray])
