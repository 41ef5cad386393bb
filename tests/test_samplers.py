import jax
import numpy as np
import pytest
from hypothesis import given

import jaxdet
from tests.helpers import chosen, close, rngs

KEY = jax.random.key(0)


def assignment(positives, negatives, ignored=3):
    kind = np.repeat([0, 1, 2], [positives, negatives, ignored])
    return jaxdet.Assignment.from_index(np.zeros(len(kind), int), kind == 0, negative=kind == 1)


@pytest.mark.parametrize(
    ("have", "expected"), [((9, 9), (2, 6)), ((1, 17), (1, 7)), ((15, 3), (2, 3)), ((0, 0), (0, 0))]
)
def test_balanced_counts(have, expected):
    sample = jaxdet.balanced_sample(KEY, assignment(*have), samples=8, positive_fraction=0.25)
    taken = assignment(*have).select(sample)
    assert (taken.positive.sum(), taken.negative.sum(), sample.truncated) == (*expected, have != (0, 0))
    assert len(set(chosen(sample))) == sum(expected)


def test_every_candidate_is_as_likely():
    samples = jax.vmap(lambda key: jaxdet.balanced_sample(key, assignment(4, 8), samples=4))(
        jax.random.split(KEY, 4000)
    )
    close(np.bincount(np.ravel(samples.index), minlength=15) / 4000, [0.5] * 4 + [0.25] * 8 + [0] * 3, 0.03)


def test_more_padding_draws_the_same_sample():
    short, long = (chosen(jaxdet.balanced_sample(KEY, assignment(9, 9, pad), samples=8)) for pad in (3, 30))
    assert short == long


@given(rngs)
def test_hard_negatives_against_sorting(rng):
    losses = np.float32(rng.choice([-np.inf, -2.5, -0.0, 0.0, 1e-30, 1, 1.0000001, np.inf, np.nan], 40))
    kind, ratio = rng.choice(3, 40, p=[0.15, 0.7, 0.15]), rng.choice([0, 0.5, 1, 3, np.inf])
    matched = jaxdet.Assignment.from_index(kind, kind == 0, negative=kind == 1)
    ranked = sorted(np.flatnonzero((kind == 1) & ~np.isnan(losses)), key=lambda i: -losses[i])
    wanted = int(min(ratio * (kind == 0).sum(), 40)) if (kind == 0).any() else 0
    assert np.flatnonzero(jaxdet.hard_negatives(losses, matched, ratio=ratio)).tolist() == sorted(ranked[:wanted])


@pytest.mark.parametrize("kind", ["rbg", "unsafe_rbg"])
def test_an_images_draw_depends_on_its_own_key_with_any_generator(kind):
    def draws(*seeds):
        keys = jax.numpy.stack([jax.random.key(seed, impl=kind) for seed in seeds])
        return jaxdet.balanced_sample(
            keys, jax.tree.map(lambda leaf: np.stack([leaf] * 2), assignment(30, 30)), samples=8
        ).index

    assert draws(0, 7)[1].tolist() == draws(1, 7)[1].tolist()
    assert draws(0, 7)[0].tolist() != draws(1, 7)[0].tolist()


def test_federated_weights_keep_an_images_classes_and_draw_others_by_the_root_of_their_frequency():
    truth = jaxdet.GroundTruth(np.zeros((2, 4)), np.array([0, 1]), np.array([True, False]))
    many = jax.tree.map(lambda leaf: leaf[None].repeat(4000, 0), truth)
    weights = jaxdet.federated_class_weights(jax.random.key(0), many, [0, 1, 4, 49, 0], samples=2)
    assert (weights.sum(1) == 2).all()
    np.testing.assert_allclose(weights.mean(0), [1, 0.1, 0.2, 0.7, 0], atol=0.02)
    full = truth.replace(mask=np.ones(2, bool))
    assert jaxdet.federated_class_weights(jax.random.key(0), full, [1, 1, 9], samples=1).tolist() == [1, 1, 0]
