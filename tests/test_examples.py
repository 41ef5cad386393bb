from importlib import import_module

import pytest


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("example", "framework"), [("equinox", "equinox"), ("flax_nnx", "flax.nnx"), ("keras", "keras")]
)
def test_the_example_learns(example, framework, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    try:
        import_module(framework)
    except (ImportError, AttributeError) as error:
        pytest.skip(f"needs the examples extra, and a JAX that {framework} supports: {error}")
    assert import_module(f"examples.with_{example}").main(steps=300) > 0.1
