"""Which of a YOLO folder's descriptions counts."""

import dataclasses
from pathlib import Path

from jaxdet.data.descriptions import Description, descriptions_in, is_list_of_names, is_yaml, parse_description
from jaxdet.data.errors import DataError, Fault
from jaxdet.data.finding.moved import located
from jaxdet.data.finding.survey import Survey


def nearest_descriptions(survey: Survey) -> list[Path]:
    """Those that lie nearest the top."""
    files = [file for folder in survey.folders for file in descriptions_in(folder)]
    depths = {file: survey.depth(file.parent, "labels") for file in files}
    least = min(depths.values(), default=0)
    return [file for file, depth in depths.items() if depth == least]


def described(files: list[Path], survey: Survey) -> Description:
    """What some descriptions say together. A YAML file comes first, then darknet's, and then lists of names."""
    lists = list(filter(is_list_of_names, files))
    yamls, darknet = list(filter(is_yaml, files)), [file for file in files if not is_yaml(file) and file not in lists]
    if len(yamls) > 1:
        raise DataError(f"{survey.path}: has several YAML files; give the one you mean: {yamls[0]}, {yamls[1]}")
    if not yamls and len(darknet) != 1 and lists:
        return _agreed(lists)
    description = parse_description((yamls + darknet)[0])
    file, count, names = description.file, description.count, description.names
    survey.use([file])
    if not names:
        named = description.names_file and located(
            description.names_file, file.parent, survey.listing, Path.is_file, listed=True
        )
        beside = list(filter(is_list_of_names, descriptions_in(survey.listing[file.parent])))
        if sources := [named] if named else lists or beside:
            names = _agreed(sources).names
            survey.use(sources)
        elif count is None:
            raise DataError(f"{file}: expected `names`, as a list or a file; found no {description.names_file!r}")
    if names and count not in (None, len(names)):
        survey.faults.append(Fault(file, f"`nc` is {count}, but {len(names)} classes are named"))
    return dataclasses.replace(description, names=names or {number: str(number) for number in range(count or 0)})


def account_for_lists(description: Description, survey: Survey) -> list[Path]:
    """All lists of names. Those that say the same as the description count as used, and the others as faults."""
    lists = [file for folder in survey.folders for file in descriptions_in(folder) if is_list_of_names(file)]
    survey.use(lists)
    for file in lists:
        try:
            if not parse_description(file).names.items() <= description.names.items():
                survey.faults.append(
                    Fault(file, f"is unused, and numbers the classes otherwise than {description.file}")
                )
        except DataError as error:
            survey.faults.append(Fault(file, f"is unused: {error}"))
    return lists


def _agreed(lists: list[Path]) -> Description:
    """The longest list, if each of the others is its start."""
    descriptions = list(map(parse_description, lists))
    longest = max(descriptions, key=lambda description: len(description.names))
    for other in descriptions:
        if not other.names.items() <= longest.names.items():
            raise DataError(f"{longest.file} and {other.file} number the classes differently; give the one you mean")
    return longest
