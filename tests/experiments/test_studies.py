import importlib
from pathlib import Path

import numpy as np
import pytest

from experiments import draw_matchers, pages
from experiments.studies import study

STUDIES = [
    path.stem for path in sorted(Path(study.__file__).parent.glob("*.py")) if "main(study)" in path.read_text("utf-8")
]


@pytest.fixture
def quick_run(tmp_path, monkeypatch):
    """Runs a study just long enough for its models to learn something, and gives each panel's means over the seeds."""
    monkeypatch.setattr(study, "QUICK", study.QUICK._replace(steps=40))

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        panels = study.main(importlib.import_module(f"experiments.studies.{name}").study, ["--quick", *arguments])
        for panel in panels:
            for values in panel.lines.values():
                assert len(values) >= 3
                assert np.shape(values)[1] == len(panel.ticks)
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        return [{line: np.mean(values, 0) for line, values in panel.lines.items()} for panel in panels]

    return run


def falls(values):
    return (np.diff(values) <= 0).all() and values[-1] < values[0]


def test_all_the_studies_are_in_the_manual():
    page = (pages.DOCS / "studies.md").read_text("utf-8")
    assert len(STUDIES) == 9
    assert all(f"<!-- {name} -->\n\n|" in page and f"images/{name}.png" in page for name in STUDIES)


def test_a_table_has_means_and_deviations_and_replaces_the_last(tmp_path, monkeypatch):
    table = study.tables([study.Panel("AP", "size", ["s", "l"], {"a": np.array([[0.1, 0.5], [0.2, 0.5], [0.3, 0.5]])})])
    assert table.splitlines()[-1] == "| a | 0.200 ± 0.100 | 0.500 ± 0.000 |"
    monkeypatch.setattr(pages, "DOCS", tmp_path)
    (tmp_path / "page.md").write_text("Before.\n\n<!-- x -->\n\n| old |\n\n| older |\n\nAfter.\n")
    pages.fill("page.md", {"x": table})
    assert (tmp_path / "page.md").read_text("utf-8") == f"Before.\n\n<!-- x -->\n\n{table}\n\nAfter.\n"


@pytest.mark.thorough
def test_squares_alone_do_not_teach_other_shapes(quick_run):
    (ap,) = quick_run("aspect_ratios")
    squares, stretched, every_shape = ap.values()
    assert squares[2] > 0.08 > 4 * squares[[0, -1]].max()
    assert min(stretched[[0, -1]].sum(), every_shape[[0, -1]].sum()) > squares[[0, -1]].sum() + 0.01


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_a_heavier_background_lowers_the_scores(quick_run):
    ap, recall = quick_run("lambdas")
    assert all(line[0] > 0.03 for line in ap.values())
    assert all(line[0] > line[-1] + 0.2 for line in recall.values())


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_either_form_of_size_learns_large_objects_before_small_ones(quick_run):
    (ap,) = quick_run("root_sizes")
    assert all(max(medium, large) > max(small, 0.03) for small, medium, large in ap.values())
    assert not np.array_equal(*ap.values())


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_crowding_costs_cells_and_classes_per_box_win_most_back(quick_run):
    (lines,) = quick_run("shared_cells")
    per_cell, per_box = lines["classes per cell: the target holds"], lines["classes per box: the target holds"]
    assert falls(per_cell)
    assert (1 - per_box < (1 - per_cell) / 2).all()
    assert 0 < lines["classes per cell"].mean() < per_cell.mean()


@pytest.mark.thorough
@pytest.mark.exhaustive
@pytest.mark.timeout(400)
def test_every_treatment_of_negatives_learns_on_one_grid_and_on_a_pyramid(quick_run, monkeypatch):
    module = importlib.import_module("experiments.studies.negatives_and_scales")
    monkeypatch.setattr(module, "SCALES", dict(list(module.SCALES.items())[::2]))
    ap, ap50 = quick_run("negatives_and_scales")
    assert all((ap50[scales] > np.maximum(ap[scales], 0.05)).all() for scales in ap)
    assert len(np.unique(list(ap.values()))) == 6


@pytest.mark.thorough
@pytest.mark.exhaustive
@pytest.mark.timeout(400)
def test_every_matcher_learns(quick_run):
    ap, step_ms = quick_run("matchers")
    assert all(line[-1] > max(line[0], 0.02) for line in ap.values())
    assert len({line[-1] for line in ap.values()}) == len(step_ms) == 10


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_a_detr_learns_with_denoising_and_deims_loss(quick_run, monkeypatch):
    denoising, name = importlib.import_module("experiments.studies.denoising"), "matchability, denoising"
    monkeypatch.setattr(denoising, "SETTINGS", {name: denoising.SETTINGS[name]})
    (ap,) = quick_run("denoising")
    assert ap[name][-1] > max(ap[name][0], 0.01)


@pytest.mark.thorough
def test_stricter_thresholds_and_rules_lower_the_ap(quick_run):
    by_score, by_nms, by_hit, by_rules = quick_run("thresholds")
    assert falls(by_score["AP50"])
    assert falls(by_hit["AP"])
    assert by_nms["AP50"][0] < by_nms["AP50"][2]
    _, _, coco_ap50, coco_ap = by_rules["AP"]
    assert [by_score["AP50"][1], by_nms["AP50"][2], by_hit["AP"][1]] == pytest.approx([coco_ap50] * 3)
    assert coco_ap50 > coco_ap > 0


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_each_rotated_loss_learns_and_slender_objects_are_harder(quick_run):
    ap75, ap50 = quick_run("rotated_losses")
    assert all(ap50[name][1] > max(ap50[name][-1], ap75[name][1], 0.02) for name in ap50)


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_a_matcher_learns_on_bccd(public_data, quick_run, monkeypatch):
    matchers = importlib.import_module("experiments.studies.matchers")
    monkeypatch.setattr(matchers, "MATCHERS", {"grid": matchers.MATCHERS["grid"]})  # The others ran above.
    _, _, ap, _ = quick_run("matchers", "--bccd", str((public_data / "bccd").resolve()))
    assert ap["grid"][-1] > max(ap["grid"][0], 0.01)


@pytest.mark.thorough
def test_the_picture_shows_each_matcher_with_positives():
    panels = draw_matchers.draw().axes
    assert len(panels) == 10
    assert all(any(len(dots.get_offsets()) for dots in axes.collections[1:]) for axes in panels)
