"""Giving a loop the derivatives of the plain JAX that it stands in for.

A data-dependent loop has no reverse mode, and `custom_vjp` would take away forward mode. So the tangent is a linear
primitive: run, it is the plain function's; transposed, it is a loop of our own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

Arrays = list[Array]


def standing_in_for(
    plain: Callable[[Any], Arrays],
    value: Callable[[Any], Arrays],
    pull_back: Callable[[Any, Any, Arrays], Any],
) -> Callable[[Any], Arrays]:
    """`plain`, with its result from `value` and its gradient from `pull_back`. None may close over a tracer.

    `pull_back(inputs, moving, cotangents)` gets a tree of booleans that says which inputs need a cotangent. It returns
    a tree of those, with `None` for the others; or just `None` to leave the job to `plain`, which also supplies forward
    mode and all higher derivatives.
    """
    function = jax.custom_jvp(value)

    def linearized(primals: tuple, tangents: tuple) -> tuple[Arrays, Arrays]:
        (leaves, structure), tangents_in = jax.tree.flatten(primals[0]), jax.tree.leaves(tangents[0])
        as_tree = partial(jax.tree.unflatten, structure)
        moving = [not isinstance(tangent, SymbolicZero) for tangent in tangents_in]

        def picked(arrays: Arrays) -> Arrays:
            return [array for array, moves in zip(arrays, moving, strict=True) if moves]

        def of_moving(leaves: Arrays, moved: Arrays) -> Arrays:
            others = iter(moved)
            return plain(as_tree(next(others) if moves else own for own, moves in zip(leaves, moving, strict=True)))

        def push(leaves: Arrays, tangents: Arrays) -> Arrays:
            return jax.jvp(partial(of_moving, leaves), (picked(leaves),), (tangents,))[1]

        def plain_pull(leaves: Arrays, cotangents: Arrays) -> Arrays:
            return jax.vjp(partial(of_moving, leaves), picked(leaves))[1](cotangents)[0]

        @jax.custom_jvp
        def pull(leaves: Arrays, cotangents: Arrays) -> Arrays:
            own = pull_back(as_tree(leaves), as_tree(moving), cotangents)
            return plain_pull(leaves, cotangents) if own is None else jax.tree.leaves(own)

        pull.defjvp(partial(jax.jvp, plain_pull))
        results = function(*primals)
        linear = _Linear(push, pull, len(leaves), len(results))
        return results, _linear.bind(*leaves, *results, *picked(tangents_in), linear=linear)

    function.defjvp(linearized, symbolic_zeros=True)
    return function


class _Linear(NamedTuple):
    """A linear map and its transpose. Its operands are the point, arrays shaped as its results, and the tangents."""

    push: Callable[[Arrays, Arrays], Arrays]
    pull: Callable[[Arrays, Arrays], Arrays]
    inputs: int
    results: int

    def split(self, operands: Any) -> tuple[list, list, list]:
        end = self.inputs + self.results
        return list(operands[: self.inputs]), list(operands[self.inputs : end]), list(operands[end:])


def _pushed(*operands: Array, linear: _Linear) -> Arrays:
    point, _, tangents = linear.split(operands)
    return linear.push(point, tangents)


def _transposed(cotangents: Arrays, *operands: Any, linear: _Linear) -> list:
    point, results, tangents = linear.split(operands)
    pulled = linear.pull(point, list(map(ad.instantiate_zeros, cotangents)))
    wanted = (own if ad.is_undefined_primal(tangent) else None for own, tangent in zip(pulled, tangents, strict=True))
    return [*[None] * len(point + results), *wanted]


def _batched(_: Any, operands: Arrays, axes: list, *, linear: _Linear) -> tuple[Arrays, list[int]]:
    point, point_axes = linear.split(operands)[0], linear.split(axes)[0]
    others = jax.vmap(lambda *arrays: arrays[linear.inputs :], tuple(axes))(*operands)  # Each with the axis in front.
    mapped = linear._replace(push=jax.vmap(linear.push, (point_axes, 0)), pull=jax.vmap(linear.pull, (point_axes, 0)))
    return _linear.bind(*point, *others, linear=mapped), [0] * linear.results


def _differentiated(primals: Arrays, tangents: Arrays, *, linear: _Linear) -> tuple[Arrays, Arrays]:
    return jax.jvp(partial(_pushed, linear=linear), tuple(primals), tuple(map(_instantiated, primals, tangents)))


def _instantiated(primal: Array, tangent: Any) -> Any:
    is_float = jnp.issubdtype(jnp.result_type(primal), jnp.floating)
    return ad.instantiate_zeros(tangent) if is_float else jax.custom_derivatives.zero_from_primal(primal)


_linear = Primitive("jaxdet_linear")
_linear.multiple_results = True
_linear.def_impl(_pushed)
_linear.def_abstract_eval(lambda *types, linear: linear.split(types)[1])
mlir.register_lowering(_linear, mlir.lower_fun(_pushed))
ad.primitive_jvps[_linear] = _differentiated
ad.primitive_transposes[_linear] = _transposed
batching.fancy_primitive_batchers[_linear] = _batched
