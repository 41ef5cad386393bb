"""Which format a path holds."""

from jaxdet.data.errors import DataError
from jaxdet.data.files import first_line_of
from jaxdet.data.finding.coco import CocoLayout
from jaxdet.data.finding.dota import DotaLayout
from jaxdet.data.finding.layout import Layout
from jaxdet.data.finding.survey import Survey
from jaxdet.data.finding.voc import VocLayout
from jaxdet.data.finding.yolo import YoloLayout
from jaxdet.data.foreign import refuse_foreign
from jaxdet.data.yolo import is_row

LAYOUTS = VocLayout, YoloLayout, CocoLayout, DotaLayout


def layout_of(survey: Survey, split: str | None) -> Layout:
    """The format whose labels lie nearest the top. Of several that are copies of each other, the first in `LAYOUTS`."""
    layouts = [layout for kind in LAYOUTS if (layout := kind(survey, split)).depth is not None]
    if not layouts:
        raise _no_format(survey)
    chosen = min(layouts, key=lambda layout: layout.depth or 0)
    for rival in layouts:
        if rival is not chosen and rival.depth == chosen.depth:
            _check_is_a_copy(rival, chosen, survey)
    return chosen


def _check_is_a_copy(rival: Layout, chosen: Layout, survey: Survey) -> None:
    """Refuse to pass over a format that alone has labels for some picture here."""
    pictures = {stem for folder in survey.folders for stem in survey.pictures_in(folder)}
    for name, file in rival.labelled(but={name for name, _ in chosen.labelled()}):
        if name in pictures:
            raise DataError(
                f"{survey.path}: holds both {chosen.format} and {rival.format} labels, and only {file} has those of "
                f"{name!r}; give the JSON file, the YOLO names file or the folder of XML files that you mean"
            )


def _no_format(survey: Survey) -> DataError:
    refuse_foreign(survey.every_file())
    if survey.path.suffix.lower() == ".xml":
        return DataError(f"{survey.path}: is one XML file; give the folder of the data set")
    if rows := next((file for file in survey.files(".txt") if is_row(first_line_of(file))), None):
        return DataError(f"{rows}: has YOLO's rows, but no data.yaml or classes.txt in {survey.path} names the classes")
    if len(files := survey.files(".json")) == 1:
        return DataError(f"{files[0]}: expected COCO's `images`, `annotations` and `categories`")
    if files:
        return DataError(f"{survey.path}: has no JSON file of COCO's boxes; name one of its files to see what it lacks")
    return DataError(
        f"{survey.path}: expected COCO's JSON, a folder of VOC's XML or DOTA's text, or a YOLO folder with data.yaml "
        "or a names file"
    )
