from dataclasses import fields
from itertools import combinations

import jax
import jax.numpy as jnp

import jaxdet
from jaxdet._arrays.record import Record


def test_no_two_classes_share_a_structure():
    """`jit` may run one argument's program on any other whose structure is equal."""
    kinds = {kind for name in jaxdet.__all__ if isinstance(kind := getattr(jaxdet, name), type)}
    records = [kind(**{field.name: 1 for field in fields(kind)}) for kind in kinds if Record in kind.__mro__[1:]]
    assert {jaxdet.GaussianDecay, jaxdet.LinearDecay, jaxdet.GroundTruth} <= set(map(type, records))
    assert [(a, b) for a, b in combinations(map(jax.tree.structure, records), 2) if a == b] == []


def test_a_subclass_has_its_own_structure():
    class Steeper(jaxdet.LinearDecay):
        def __call__(self, overlap):
            return super().__call__(overlap) ** 2

    assert jax.tree.structure(Steeper()) != jax.tree.structure(jaxdet.LinearDecay())
    assert jax.jit(lambda decay: decay(jnp.array(0.5)))(Steeper()) == 0.25


def test_leaves_are_named_by_their_fields_and_static_ones_survive():
    anchors = jaxdet.Anchors(1.0, strides=2.0, level_sizes=(3, 4))
    named = {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(anchors)}
    assert named == {".boxes": 1, ".strides": 2}
    assert jax.tree.map(lambda leaf: -leaf, anchors) == jaxdet.Anchors(-1.0, strides=-2.0, level_sizes=(3, 4))
