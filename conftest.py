"""Fixtures for the tests and the doctests."""

import gc
import os
import re
from pathlib import Path

import pytest
from hypothesis import settings

SHARED_DATA = Path(__file__).parent.parent / "shared" / "data"

# Compiling is most of the tests' time. These cheapen the last stage, after XLA's own rewrites.
_QUICK = "--xla_backend_optimization_level=1"
os.environ.setdefault("XLA_FLAGS", _QUICK)
_SMALL_PROGRAMS = re.compile(
    r"tests/(dpp/(?!test_float32)|models/(?!test_siglip)|test_(perturb|mistakes)"
    r"|train/test_(cross_validate|custom|scale|resume|folder)|video/test_extract)"
)
# Idle threads of one worker would spin on the core that the other needs.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Workers and their child processes share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    """Spare the collector from scanning PyTorch's and JAX's modules again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keep compiled programs out of the user's cache, but share them between tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def _unoptimized(request):
    """Where many small programs each run once, skipping optimization saves a quarter."""
    import jax

    name = request.path.relative_to(request.config.rootpath).as_posix()
    is_small = os.environ["XLA_FLAGS"] == _QUICK and bool(_SMALL_PROGRAMS.match(name))
    jax.config.update("jax_disable_most_optimizations", is_small)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(is_small)  # for child processes


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("JAXSUM_DATA", SHARED_DATA))
    if not (folder / "tvsum" / "tvsum_i3d.h5").exists():
        pytest.skip("needs the TVSum and SumMe files, which are not shipped; set JAXSUM_DATA")
    return folder


@pytest.fixture(scope="session")
def tvsum(real_data):
    import jaxsum

    return jaxsum.load_dataset(real_data / "tvsum" / "tvsum_i3d.h5")


@pytest.fixture(scope="session")
def summe(real_data):
    import jaxsum

    return jaxsum.load_dataset(real_data / "summe" / "summe_labels.h5")


@pytest.fixture(scope="session")
def small():
    """Ten synthetic videos of 9 to 30 steps."""
    import jaxsum

    return jaxsum.sample_dataset(10, (9, 30), width=8)
