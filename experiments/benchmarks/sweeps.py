"""From one matcher or loss to its cases: the typical batch called in every way, and the sizes round it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax

from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.inputs import Load
from experiments.benchmarks.pytorch import evaluated
from experiments.benchmarks.ways import WITHOUT_GRAD

LOADS = {
    "1 image, 1,203 classes": Load(images=1, classes=1203),
    "64 images, 1 class": Load(images=64, classes=1),
    "no objects, 20 classes": Load(objects=0, classes=20),
    "4 images of 150 objects": Load(images=4, objects=150, slots=256),
    "1 image of 2,000 objects": Load(images=1, objects=2000, slots=2048),
}


def swept(
    case: Case, typical: Load = Load(), loads: Mapping[str, Load] = LOADS, growing: Load | None = None
) -> list[Case]:
    """The case at every load. Its `draw` and `draw_to_check` take a `load` too.

    Growth is measured from `growing`, where ten times the typical batch would not fit in memory.
    """

    def at(load: Load, **changes: Any) -> Case:
        to_check = case.draw_to_check and partial(case.draw_to_check, load=load)
        return replace(case, draw=partial(case.draw, load=load), draw_to_check=to_check, **changes)

    usual, base = at(typical, ways=WITHOUT_GRAD), growing or typical
    start, few = at(base).draw if growing else usual.draw, base._replace(objects=7)
    growth = {
        "slots": (start, at(base._replace(slots=10 * base.slots)).draw),
        "objects": (at(few).draw, at(few._replace(objects=70)).draw),
        "candidates": (at(base._replace(zoom=0.1)).draw, start),
    }
    return [
        replace(usual, growth=growth),
        *(at(load, name=f"{case.name}: {name}", usual=False) for name, load in loads.items()),
    ]


class LossPeer(NamedTuple):
    """A loss in PyTorch.

    Attributes:
        build: from the case's inputs to a function, and the arrays to call it on.
        restore: puts its gradients in our layout.
        summary: what to compare of the result, if not all of it.
    """

    name: str
    build: Callable[..., tuple]
    restore: Callable[..., Sequence[Any]] = lambda *gradients: gradients
    summary: Callable[[Any], Any] = lambda result: result

    def peer(self, *, gradient: bool) -> Peer:
        def prepare(*inputs: Any) -> Callable[[], Any]:
            return evaluated(*self.build(*inputs), gradient=gradient)

        def answer(result: Any) -> Any:
            return self.summary((result[0], self.restore(*result[1])) if gradient else result)

        return Peer(self.name, prepare, answer)


def loss_cases(
    name: str,
    draw: Any,
    loss: Any,
    peer: LossPeer | None = None,
    *,
    heads: int,
    typical: Load = Load(),
    loads: Mapping[str, Load] = LOADS,
    growing: Load | None = None,
    **options: Any,
) -> list[Case]:
    """The value alone on the typical batch, and with the gradient in the first `heads` inputs at every load."""

    def total(*inputs: Any) -> Any:
        return loss(*inputs).total

    def case(name: str, ours: Any, gradient: bool) -> Case:
        return Case(name, draw, ours, [peer.peer(gradient=gradient)] if peer else [], **options)

    alone = replace(swept(case(name, total, False), typical)[0], growth={}, usual=False)
    return [
        alone,
        *swept(case(f"{name} and gradient", jax.value_and_grad(total, range(heads)), True), typical, loads, growing),
    ]
