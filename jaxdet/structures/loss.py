"""A loss as sums and normalisers, so that shards and micro-batches add up to the large batch."""

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.record import Record
from jaxdet.structures.assignment import Assignment


class Term(Record):
    """One part of a loss, worth `weight · Σ sum / max(Σ normalizer, 1)` over the batch.

    Attributes:
        sum: `[...]`, each image's own sum.
        normalizer: `[...]`, each image's share of the divisor, or one scalar for the batch. It carries no gradient.
        weight: a scalar.
    """

    sum: Array
    normalizer: Array | float
    weight: Scalar = 1.0


class Loss(Record):
    """Named terms, and the matching behind them.

    Attributes:
        parts: name → `Term`.
        assignment: the matching that was used, for terms of your own to share.
        objects: `[...]`, real objects other than crowds.
        positives: `[...]`, candidates that learn an object.
        unmatched: `[...]`, objects that no candidate learns.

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
        counts = jax.tree.map(lambda count: count.sum(dtype=jnp.int32), self._counts)
        sums, counts = jax.lax.psum((sums, counts), axis_name)
        return Loss(
            {name: Term(sums[name][0], sums[name][1], term.weight) for name, term in self.parts.items()}, **counts
        )

    @staticmethod
    def combine(**named: "Loss | Term") -> "Loss":
        """One loss from several. A `Term` takes its keyword as its name, and a `Loss`'s terms become `keyword/term`.

        The assignment and the counts are those of the first `Loss` that has an assignment or counts.
        """
        parts: dict[str, Term] = {}
        for keyword, value in named.items():
            if isinstance(value, Term):
                parts[keyword] = value
            else:
                parts |= {f"{keyword}/{name}": term for name, term in value.parts.items()}
        losses = (value for value in named.values() if isinstance(value, Loss))
        matched = (loss for loss in losses if loss.assignment is not None or loss.objects is not None)
        return next(matched, Loss({})).replace(parts=parts)

    @property
    def _counts(self) -> dict[str, Array | None]:
        return {"objects": self.objects, "positives": self.positives, "unmatched": self.unmatched}


def _widened(value: Array | float) -> Array:
    array = jnp.asarray(value)
    return array if array.dtype == jnp.float64 else array.astype(jnp.float32)


def _normalizer(term: Term) -> Array:
    return jax.lax.stop_gradient(jnp.asarray(term.normalizer, _widened(term.sum).dtype).sum())


def _shares(term: Term) -> Array:
    sums = _widened(term.sum)
    return sums * (jnp.asarray(term.weight, sums.dtype) / jnp.maximum(_normalizer(term), 1))


@jax.jit
def _terms(parts: Mapping[str, Term]) -> dict[str, Array]:
    return {name: _shares(term).sum() for name, term in parts.items()}


@jax.jit
def _total(parts: Mapping[str, Term]) -> Array:
    return jnp.asarray(sum(_terms(parts).values()))


@jax.jit
def _per_image(parts: Mapping[str, Term]) -> Array:
    # A term with fewer batch axes than the others, such as a scalar penalty, is spread evenly over the images.
    shares = [_shares(term) for term in parts.values()]
    spread = jnp.broadcast_arrays(*shares)
    return jnp.asarray(sum(wide * (own.size / max(wide.size, 1)) for own, wide in zip(shares, spread, strict=True)))
