import itertools

import numpy as np
import pytest
from PIL import Image

import jaxdet
from tests.helpers import close
from tests.voc_folders import annotation, write_voc

IMAGES = {
    "a": [("猫", [10, 10, 30, 20]), ("dog", [45.7, 2, 50, 9], "<difficult>1</difficult>")],
    "b": [],
    "c": [("dog", [0, 0, 20, 40]), ("dog", [7, 7, 7, 7]), ("dog", [1, 1, 2, 2])],
}


@pytest.fixture
def root(tmp_path):
    return write_voc(tmp_path, IMAGES, {"train": ["c", "b"], "test": ["a"]})


def contents(dataset):
    return dataset.class_names, [
        (s.name, s.size, s.boxes.tolist(), s.labels.tolist(), s.difficult.tolist()) for s in dataset.samples
    ]


def test_reads_as_written(root):
    expected = ("a", (40, 60), [[10, 10, 30, 20], [45.7, 2, 50, 9]], [1, 0], [False, True])
    assert contents(jaxdet.read_dataset(root, split="test")) == (("dog", "猫"), [expected])


def test_splits_number_classes_alike_and_given_classes_set_the_order(root):
    assert jaxdet.read_dataset(root, split="train").class_names == ("dog", "猫")
    assert jaxdet.read_dataset(root, classes=["猫", "x", "dog"]).samples[0].labels.tolist() == [0, 2]
    with pytest.raises(jaxdet.DataError, match=r"a\.xml: object 1: class '猫' is not among"):
        jaxdet.read_dataset(root, classes=["dog"])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n\r\n").encode(),
        lambda text: text.replace(">10<", ">\n 10 <").replace("dog", " dog ").encode(),
        lambda text: text.replace(">60<", ">0<").replace(">40<", ">0<").encode(),
        lambda text: text.replace("<xmin>10</xmin><ymin>10</ymin>", "<ymin>10</ymin><xmin>10</xmin>").encode(),
        lambda text: text.replace("<name>猫", "<part><name>ear</name><bndbox/></part><name>猫").encode(),
    ],
)
def test_variants_read_as_the_clean_file(root, save):
    clean = contents(jaxdet.read_dataset(root, split="test"))
    (root / "Annotations/a.xml").unlink()
    (root / "Annotations/a.XML").write_bytes(save(annotation(IMAGES["a"])))
    (root / "Annotations/._a.xml").write_bytes(b"\0\5")
    (root / "ImageSets/Main/test.txt").write_bytes("\ufeff a.JPG \r\n\r\n".encode())
    assert contents(jaxdet.read_dataset(root, split="test")) == clean


def test_one_flat_folder_reads_the_same(root, tmp_path_factory):
    clean, flat = contents(jaxdet.read_dataset(root)), tmp_path_factory.mktemp("flat")
    for path in list(root.glob("*/*.*")):
        path.rename(flat / path.name)
    assert contents(jaxdet.read_dataset(flat)) == clean
    jaxdet.read_dataset(flat).check_images()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<annotation><object>", "no element found: line 1"),
        ("<html/>", "expected <annotation>, got <html>"),
        (annotation([("dog", ["4,5", 0, 9, 9])]), "object 1: <bndbox/xmin>: expected a number .* got '4,5'"),
        (annotation([("dog", [0, 0, "nan", 9])]), "object 1: <bndbox/xmax>: expected a number .* got 'nan'"),
        (annotation([("", [0, 0, 9, 9])]), "object 1: has no <name>"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "EntitiesForbidden"),
        (annotation([], size=(0, 0)), "gives no image size"),
    ],
)
def test_a_broken_file_is_named(root, text, message):
    (root / "Annotations/d.xml").write_text(text)
    with pytest.raises(jaxdet.DataError, match=rf"d\.xml: {message}"):
        jaxdet.read_dataset(root)


def test_missing_things_are_named(root):
    with pytest.raises(jaxdet.DataError, match="nowhere: No such file"):
        jaxdet.read_dataset(root / "nowhere")
    with pytest.raises(jaxdet.DataError, match="no list for split 'val'; it has test, train"):
        jaxdet.read_dataset(root, split="val")
    (root / "Annotations/b.xml").unlink()
    with pytest.raises(jaxdet.DataError, match=r"train\.txt: line 2: 'b' has no annotation"):
        jaxdet.read_dataset(root, split="train")
    Image.new("L", (30, 20)).save(root / "JPEGImages/a.png")
    with pytest.raises(jaxdet.DataError, match=r"a\.xml: labelled at 60×40, but a\.png is 30×20"):
        jaxdet.read_dataset(root).check_images()


def test_a_box_with_no_area_is_kept_and_reported(root):
    dataset = jaxdet.read_dataset(root)
    assert list(map(str, dataset.faults)) == [
        f"{root / 'Annotations/c.xml'}: object 2 has no area: [7.0, 7.0, 7.0, 7.0]"
    ]
    assert dataset.truth.mask.sum(1).tolist() == [2, 0, 3]


def test_batches_drop_nothing_and_boxes_follow_the_letterbox(root):
    first, last = jaxdet.read_dataset(root).batches(2, image_size=(30, 30))
    assert (first.mask.tolist(), last.mask.tolist(), last.truth.mask.sum(1).tolist()) == ([1, 1], [1, 0], [3, 0])
    close(first.truth.boxes[0, 0], [5, 5, 15, 10])
    assert first.images[0, 6:9, 6:14].min() == 1
    assert first.images[0, 11:].max() == 0
    found = jaxdet.Detections(first.truth.boxes, first.truth.labels, first.truth.labels, first.truth.mask)
    close(first.restore(found).boxes[0, 1], [45.7, 2, 50, 9])


def test_each_epoch_is_a_seeded_shuffle(root):
    def order(seed):
        batches = jaxdet.read_dataset(root).batches(2, image_size=(8, 8), seed=seed, epochs=None)
        return np.ravel([batch.index for batch in itertools.islice(batches, 9)]).tolist()

    assert order(0) == order(0) != order(1)
    assert (np.sort(np.reshape(order(0), (6, 3))) == [0, 1, 2]).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    pixels, exif = np.zeros((80, 200), np.uint8), Image.Exif()
    pixels[:, :100], exif[0x0112] = 255, 6
    Image.fromarray(pixels).save(tmp_path / f"a.{suffix}", exif=exif)
    (tmp_path / "a.xml").write_text(annotation([], size=(0, 0)))
    dataset = jaxdet.read_dataset(tmp_path)
    (batch,) = dataset.batches(1, image_size=(50, 20))
    assert dataset.samples[0].size == (200, 80)
    close(batch.images[0, [5, 45], 10, 0], [1, 0], 0.02)


def test_sixteen_bit_greys_are_scaled(tmp_path):
    Image.fromarray(np.full((40, 60), 32896, np.uint16)).save(tmp_path / "a.png")
    (tmp_path / "a.xml").write_text(annotation([]))
    close(next(jaxdet.read_dataset(tmp_path).batches(1, image_size=(4, 6))).images, 128 / 255)


def test_bccd(public_data):
    dataset = jaxdet.read_dataset(public_data / "bccd")
    assert (len(dataset), dataset.truth.mask.sum(), len(dataset.faults)) == (364, 4888, 2)
