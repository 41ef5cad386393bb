"""Each image's sum of a row function over its chosen rows: where those are many, and where they are few."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, UInt32

from jaxdet._arrays.batching import take
from jaxdet._arrays.derivatives import standing_in_for
from jaxdet._arrays.loops import for_blocks, varying_over
from jaxdet._arrays.numerics import count, indices, masked
from jaxdet._arrays.platform import by_platform, scheduled, tuned_for
from jaxdet._arrays.rows import Arrays, RowFunction, Rows, all_rows, at_once, chosen_rows, every_row
from jaxdet._cpu.chunks import in_chunks
from jaxdet._cpu.narrow import as_bits

_WORD = 32
_SMALL_IMAGE, _SMALL_BATCH = 1 << 16, 1 << 20  # Numbers, of which intermediate arrays may be stored.
_CPU_BLOCK = 1 << 14  # Numbers. An image with fewer is not worth a loop.
_ACCELERATOR_BLOCK = 1 << 20  # Numbers in an image.
_LIGHT_ROW = 1024  # Numbers. An accelerator runs all such rows, chosen or not.
_WORTH_WAITING = 1 << 17  # Rows in an image, above which an accelerator too does better with a loop.


def sum_of_many(function: RowFunction, rows: Rows) -> Arrays:
    """It runs every row."""
    images, n = rows.chosen.shape

    def anew(of_rows: Callable[..., Arrays], rows: Rows, cotangents: Arrays) -> Arrays:
        """The barrier has the gradient compute its intermediates again, so that none is stored."""
        return at_once(of_rows, *(jax.lax.optimization_barrier((rows, cotangents)) if cotangents else (rows, [])))

    numbers = n * function.width
    if numbers <= _SMALL_IMAGE or (not jax.export.is_symbolic_dim(images) and images * numbers <= _SMALL_BATCH):
        return _sums(function, rows, at_once)
    chunked: Callable[..., Arrays] = partial(in_chunks, function.width)
    return scheduled(lambda: _sums(function, rows, by_platform(cpu=chunked, accelerator=anew)))()


def sum_of_few(function: RowFunction, rows: Rows, parts: int = 1) -> Arrays:
    """It runs the chosen rows alone, a block at a time, unless running them all is cheaper. An image has `parts`."""
    n, stored = rows.chosen.shape[1], sum(array[0, :1].size for array in rows.per_row)
    width = function.width * parts
    if n * width <= _CPU_BLOCK and (parts == 1 or n == 0):
        return _sums(function, _spread(rows, parts), at_once)

    @scheduled
    def run(rows: Rows) -> Arrays:
        is_light = width <= max(stored, _LIGHT_ROW) or n * width <= _ACCELERATOR_BLOCK
        if by_platform(cpu=False, accelerator=is_light and parts == 1 and n <= _WORTH_WAITING):
            return _sums(function, rows, at_once)
        size = min(by_platform(cpu=_CPU_BLOCK // function.width, accelerator=_ACCELERATOR_BLOCK // width), 512)
        size = max(size - size % 16, by_platform(cpu=16 if size else 1, accelerator=16))
        blocks = _Blocks(function, min(size, n), parts, by_platform(cpu="cpu", accelerator="gpu"))
        plain = partial(_plain_sums, function)
        return standing_in_for(lambda rows: plain(_spread(rows, parts)), blocks.sums, blocks.pull_back)(rows)

    return run(rows)


def _spread(rows: Rows, parts: int) -> Rows:
    """With a copy for each part of what an image's parts share."""

    def spread(array: Array) -> Array:
        return array if array.shape[0] in (1, rows.chosen.shape[0]) else array.repeat(parts, 0)

    return Rows(rows.constants, *jax.tree.map(spread, rows[1:]))


def _sums(function: RowFunction, rows: Rows, run: Callable[..., Arrays]) -> Arrays:
    return [result.sum(1) for result in every_row(function, rows, run)]


def _plain_sums(function: RowFunction, rows: Rows) -> Arrays:
    return [result.sum(1) for result in chosen_rows(function, rows)]


class _Blocks(NamedTuple):
    """A loop over blocks of chosen rows. A CPU takes a block of one image, and an accelerator one of every image."""

    function: RowFunction
    size: int
    parts: int
    platform: Any

    def sums(self, rows: Rows) -> Arrays:
        def add(images: Array, _: Array, block: Rows, sums: Arrays) -> Arrays:
            return [old.at[images].add(new) for old, new in zip(sums, self._sums(block), strict=True)]

        shapes = jax.eval_shape(lambda rows: all_rows(self.function, _spread(rows, self.parts)), rows)
        return self._fold(add, [jnp.zeros(own.shape[:1] + own.shape[2:], own.dtype) for own in shapes], rows)

    def pull_back(self, rows: Rows, moving: Rows, cotangents: Arrays) -> Any:
        def only_moving(rows: Rows) -> Rows:
            return jax.tree.map(lambda moves, array: array if moves else None, moving, rows)

        if any(varying_over(own) != varying_over(rows.chosen) for own in jax.tree.leaves(only_moving(rows))):
            return None  # Its gradient is a sum over devices, which cannot be taken in loops of different lengths.
        with tuned_for(self.platform):
            start, restored = as_bits(only_moving(jax.tree.map(jnp.zeros_like, rows)))

        def add(images: Array, places: Array, block: Rows, done: Rows) -> Rows:
            def sums(moved: Rows) -> Arrays:
                return self._sums(jax.tree.map(lambda old, new: old if new is None else new, block, moved))

            (slopes,) = jax.vjp(sums, only_moving(block))[1](take(cotangents, images))
            places = masked(places, block.chosen, rows.chosen.shape[1])

            def to_image(total: Array, part: Array) -> Array:
                return _added((self._owners(images, total, rows),), total, part)

            def to_rows(total: Array, part: Array) -> Array:
                return _added((self._owners(images, total, rows)[:, None], places), total, part)

            return Rows(
                jax.tree.map(partial(_added, None), done.constants, slopes.constants),
                jax.tree.map(to_image, done.per_image, slopes.per_image),
                jax.tree.map(to_rows, done.per_row, slopes.per_row),
                None,
            )

        return restored(self._fold(add, start, rows))

    def _owners(self, images: Array, array: Array, rows: Rows) -> Array:
        """Where `array` has the values of these images, or parts of images."""
        return images if array.shape[0] in (1, rows.chosen.shape[0]) else images // self.parts

    def _sums(self, block: Rows) -> Arrays:
        if self.platform != "cpu":  # Some of its images may have no chosen row at all.
            return _plain_sums(self.function, block)
        return [masked(result, block.chosen).sum(1) for result in all_rows(self.function, block)]

    def _fold[T](self, body: Callable[[Array, Array, Rows, T], T], start: T, rows: Rows) -> T:
        """Fold `body(images, places, block, state)` over the blocks. Copies of an image's last row fill up its last."""
        with tuned_for(self.platform):
            (bits, restored), words = as_bits(rows.per_row), _as_words(rows.chosen)
            ends = jnp.cumsum(jax.lax.population_count(words).astype(jnp.int32), 1, jnp.int32)

            def some_images(images: Array, state: T) -> T:
                own_words, own_ends = take((words, ends), images)
                found = own_ends[:, -1:]

                def next_block(offset: Array, state: T) -> T:
                    ranks = offset + indices(self.size)[None]
                    places = jax.vmap(_places)(own_words, own_ends, jnp.minimum(ranks, found - 1))
                    per_image = [take(own, self._owners(images, own, rows)) for own in rows.per_image]
                    slots = [own.at[self._owners(images, own, rows)[:, None], places] for own in bits]
                    per_row = restored([own.get(mode="clip") for own in slots])
                    block = Rows(rows.constants, per_image, per_row, ranks < found)
                    return body(images, places, block, state)

                return for_blocks(found.max(), self.size, next_block, state, data=rows)

            if self.platform != "cpu":
                return some_images(indices(words.shape[0]), start)
            return for_blocks(words.shape[0], 1, lambda image, state: some_images(image[None], state), start, data=rows)


def _added(index: tuple[Array, ...] | None, total: Array, part: Array) -> Array:
    """`total`, which may be bfloat16's bits or shared by the images, with `part` added at `index`."""
    if index is None:
        return (total.view(part.dtype) + part).view(total.dtype)
    slots = total.at[jnp.minimum(index[0], total.shape[0] - 1), *index[1:]]
    if total.dtype == part.dtype:
        return slots.add(part, mode="drop")
    return slots.set((slots.get(mode="clip").view(part.dtype) + part).view(total.dtype), mode="drop")


def _as_words(flags: Bool[Array, "batch N"]) -> UInt32[Array, "batch words"]:
    images, n = flags.shape
    flags = jnp.concatenate([flags, jnp.zeros((images, -n % _WORD), bool)], 1).reshape(images, -(-n // _WORD), _WORD)
    return (flags.astype(jnp.uint32) << jnp.arange(_WORD, dtype=jnp.uint32)[None, None]).sum(-1, jnp.uint32)


def _places(words: UInt32[Array, " words"], ends: Int[Array, " words"], ranks: Int[Array, " size"]) -> Array:
    """Where the set bits of these ranks lie. `ends` counts the set bits up to the end of each word."""
    word = jnp.searchsorted(ends, ranks, side="right", method="scan_unrolled").astype(jnp.int32)
    from_here = jax.lax.population_count(take(words, word)[:, None] >> jnp.arange(_WORD, dtype=jnp.uint32)[None])
    return word * _WORD + count(from_here.astype(jnp.int32) >= (take(ends, word) - ranks)[:, None]) - 1


@scheduled
def holds_nan(array: Array, rank: int, mask: Bool[Array, "*batch N"] | None) -> Bool[Array, " *batch"]:
    """Whether each image has a NaN in a row that is not masked.

    A sum is a CPU's quickest way to find one. An accelerator looks along the last axis, as the loss does, and so does
    both in one pass.
    """
    array = jax.lax.stop_gradient(array)
    if by_platform(cpu=array.dtype.itemsize < 4, accelerator=True):
        flags = jnp.isnan(array).any(-1) if array.ndim > rank + 1 else jnp.isnan(array)
        return jax.lax.optimization_barrier(masked(flags, mask)).any(range(rank, flags.ndim))
    if mask is None:
        return jnp.isnan(array.sum(range(rank, array.ndim)))
    return jnp.isnan(masked(array.sum(range(rank + 1, array.ndim)), mask).sum(-1))
