"""Each of the CPU's kernels beside the plain JAX that it replaces."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdet as jd
from jaxdet._arrays.rows import Rows, at_once
from jaxdet._cpu import chunks
from jaxdet._cpu.corners import common_part
from jaxdet._cpu.loops import evenly_shared, one_kernel
from jaxdet._cpu.narrow import as_bits
from jaxdet._cpu.selection import argmax, is_largest
from jaxdet._cpu.series import log1p_of_fraction, slant
from jaxdet._cpu.sums import summed


def on_both(function, *inputs):
    """The kernel's result and its twin's."""
    results = []
    for platform in "cpu", "gpu":
        with jd.tuned_for(platform):
            results.append(jax.jit(function)(*inputs))
    return results


def tied_values():
    """With a row of nothing but -inf, and one that holds +inf twice."""
    values = np.float32(np.random.default_rng(0).integers(-2, 3, (6, 9)))
    values[0], values[1, [3, 5]] = -np.inf, np.inf
    return values


@pytest.mark.parametrize("axis", [0, -1])
def test_argmax(axis):
    for result in on_both(partial(argmax, axis=axis), tied_values()):
        np.testing.assert_array_equal(result, tied_values().argmax(axis))


def test_is_largest():
    values = tied_values()
    for result in on_both(jax.vmap(is_largest), values, values):
        np.testing.assert_array_equal(result, values == values.max(1, keepdims=True))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_slant(dtype):
    sides = np.r_[0, np.geomspace(1e-6, 1e6, 49), np.linspace(1, 3, 30)].astype(dtype)
    width, height = np.reshape(np.meshgrid(sides, sides), (2, -1))
    with jax.enable_x64(dtype is np.float64):
        kernel, plain = on_both(slant, width, height)
        np.testing.assert_allclose(kernel, plain, rtol=0, atol=4 * np.finfo(dtype).eps)
        ours, theirs = (jax.vmap(jax.grad(f, (0, 1)))(width[1:], height[1:]) for f in (slant, jnp.arctan2))
        np.testing.assert_allclose(ours, theirs, rtol=4 * np.finfo(dtype).eps)


def test_as_bits():
    def gathered(tree):
        bits, restored = as_bits(tree)
        return bits, restored(jax.tree.map(lambda leaf: leaf[::-1], bits))

    numbers = [1.5, -0.0, np.inf, np.nan]
    tree = jnp.array(numbers, jnp.bfloat16), jnp.array(numbers, jnp.float32), jnp.arange(4, dtype=jnp.uint16)
    (bits, kernel), (_, plain) = on_both(gathered, tree)
    assert [leaf.dtype for leaf in bits] == [jnp.uint16, jnp.float32, jnp.uint16]
    assert [(leaf.dtype, leaf.tobytes()) for leaf in kernel] == [(leaf.dtype, leaf.tobytes()) for leaf in plain]


@pytest.mark.parametrize("n", [1, 240, 241])
def test_evenly_shared(n):
    kernel, plain = on_both(evenly_shared, np.arange(1.0, 2 * n + 1).reshape(n, 2))
    assert len(kernel) % 240 == 0
    np.testing.assert_array_equal(kernel, np.pad(plain, [(0, len(kernel) - n), (0, 0)]))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the mark is for the CPU's compiler")
def test_one_kernel(monkeypatch):
    def collatz_steps(start):
        def step(state):
            return jnp.where(state[0] % 2, 3 * state[0] + 1, state[0] // 2), state[1] + 1

        return jax.lax.while_loop(lambda state: state[0] > 1, step, (start, 0))[1]

    def fused(start):
        return one_kernel(collatz_steps)(start)

    monkeypatch.setattr(jax, "device_count", lambda: 1)  # With more, it stands aside.
    with jd.tuned_for("cpu"):
        assert "xla_cpu_small_call" in jax.jit(fused).lower(27).as_text()
    assert on_both(fused, 27) == [111, 111]


@pytest.mark.parametrize(("n", "dtype"), [(5, jnp.float32), (32, jnp.float32), (75, jnp.float32), (75, jnp.bfloat16)])
def test_in_chunks(n, dtype, monkeypatch):
    """One chunk, whole chunks, and a last one that overlaps. The second array of rows is shared by the images."""

    def of_rows(constants, per_image, per_row, chosen, more):
        wide = per_row[0] * per_row[1] + constants[0] * per_image[0]
        return [wide, jnp.where(chosen, more[0], -1)]

    def whole_numbers(*shape):
        return jnp.asarray(rng.integers(-9, 10, shape), dtype)

    monkeypatch.setattr(chunks, "_CHUNK", 64)
    rng = np.random.default_rng(0)
    per_row = [whole_numbers(3, n, 4), whole_numbers(1, n, 4)]
    inputs = Rows([whole_numbers()], [whole_numbers(3)], per_row, rng.random((3, n)) < 0.5), [whole_numbers(3, n)]
    kernel = jax.jit(partial(chunks.in_chunks, 4, of_rows))(*inputs)
    for got, wanted in zip(kernel, jax.jit(partial(at_once, of_rows))(*inputs), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_common_part():
    a, b = map(tuple, np.float32(np.random.default_rng(0).integers(0, 4, (2, 4, 50))))
    b[0][0] = b[3][1] = np.nan
    np.testing.assert_array_equal(*on_both(lambda a, b: common_part(a, b), a, b))


def test_log1p_of_fraction():
    x = np.float32([0, 1e-30, 1e-8, *np.linspace(0, 1, 999)])
    for result in on_both(log1p_of_fraction, x):
        np.testing.assert_allclose(result, np.log1p(np.float64(x)), rtol=4e-7)


def test_summed():
    assert on_both(partial(summed, true=jnp.bool_(True)), jnp.arange(5.0)) == [10, 10]


def test_a_bfloat16_softmax_in_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK", 64)
    rng = np.random.default_rng(0)
    logits, labels = jnp.asarray(rng.normal(size=(2, 37, 5)), jnp.bfloat16), rng.integers(5, size=37)
    total = jax.value_and_grad(lambda logits: (jd.softmax_loss(logits, labels, 0.75) ** 2).sum())
    value, slopes = total(logits.astype(jnp.float32))
    for result in on_both(total, logits):
        np.testing.assert_allclose(result[0], value, rtol=1e-5)
        np.testing.assert_allclose(np.float32(result[1]), slopes, atol=2**-7 * abs(slopes).max())
