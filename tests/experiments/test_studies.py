import importlib
from pathlib import Path

import numpy as np
import pytest

from experiments import draw_matchers, pages
from experiments.studies import study

STUDIES = [
    path.stem for path in sorted(Path(study.__file__).parent.glob("*.py")) if "main(study)" in path.read_text("utf-8")
]


def check_quick_run(name, folder, *arguments):
    panels = study.main(importlib.import_module(f"experiments.studies.{name}").study, ["--quick", *arguments])
    for panel in panels:
        for values in panel.lines.values():
            assert np.isfinite(values).all()
            assert len(values) >= 3
            assert np.shape(values)[1] == len(panel.ticks)
    assert (folder / f"{name}.png").stat().st_size > 10_000
    return panels


def test_all_seven_studies_are_in_the_manual():
    page = (pages.DOCS / "studies.md").read_text("utf-8")
    assert len(STUDIES) == 7
    assert all(f"<!-- {name} -->\n\n|" in page and f"images/{name}.png" in page for name in STUDIES)


def test_a_table_has_means_and_deviations_and_replaces_the_last(tmp_path, monkeypatch):
    table = study.tables([study.Panel("AP", "size", ["s", "l"], {"a": np.array([[0.1, 0.5], [0.2, 0.5], [0.3, 0.5]])})])
    assert table.splitlines()[-1] == "| a | 0.200 ± 0.100 | 0.500 ± 0.000 |"
    monkeypatch.setattr(pages, "DOCS", tmp_path)
    (tmp_path / "page.md").write_text("Before.\n\n<!-- x -->\n\n| old |\n\n| older |\n\nAfter.\n")
    pages.fill("page.md", {"x": table})
    assert (tmp_path / "page.md").read_text("utf-8") == f"Before.\n\n<!-- x -->\n\n{table}\n\nAfter.\n"


@pytest.mark.thorough
@pytest.mark.timeout(400)
@pytest.mark.parametrize("name", STUDIES)
def test_quick_setting(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_quick_run(name, tmp_path)


@pytest.mark.thorough
def test_quick_setting_on_bccd(public_data, tmp_path, monkeypatch):
    matchers, folder = importlib.import_module("experiments.studies.matchers"), (public_data / "bccd").resolve()
    monkeypatch.setattr(matchers, "MATCHERS", {"grid": matchers.MATCHERS["grid"]})  # The others ran above.
    monkeypatch.chdir(tmp_path)
    assert check_quick_run("matchers", tmp_path, "--bccd", str(folder))[2].title == "AP on BCCD"


@pytest.mark.thorough
def test_the_picture_shows_each_matcher_with_positives():
    panels = draw_matchers.draw().axes
    assert len(panels) == 10
    assert all(any(len(dots.get_offsets()) for dots in axes.collections[1:]) for axes in panels)
