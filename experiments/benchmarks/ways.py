"""The ways in which a user calls a function, and the floor that none can go under."""

import jax
import jax.numpy as jnp

import jaxdet


def jitted(function):
    return jax.jit(lambda *inputs: function(*inputs))


def vmapped(function):
    """Written for one image, and mapped over the first axis of everything but the anchors."""

    def is_shared(node):
        return isinstance(node, jaxdet.Anchors)

    def over_images(*inputs):
        axes = jax.tree.map(lambda node: None if is_shared(node) or not node.ndim else 0, inputs, is_leaf=is_shared)
        return jax.vmap(function, axes)(*inputs)

    return jax.jit(over_images)


def differentiated(function):
    """The result, and the gradient of half its squared length in the first input."""

    def both(first, *others):
        def floats(first):
            leaves = jax.tree.leaves(function(first, *others))
            return [leaf for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating)]

        results, pull_back = jax.vjp(floats, first)
        return results, pull_back(results)

    return jax.jit(both)


def floor(function):
    """A program that only reads the inputs and writes outputs of the function's shapes, once each."""

    def read_and_write(*inputs):
        digest = sum(leaf.sum().astype(jnp.float32) for leaf in jax.tree.leaves(inputs))
        outputs = jax.tree.leaves(jax.eval_shape(function, *inputs))
        return [jnp.full(output.shape, digest + place, output.dtype) for place, output in enumerate(outputs)]

    return jax.jit(read_and_write)


WAYS = {"plain": lambda function: function, "vmap": vmapped, "grad": differentiated}
ALL_WAYS, WITHOUT_GRAD = tuple(WAYS), ("plain", "vmap")
