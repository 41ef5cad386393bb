"""Reading a compiled program's text for its waits, launches, bytes and sorts."""

import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?) ([\w-]+)\(([^)]*)\)(.*)")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all", "add-dependency"}
_READS_PART, _WRITES_PART = {"slice", "dynamic-slice", "gather"}, {"dynamic-update-slice", "scatter"}


class Instruction(NamedTuple):
    name: str
    shape: str
    kind: str
    operands: list[str]
    attributes: str

    @property
    def size(self) -> int:
        """Of its result, in bytes."""
        return sum(int(bits or 8) * math.prod(_numbers(axes)) // 8 for bits, axes in _ARRAY.findall(self.shape))

    def called(self, *roles: str) -> list[str]:
        """The names of the computations that it calls."""
        found = re.findall(rf"\b(?:{'|'.join(roles)})=({{[^}}]*}}|%[\w.-]+)", self.attributes)
        return re.findall(r"%([\w.-]+)", " ".join(found))


class Step(NamedTuple):
    """A launch or a wait, and how many `times` it is made."""

    instruction: Instruction
    times: float
    is_wait: bool = False
    moved: int = 0  # Bytes, each time.
    sorted: int = 0  # The length of the rows that it sorts.


Computation = dict[str, Instruction]


def steps(text: str, trips: Callable[[Instruction], float]) -> list[Step]:
    """All that a program does. `trips` tells how often a loop runs whose count is not fixed.

    The host waits at every test of such a loop's condition, and at every branch. A branch counts as its longest arm.
    """
    computations, entry = _parsed(text)

    def walk(name: str, times: float) -> Iterator[Step]:
        for own in computations[name].values():
            if own.kind == "while" and (fixed := re.search(r'"known_trip_count":{"n":"(\d+)"', own.attributes)):
                yield from walk(*own.called("body"), times * int(fixed[1]))
            elif own.kind == "while":
                yield Step(own, times * (trips(own) + 1), is_wait=True)
                yield from walk(*own.called("condition"), times * (trips(own) + 1))
                yield from walk(*own.called("body"), times * trips(own))
            elif own.kind == "conditional":
                arms = own.called("branch_computations", "true_computation", "false_computation")
                yield Step(own, times, is_wait=True)
                yield from max((list(walk(arm, times)) for arm in arms), key=len)
            elif own.kind in ("call", "async-start"):
                yield from walk(*own.called("to_apply", "calls"), times)
            elif own.kind not in _FREE and not own.kind.endswith("-done"):
                fused = computations[own.called("calls")[0]] if own.kind == "fusion" else {}
                moved = _fusion_bytes(fused) if fused else own.size + sum(_sizes(own.operands, computations[name]))
                yield Step(own, times, moved=moved, sorted=max(map(_row_sorted, [own, *fused.values()])))

    return list(walk(entry, 1))


def _parsed(text: str) -> tuple[dict[str, Computation], str]:
    computations: dict[str, Computation] = {}
    for line in text.splitlines():
        if header := re.match(r"(?:ENTRY )?%(\S+) .*{$", line):
            current = computations[header[1]] = {}
        elif found := _INSTRUCTION.match(line):
            name, shape, kind, operands, attributes = found.groups()
            current[name] = Instruction(name, shape, kind, re.findall(r"%([\w.-]+)", operands), attributes)
    return computations, re.search(r"^ENTRY %(\S+)", text, re.MULTILINE)[1]


def _fusion_bytes(fused: Computation) -> int:
    """Its inputs and outputs, once each. Of one that it only slices, or updates in place, that part counts."""

    def read(array: Instruction) -> int:
        def by(user: Instruction) -> int:
            if user.kind == "bitcast":
                return read(user)
            if user.operands[0] == array.name and user.kind in _READS_PART | _WRITES_PART:
                return user.size if user.kind in _READS_PART else 0
            return array.size

        return min(array.size, sum(by(user) for user in fused.values() if array.name in user.operands))

    def written(result: Instruction) -> int:
        if result.kind in ("tuple", "bitcast"):
            return sum(written(fused[name]) for name in result.operands)
        return min(result.size, max(_sizes(result.operands[1:], fused))) if result.kind in _WRITES_PART else result.size

    return sum(read(own) for own in fused.values() if own.kind == "parameter") + written(list(fused.values())[-1])


def _row_sorted(own: Instruction) -> int:
    if own.kind != "sort" and not re.search(r'custom_call_target="[^"]*sort', own.attributes, re.IGNORECASE):
        return 0
    axis = re.search(r"dimensions={(\d+)}", own.attributes)
    return _numbers(_ARRAY.search(own.shape)[2])[int(axis[1]) if axis else -1]


def _sizes(names: list[str], computation: Computation) -> list[int]:
    return [computation[name].size for name in names]


def _numbers(text: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", text)))
