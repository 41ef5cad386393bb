"""A loss as sums and normalisers, so that shards and micro-batches add up to the large batch."""

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY
from itertools import count
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.record import Record
from jaxdet.matchers.assignment import Assignment


class Term(Record):
    """One part of a loss, worth `weight · Σ sum / max(Σ normalizer, 1)` over the batch.

    Attributes:
        sum: `[...]`, each image's own sum.
        normalizer: `[...]`, each image's share of the divisor, or one scalar for the batch. It carries no gradient.
        weight: a scalar.
        partner: the name of another term of the same loss. If the summed normalisers are n here and m there, the
            divisor is `n + √(n·m)`. Two partners so add up to their means, weighted in the proportion √n : √m.
    """

    sum: Array
    normalizer: Array | float
    weight: Scalar = 1.0
    partner: str | None = None


class Loss(Record):
    """Named terms, and the matching behind them.

    Attributes:
        parts: name → `Term`.
        assignment: the matching that was used, for terms of your own to share.
        objects: `[...]`, real objects other than crowds.
        positives: `[...]`, candidates that learn an object.
        unmatched: `[...]`, objects that no candidate learns, or none with a quality of 1e-6 or more.
        matchings: name → the assignment and counts of each loss or layer that this one was made of. See `component`.

    Losses can be scaled and added: `0.8 * many + 0.2 * one`. The left side keeps its names, and the right side goes
    under the next free number, as `1/box` does. `combine` lets you choose the names.

    >>> loss = jaxdet.Loss({"box": jaxdet.Term(jnp.array([2.0, 4.0]), jnp.array([1, 3]), weight=2.0)})
    >>> float(loss.total), loss.per_image.tolist()
    (3.0, [1.0, 2.0])
    """

    parts: Mapping[str, Term]
    _: KW_ONLY
    assignment: Assignment | None = None
    objects: Int[Array, " *#batch"] | None = None
    positives: Int[Array, " *#batch"] | None = None
    unmatched: Int[Array, " *#batch"] | None = None
    matchings: Mapping[str, "Loss"] | None = None

    __array_ufunc__ = None  # So that a NumPy scalar on the left leaves `*` and `+` to this class.

    @property
    def total(self) -> Float[Array, ""]:
        """The number to differentiate."""
        return _total(self.parts)

    @property
    def terms(self) -> dict[str, Float[Array, ""]]:
        """Each term, weighted and normalised. They add up to `total`."""
        return _terms(self.parts)

    @property
    def per_image(self) -> Float[Array, " *batch"]:
        """Each image's share. They add up to `total`."""
        return _per_image(self.parts)

    @property
    def normalizers(self) -> dict[str, Float[Array, ""]]:
        """Each term's divisor over the whole batch, not yet clamped, so that those of micro-batches can be added."""
        return {name: _normalizer(term) for name, term in self.parts.items()}

    def scalars(self) -> dict[str, Array]:
        """All that is worth logging, as a flat dict: `total`, each term, and the batch's counts, of each component too.

        For a `Loss` that `scan` has stacked, `jax.vmap(jaxdet.Loss.scalars)(stacked)` gives each step's.
        """
        owners = {"": self, **{f"{name}/": own for name, own in (self.matchings or {}).items()}}
        counts = {prefix + name: own for prefix, loss in owners.items() for name, own in loss._counts.items()}
        return {"total": self.total, **self.terms, **{name: jnp.sum(own) for name, own in counts.items()}}

    def component(self, name: str) -> "Loss":
        """One of the losses or layers that this one was made of, with its own terms, assignment and counts."""
        if name not in (matchings := self.matchings or {}):
            raise ValueError(f"name: expected one of {sorted(matchings)}, got {name!r}")
        return matchings[name].replace(parts=_under(name, self.parts), matchings=_under(name, matchings) or None)

    def with_normalizers(self, normalizers: Mapping[str, Scalar] | None = None, **named: Scalar) -> "Loss":
        """The same sums over other divisors, such as those of the large batch that this one is part of."""
        chosen = {**(normalizers or {}), **named}
        if unknown := chosen.keys() - self.parts.keys():
            raise ValueError(f"normalizers: expected names among {sorted(self.parts)}, got {sorted(unknown)}")
        changed = {name: self.parts[name].replace(normalizer=value) for name, value in chosen.items()}
        return self.replace(parts={**self.parts, **changed})

    def psum(self, axis_name: Hashable) -> "Loss":
        """The loss of the global batch, inside `shard_map` or a named `vmap`.

        Only scalars cross devices, so the result is that of one large image: counts and `per_image` are scalars,
        and there is no assignment.
        """
        sums = {name: (_widened(term.sum).sum(), _normalizer(term)) for name, term in self.parts.items()}
        sums, matchings = jax.lax.psum(sums, axis_name), self.matchings
        counts = jax.lax.psum(jax.tree.map(lambda own: jnp.sum(own, dtype=jnp.int32), self._counts), axis_name)
        return Loss(
            {name: term.replace(sum=sums[name][0], normalizer=sums[name][1]) for name, term in self.parts.items()},
            matchings=matchings and {name: own.psum(axis_name) for name, own in matchings.items()},
            **counts,
        )

    def by_layer(self) -> "Loss":
        """From the loss of `stack_layers`' arrays to the last layer's, with the others as `aux0`, `aux1` and so on."""

        def layer(number: int) -> Loss:
            return jax.tree.map(lambda leaf: leaf[number] if jnp.ndim(leaf) else leaf, self)

        layers = len(next(iter(self.parts.values())).sum)
        return layer(-1)._with({f"aux{number}": layer(number) for number in range(layers - 1)})

    @staticmethod
    def combine(**named: "Loss | Term | Scalar") -> "Loss":
        """One loss from several. A `Loss`'s terms become `keyword/term`; a `Term` or a scalar takes its keyword.

        The assignment and the counts are those of the first `Loss` that has any, and `component` gives each one's own.
        A scalar, such as a weight penalty, is averaged over devices and micro-batches.
        """
        losses = (value for value in named.values() if isinstance(value, Loss))
        first = next((loss for loss in losses if loss.assignment is not None or loss._counts), Loss({}))
        return first.replace(parts={}, matchings=None)._with(named)

    def __mul__(self, factor: Scalar) -> "Loss":
        factor = _scalar("factor", factor)
        return self.replace(
            parts={name: term.replace(weight=factor * term.weight) for name, term in self.parts.items()}
        )

    def __truediv__(self, divisor: Scalar) -> "Loss":
        return self * (1 / divisor)

    def __add__(self, other: "Loss | Term | Scalar") -> "Loss":
        if isinstance(other, int) and other == 0:  # As `sum` starts with.
            return self
        taken = {name.partition("/")[0] for name in self.parts}
        return self._with({next(str(number) for number in count(1) if str(number) not in taken): other})

    __rmul__, __radd__ = __mul__, __add__

    def _with(self, named: Mapping[str, Any]) -> "Loss":
        parts, matchings = dict(self.parts), dict(self.matchings or {})
        for keyword, value in named.items():
            if isinstance(value, Loss):
                parts |= {f"{keyword}/{name}": term for name, term in value.parts.items()}
                matchings[keyword] = value.replace(parts={}, matchings=None)
                matchings |= {f"{keyword}/{name}": own for name, own in (value.matchings or {}).items()}
            else:
                parts[keyword] = value if isinstance(value, Term) else Term(_scalar(keyword, value), 1.0)
        return self.replace(parts=parts, matchings=matchings or None)

    @property
    def _counts(self) -> dict[str, Any]:
        return {name: own for name in ("objects", "positives", "unmatched") if (own := getattr(self, name)) is not None}


def _under(name: str, named: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(f"{name}/"): value for key, value in named.items() if key.startswith(f"{name}/")}


def _scalar(name: str, value: Any) -> Any:
    if isinstance(value, Record) or jnp.ndim(value):
        got = type(value).__name__ if isinstance(value, Record) else f"shape {jnp.shape(value)}"
        raise ValueError(f"{name}: expected a scalar, got {got}")
    return value


def _widened(value: Array | float) -> Array:
    array = jnp.asarray(value)
    return array if array.dtype == jnp.float64 else array.astype(jnp.float32)


def _normalizer(term: Term) -> Array:
    if jnp.ndim(term.weight):
        raise ValueError(
            f"Term.weight: expected a scalar, got shape {jnp.shape(term.weight)}; if this Loss is stacked, as `scan` "
            "stacks it, read it by jax.vmap(lambda one: one.total) or jax.vmap(jaxdet.Loss.scalars)"
        )
    return jax.lax.stop_gradient(jnp.asarray(term.normalizer, _widened(term.sum).dtype).sum())


def _shares(parts: Mapping[str, Term], name: str) -> Array:
    term = parts[name]
    sums, divisor = _widened(term.sum), _normalizer(term)
    if term.partner is not None:
        if (partner := parts.get("".join(name.rpartition("/")[:2]) + term.partner)) is None:
            raise ValueError(f"{name}: expected the name of a term beside it as its partner, got {term.partner!r}")
        divisor += jnp.sqrt(divisor * _normalizer(partner))
    return sums * (jnp.asarray(term.weight, sums.dtype) / jnp.maximum(divisor, 1))


@jax.jit
def _terms(parts: Mapping[str, Term]) -> dict[str, Array]:
    return {name: _shares(parts, name).sum() for name in parts}


@jax.jit
def _total(parts: Mapping[str, Term]) -> Array:
    return jnp.asarray(sum(_terms(parts).values()))


@jax.jit
def _per_image(parts: Mapping[str, Term]) -> Array:
    # A term with fewer batch axes than the others, such as a scalar penalty, is spread evenly over the images.
    shares = [_shares(parts, name) for name in parts]
    wider = jnp.broadcast_arrays(*shares)
    return jnp.asarray(sum(wide * (own.size / max(wide.size, 1)) for own, wide in zip(shares, wider, strict=True)))
