"""The Flax models against the independent PyTorch ones."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from benchmarks import torch_models
from jaxsum.models import MLP, PGLSum, VASNet
from jaxsum.models.attention import Attention

MODELS = {
    "mlp": MLP,
    "vasnet": VASNet,
    "vasnet-pe": partial(VASNet, positions=True),
    "pgl-sum": PGLSum,
}
each_model = pytest.mark.parametrize("name", MODELS)


@cache
def built(name, width=24, hidden=32, precision="float32"):
    """Return random weights, and a function that gives scores and a loss's gradient."""
    model = MODELS[name](hidden=hidden, precision=precision)
    params = jax.jit(model.init)(jax.random.key(0), jnp.zeros((4, width)))["params"]
    rng = np.random.default_rng(0)
    # Norms start as the identity, which would hide mistakes in their scale and bias.
    params = jax.tree.map(lambda p: p + rng.normal(0, 0.1, p.shape) * (p.ndim == 1), params)

    @partial(jax.jit, static_argnames="train")
    def run(params, x, where, target, train=False):
        def loss(params):
            rngs = {"dropout": jax.random.key(1)}
            scores = model.apply({"params": params}, x, where=where, train=train, rngs=rngs)
            return jnp.sum((scores - target) ** 2, where=where) / where.sum().clip(1), scores

        grads, scores = jax.grad(loss, has_aux=True)(params)
        return scores, grads

    return params, run


def video(steps, width=24):
    rng = np.random.default_rng(steps)
    return rng.random((steps, width), np.float32), rng.random(steps, np.float32)


def padded(x, target, where):
    full_x = np.full((len(where), x.shape[1]), np.nan, np.float32)
    full_target = np.zeros(len(where), np.float32)
    full_x[where], full_target[where] = x, target
    return full_x, where, full_target


def check_against_torch(name, steps, where, width=24, hidden=32):
    params, run = built(name, width, hidden)
    x, target = video(steps, width)
    scores, grads = run(params, *padded(x, target, where))

    oracle = torch_models.build(name, width, hidden).eval()
    oracle.load_state_dict(torch_models.from_flax(params))
    expected = oracle(torch.from_numpy(x))
    torch.nn.functional.mse_loss(expected, torch.from_numpy(target)).backward()

    np.testing.assert_allclose(scores[where], expected.detach(), atol=1e-5)
    assert not scores[~where].any()
    ours = torch_models.from_flax(grads)
    for key, weight in oracle.named_parameters():
        theirs = torch.zeros_like(weight) if weight.grad is None else weight.grad
        # Relative to the largest entry, above the noise that PyTorch gives for an exact 0.
        bound = 1e-4 * min(1, theirs.abs().max().item()) + 1e-6
        np.testing.assert_allclose(ours[key], theirs, atol=bound, rtol=0, err_msg=key)


@each_model
@pytest.mark.parametrize("steps", [1, 9])
def test_matches_torch_unpadded(name, steps):
    check_against_torch(name, steps, np.ones(steps, bool))


@each_model
def test_matches_torch_with_nan_padding_anywhere(name):
    rng = np.random.default_rng(0)
    for steps in [*range(1, 14), 37]:
        where = np.arange(40) < steps
        check_against_torch(name, steps, where)
        check_against_torch(name, steps, rng.permutation(where))


@pytest.mark.parametrize(
    ("name", "width"),
    [("mlp", 1000), ("vasnet-pe", 1024), ("vasnet-pe", 7), ("pgl-sum", 1), ("pgl-sum", 1024)],
)
def test_matches_torch_at_full_size_and_odd_widths(name, width):
    check_against_torch(name, 167, np.arange(176) < 167, width, hidden=1024)


def test_batched_heads_leave_the_baseline_unchanged():
    plain, tuned = (torch_models.build("pgl-sum", 24, 32, flag).eval() for flag in (False, True))
    tuned.load_state_dict(plain.state_dict())
    x = torch.from_numpy(video(13)[0])
    torch.testing.assert_close(plain(x), tuned(x))


@each_model
def test_padding_does_not_change_dropout(name):
    params, run = built(name)
    x, target = video(37)
    short, long = (run(params, *padded(x, target, np.arange(n) < 37), train=True) for n in (37, 80))
    np.testing.assert_allclose(short[0], long[0][:37], atol=1e-5)
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), short[1], long[1])
    assert not np.allclose(short[0], run(params, *padded(x, target, np.arange(40) < 37))[0][:37])


@each_model
@pytest.mark.parametrize("real", [0, 40])
def test_zero_rows_and_empty_videos_stay_finite(name, real):
    params, run = built(name)
    results = run(params, np.zeros((40, 24), np.float32), np.arange(40) < real, video(40)[1])
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


@each_model
def test_bfloat16_is_close_to_float32(name):
    x, target = video(90)
    inputs = padded(x, target, np.arange(96) < 90)
    params, exact = built(name)
    (scores, grads), (rough, rough_grads) = (
        f(params, *inputs) for f in (exact, built(name, precision="bfloat16")[1])
    )
    assert 0 < abs(scores - rough).max() < 0.03
    for a, b in zip(jax.tree.leaves(grads), jax.tree.leaves(rough_grads), strict=True):
        assert np.linalg.norm(a - b) < 0.15 * np.linalg.norm(a)


def test_batch_axes_score_each_video_alone():
    model, variables = PGLSum(hidden=32), {"params": built("pgl-sum")[0]}
    x = video(60)[0].reshape(2, 3, 10, 24)
    where = np.arange(10) < np.array([[10, 3, 7], [1, 9, 5]])[..., None]
    apply = jax.jit(model.apply)
    together = apply(variables, x, where=where)
    for at in np.ndindex(2, 3):
        np.testing.assert_allclose(
            together[at], apply(variables, x[at], where=where[at]), atol=1e-5
        )


@pytest.mark.parametrize("options", [{"transposed": True}, {"position_base": 10_000.0}])
def test_attention_in_chunks_gives_the_same(options):
    x = video(50)[0]
    whole, chunked = (Attention(2, 16, "he", "float32", chunk=n, **options) for n in (50, 16))
    params = whole.init(jax.random.key(0), x, 43, False)

    def results(block):
        def loss(params):
            return jnp.sin(block.apply(params, x, 43, False)[:43]).sum()

        return jax.jit(jax.value_and_grad(loss))(params)

    jax.tree.map(
        partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4), results(whole), results(chunked)
    )


@pytest.mark.parametrize(("scheme", "bound"), [("he", (6 / 200) ** 0.5), ("fan-in", 200**-0.5)])
def test_initial_weights(scheme, bound):
    layer = MLP(scheme=scheme).init(jax.random.key(0), jnp.zeros((1, 200)))["params"]["head"][
        "hidden"
    ]
    assert abs(layer["kernel"]).max() == pytest.approx(bound, rel=1e-3)
    assert layer["kernel"].std() == pytest.approx(bound / 3**0.5, rel=1e-2)
    assert layer["bias"].max() == pytest.approx(0.1 if scheme == "he" else bound, rel=2e-2)
