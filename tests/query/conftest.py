import pytest

from jaxsum import query


@pytest.fixture(scope="session")
def ute(real_data):
    return query.load_dataset(real_data / "qfvs" / "ute.zip")


@pytest.fixture(scope="session")
def tiny():
    """Three synthetic videos of 120 shots, with simulated detectors."""
    return query.simulate_detectors(query.sample_dataset(3, 120, 4), strength=3)


@pytest.fixture(scope="session")
def options():
    return {"segment": 4, "rank": 3, "penalties": [0.01, 1], "restarts": 1}


@pytest.fixture(scope="session")
def run(tiny, options, tmp_path_factory):
    return query.train_query(tiny, out=tmp_path_factory.mktemp("query") / "run", **options)
