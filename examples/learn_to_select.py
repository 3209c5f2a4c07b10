"""Train one network through each of three differentiable choices of a subset, and plot them.

    python examples/learn_to_select.py [--steps 400] [--figure learn_to_select.png]

The data is synthetic. A set has 4 topics of 5 items, and each item a hidden worth. Picking 4
items earns the best worth picked in each topic, so good picks are both worthy and diverse.
"""

import argparse

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from matplotlib.figure import Figure

from jaxsum import dpp

TOPICS, EACH, WIDTH = 4, 5, 12
TOPIC = jnp.repeat(jnp.eye(TOPICS), EACH, axis=0)


def draw_set(key):
    """Return the items' features, whose first two hide the worth, and that worth."""
    centres, own = jax.random.split(key)
    items = jax.random.normal(own, (TOPICS * EACH, WIDTH))
    worth = jax.nn.sigmoid(2 * (items[:, 0] - items[:, 1]))
    looks = TOPIC @ jax.random.normal(centres, (TOPICS, WIDTH - 2)) + 0.1 * items[:, 2:]
    return jnp.hstack([items[:, :2], looks]), worth


def reward(picked, worth):
    return ((picked * worth)[:, None] * TOPIC).max(axis=0).mean()


class Selector(nn.Module):
    """Gives each item a logit, after a look at similar items, and a kernel built on those."""

    @nn.compact
    def __call__(self, items):
        looks = items[:, 2:] / jnp.linalg.norm(items[:, 2:], axis=1, keepdims=True)
        context = nn.softmax(20 * looks @ looks.T) @ items
        logits = nn.Dense(1)(nn.relu(nn.Dense(32)(jnp.hstack([items, items - context]))))[:, 0]
        quality = jnp.exp(2 * jnp.tanh(logits / 2))
        return logits, dpp.quality_similarity(quality, dpp.LowRank(looks).dense())


def softmax_extension(key, logits, kernel, worth):
    truth = dpp.quality_similarity(jnp.exp(2 * worth), dpp.LowRank(TOPIC, 0.01))
    return dpp.softmax_extension(truth, dpp.relaxed_subset(None, logits, TOPICS))


def relaxed_subset(key, logits, kernel, worth):
    picked = dpp.relaxed_subset(key, logits, TOPICS, temperature=0.5, straight_through=True)
    # The chance that each topic gets something of worth: smooth, where `reward` is not.
    return (1 - (1 - (picked * worth)[:, None] * TOPIC).prod(axis=0)).mean()


def score_function(key, logits, kernel, worth):
    return dpp.expected_reward(
        key, kernel, lambda picked: reward(picked, worth), draws=4, k=TOPICS, jitter=1e-3
    )


def train(objective, steps, held_out):
    """Return the reward of the network's best picks on held-out sets, after each step."""
    model, adam = Selector(), optax.adam(3e-3)

    def loss(params, key):
        data, noise = jax.random.split(key)
        items, worth = draw_set(data)
        return -objective(noise, *model.apply(params, items), worth)

    def earned(params, items, worth):
        logits, kernel = model.apply(params, items)
        by_kernel = objective is score_function
        picks = dpp.greedy_map(kernel, TOPICS) if by_kernel else jax.lax.top_k(logits, TOPICS)[1]
        return reward(jax.nn.one_hot(picks, len(worth)).sum(axis=0), worth)

    def step(state, key):
        params, moments = state
        keys = jax.random.split(key, 16)
        grads = jax.grad(lambda p: jax.vmap(loss, (None, 0))(p, keys).mean())(params)
        updates, moments = adam.update(grads, moments)
        score = jax.vmap(earned, (None, 0, 0))(params, *held_out).mean()
        return (optax.apply_updates(params, updates), moments), score

    params = model.init(jax.random.key(0), held_out[0][0])
    keys = jax.random.split(jax.random.key(1), steps)
    return jax.lax.scan(step, (params, adam.init(params)), keys)[1]


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--figure", default="learn_to_select.png")
    options = parser.parse_args(words)
    held_out = jax.vmap(draw_set)(jax.random.split(jax.random.key(2), 128))
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    curves = {}
    for objective in (softmax_extension, relaxed_subset, score_function):
        name = objective.__name__.replace("_", " ")
        curve = curves[name] = train(objective, options.steps, held_out)
        print(f"{name}: reward on synthetic sets from {curve[0]:.2f} to {curve[-1]:.2f}")
        axes.plot(curve, label=name)
    best = jax.vmap(reward, (None, 0))(1, held_out[1]).mean()
    axes.axhline(best, color="0.3", linestyle="--", label="best possible")
    axes.set(
        title="Learning to pick 4 of 20 synthetic items", xlabel="step", ylabel="held-out reward"
    )
    axes.legend()
    figure.savefig(options.figure, dpi=110)
    return curves


if __name__ == "__main__":
    main()
