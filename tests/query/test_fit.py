from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.optimize import minimize

from benchmarks.query_peers import torch_loss
from jaxsum import dpp, query
from jaxsum.query.dpp_model import DppModel
from jaxsum.query.features import feature_scales
from jaxsum.query.fit import JITTER_FLOOR, Fitter
from jaxsum.query.objective import log_likelihood
from jaxsum.query.references import Annotated, make_task
from jaxsum.query.settings import LAYERS
from jaxsum.query.terms import layer_picks

value_and_grad = jax.jit(jax.value_and_grad(log_likelihood, (0, 1)))


def tasks_of(dataset, kind="oracle", count=None):
    sources = [Annotated(video, dataset.concepts) for video in dataset.videos]
    return [make_task(source, kind, range(2, 3), count, 0) for source in sources]


def model_of(method, concepts, weights, jitter, segment):
    arrays = {"weights": np.float32(weights), "jitter": np.float32(jitter), "beam": np.array(1)}
    arrays |= {"scale": np.ones(len(weights), np.float32), "segment": np.array(segment)}
    return DppModel(method, concepts, arrays)


def against_torch(tasks, segment, params, tolerance):
    fitter = Fitter(["z", "y"], tasks, query.Settings(segment=segment))
    ours = [
        value_and_grad(*own, fitter.terms, fitter.parts(layer, range(len(tasks))))
        for layer, own in zip("zy", params, strict=True)
    ]
    width = len(tasks[0].source.concepts)
    videos = [
        (t.source.features, feature_scales("z", t.queries, width), *layer_picks("y", t)[::-1])
        for t in tasks
    ]
    value, gradients = torch_loss(videos, params, segment, "slogdet", dtype="float64")()
    assert ours[0][0] + ours[1][0] == pytest.approx(value, rel=tolerance)
    for a, b in zip([*ours[0][1], *ours[1][1]], gradients, strict=True):
        np.testing.assert_allclose(a, b, atol=10 * tolerance * abs(b).max())


@pytest.mark.parametrize(("kind", "segment"), [("oracle", 4), ("patient", 7)])
def test_loss_and_gradient_match_pytorch(tiny, kind, segment):
    weights = np.random.default_rng(0).normal(size=(2, 3, 18)).astype(np.float32) / 3
    params = [(w, np.float32(0.05)) for w in weights]
    against_torch(tasks_of(tiny, kind, 4), segment, params, 1e-5)


def test_real_summaries_with_more_picks_than_the_rank_have_a_finite_loss(ute):
    task = tasks_of(query.simulate_detectors(ute), count=45)[0]
    task = replace(task, queries=[task.queries[task.lengths().argmax()]])
    assert np.convolve(task.reference(task.queries[0]), np.ones(10)).max() > 3
    weights = np.random.default_rng(0).normal(size=(2, 3, 54)).astype(np.float32) / 10
    against_torch([task], 10, [(w, np.float32(JITTER_FLOOR)) for w in weights], 1e-3)


@pytest.mark.parametrize("method", LAYERS)
def test_the_fitted_loss_is_the_models_own_probability(tiny, method):
    tasks, layers = tasks_of(tiny), LAYERS[method]
    weights = np.random.default_rng(1).normal(size=(len(layers), 3, 18)).astype(np.float32) / 3
    model = model_of(method, tiny.concepts, weights, [0.1] * len(layers), 4)
    fitter, task = Fitter(["z", "y", "seq", "dpp"], tasks, query.Settings(segment=4)), tasks[1]
    ours = sum(
        value_and_grad(w, np.float32(0.1), fitter.terms, fitter.parts(layer, [1]))[0]
        for layer, w in zip(layers, weights, strict=True)
    )
    picks = np.stack([layer_picks(layer, task)[0] for layer in layers], axis=1)
    expected = sum(
        dpp.sequence_log_prob(
            model.kernels(task.video, [tiny.concepts[n] for n in asked]),
            own,
            segment=4,
            markov=model.markov,
        )
        for asked, own in zip(task.queries, picks, strict=True)
    )
    assert ours == pytest.approx(float(expected), rel=1e-5)


@pytest.fixture(scope="module")
def planted():
    """Summaries drawn from a known seqDPP, and a fitter for them."""
    rng, concepts = np.random.default_rng(0), query.Lexicon("abcde")
    truth = model_of("seq-dpp", concepts, rng.normal(size=(1, 3, 11)) * 0.5, [0.02], 4)
    videos, keys = [], iter(jax.random.split(jax.random.key(0), 12))
    for name in "uvw":
        video = query.Shots(name, rng.random((2000, 5)) ** 3, rng.normal(size=(2000, 6)) / 4)
        pairs = [(0, 1), (1, 3), (2, 4), (0, 3)]
        draws = {q: truth.sample(next(keys), video, [concepts[n] for n in q]).shots for q in pairs}
        videos.append(replace(video, references=draws))
    settings = query.Settings(segment=4, rank=3, penalties=[0.01, 1000], restarts=2)
    fitter = Fitter(["seq"], tasks_of(query.QueryDataset(videos, concepts)), settings)
    return truth, fitter, fitter.fit("seq", [frozenset([n]) for n in range(3)], lambda: None)


def test_fitting_recovers_the_held_out_likelihood_of_a_planted_model(planted):
    truth, fitter, fits = planted
    weights, jitter = truth.arrays["weights"][0], truth.arrays["jitter"][0]
    for video, fit in enumerate(fits[:3]):
        true, fitted, blind = (
            value_and_grad(*params, fitter.terms, fitter.parts("seq", [video]))[0]
            for params in ((weights, jitter), fit[:2], (0 * weights, np.float32(0.2)))
        )
        assert fit.penalty == 0.01
        assert abs(fitted - true) < 0.1 * (true - blind)


def test_scipy_cannot_improve_a_fit(planted):
    _, fitter, fits = planted
    parts, (summaries, _, picks, _) = fitter.parts("seq", range(3)), fitter.counts

    def loss(x):
        weights, penalty = np.float32(x[1:].reshape(3, -1)), 0.01 * summaries.sum()
        value, (slope, by_jitter) = value_and_grad(weights, np.float32(x[0]), fitter.terms, parts)
        gradient = np.append(-by_jitter, 2 * penalty * weights - slope)
        return float(penalty * (weights**2).sum() - value), gradient.astype(float)

    start = np.append(fits[-1].jitter, fits[-1].weights)
    best = minimize(loss, start, jac=True, bounds=[(JITTER_FLOOR, None)] + [(None, None)] * 33)
    assert loss(start)[0] - best.fun < 2e-3 * picks.sum()


def test_runs_mapped_together_match_runs_alone(planted, monkeypatch):
    _, fitter, alone = planted
    monkeypatch.setattr(fitter, "together", True)
    together = fitter.fit("seq", [frozenset([n]) for n in range(3)], lambda: None)
    for a, b in zip(alone, together, strict=True):
        parts = fitter.parts("seq", range(3))
        values = [float(value_and_grad(*fit[:2], fitter.terms, parts)[0]) for fit in (a, b)]
        assert a.penalty == b.penalty and values[0] == pytest.approx(values[1], rel=1e-3)


def test_a_run_that_diverges_does_not_spoil_those_mapped_with_it(planted, monkeypatch):
    _, fitter, _ = planted
    monkeypatch.setattr(fitter, "together", True)
    run, masks = fitter._run("seq", frozenset([0]), 0.01, 0), np.ones((2, 3), bool)
    bad = run._replace(start=run.start * np.float32(1e30))
    sound, mixed = (
        fitter._map([(first, masks), *[(run, masks)] * 3], lambda: None) for first in (run, bad)
    )
    assert mixed[0].diverged and (mixed[0].held_out == -np.inf).all() and not mixed[1].diverged
    np.testing.assert_equal(mixed[1:], sound[1:])
