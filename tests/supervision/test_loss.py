import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import jaxdet
from jaxdet import Loss, Term
from tests.helpers import close, random_boxes


def test_terms_and_images_add_up_to_the_total():
    loss = Loss({"a": Term(jnp.array([2.0, 4.0]), jnp.array([1, 3]), 2.0), "penalty": Term(5.0, 0)})
    assert (loss.terms, loss.total, loss.per_image.tolist()) == ({"a": 3, "penalty": 5}, 8, [3.5, 4.5])
    assert loss.normalizers == {"a": 4, "penalty": 0}
    assert loss.with_normalizers({"a": 12}).total == loss.with_normalizers(a=12).total == 6
    with pytest.raises(ValueError, match="normalizers: expected names among"):
        loss.with_normalizers(b=1)


def test_normalizers_carry_no_gradient():
    assert jax.grad(lambda x: Loss({"a": Term(x, x)}).total)(4.0) == 0.25


def test_combining_keeps_the_first_matching():
    first, second = Loss({"a": Term(1.0, 1)}), Loss({"a": Term(2.0, 1)}, objects=3)
    both = Loss.combine(x=first, y=second, z=Term(4.0, 1))
    assert (both.terms, both.objects) == ({"x/a": 1, "y/a": 2, "z": 4}, 3)


@pytest.mark.parametrize("counts", [(1, 9), (0, 1)])
def test_two_shards_give_the_gradient_of_one_batch(counts, four_devices):
    rng = np.random.default_rng(0)
    truth = jaxdet.GroundTruth.from_lists([random_boxes(rng, n) for n in counts], [[0] * n for n in counts])
    weights, features = np.float32(rng.normal(size=11)), np.float32(rng.normal(size=(2, 8, 8, 1)))

    def loss(weights, features, truth):
        yolo = jaxdet.yolo_v1_loss(features * weights, truth, image_size=(32, 32))
        return Loss.combine(yolo=yolo, per_object=yolo.parts["location"].replace(normalizer=yolo.objects))

    mesh = jax.make_mesh((2,), ("data",), devices=four_devices[:2])
    specs = {"in_specs": (P(), P("data"), P("data")), "out_specs": P()}
    sharded = jax.shard_map(lambda *inputs: loss(*inputs).psum("data").total, **specs)
    expected = jax.jit(jax.grad(lambda weights: loss(weights, features, truth).total))(weights)
    with jax.set_mesh(mesh):
        close(jax.jit(jax.grad(sharded))(weights, *jax.device_put((features, truth), P("data"))), expected)


def some_loss(value, objects):
    return Loss({"box": Term(jnp.array([value, value]), jnp.ones(2))}, objects=jnp.array(objects))


def test_losses_are_scaled_and_added():
    many, one = some_loss(2.0, [1, 2]), some_loss(10.0, [3, 4])
    both = np.float32(0.75) * many + one / 4 + jnp.float32(0.5)
    assert (both.terms, both.total) == ({"box": 1.5, "1/box": 2.5, "2": 0.5}, 4.5)
    assert (both.objects.tolist(), both.component("1").objects.tolist()) == ([1, 2], [3, 4])
    assert sum([many, one]).total == 12
    assert jax.grad(lambda share: (share * many + (1 - share) * one).total)(0.8) == -8
    with pytest.raises(ValueError, match=r"factor: expected a scalar, got shape \(2,\)"):
        many * jnp.ones(2)


def test_each_component_keeps_its_counts_and_all_can_be_logged():
    inner = Loss.combine(a=some_loss(2.0, [1, 2]), b=some_loss(3.0, [0, 1]))
    loss = Loss.combine(heads=inner, decay=0.5)
    assert loss.component("heads").component("b").terms == loss.component("heads/b").terms == {"box": 3}
    terms = {"total": 5.5, "decay": 0.5, "heads/a/box": 2, "heads/b/box": 3}
    assert loss.scalars() == terms | {"objects": 3, "heads/objects": 3, "heads/a/objects": 3, "heads/b/objects": 1}
    summed = jax.vmap(lambda _: loss.psum("devices").scalars(), axis_name="devices")(jnp.zeros(2))
    assert (summed["total"][0], summed["heads/b/objects"][0]) == (5.5, 2)
    with pytest.raises(ValueError, match="name: expected one of"):
        loss.component("decay")


def test_a_stacked_loss_is_read_step_by_step():
    stacked = jax.lax.map(lambda value: some_loss(value, [1, 1]), jnp.array([1.0, 3.0]))  # As many steps as images.
    assert (
        jax.vmap(Loss.scalars)(stacked)["total"].tolist() == jax.vmap(lambda one: one.total)(stacked).tolist() == [1, 3]
    )
    with pytest.raises(ValueError, match=r"jax\.vmap"):
        _ = stacked.total
