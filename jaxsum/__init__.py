"""Video summarization in JAX.

Names load on first use, so that `jaxsum --help` and input errors need not wait for JAX.
"""

import importlib
from typing import Any

__version__ = "0.7.0"

_MODULES = ("data", "dpp", "hosts", "metrics", "models", "perturb", "query", "shots")
_HOMES = {
    "InputError": "errors",
    "audit": "report.audit",
    "compare": "train.compare",
    "cross_validate": "train.cross_validate",
    "evaluate": "train.evaluate",
    "extract": "video.extract",
    "load_dataset": "data.eccv16",
    "load_run": "train.folder",
    "mean_squared_error": "train.optimize",
    "paper_optimizer": "train.optimize",
    "planted_dataset": "train.audit.planted",
    "predict": "train.predict",
    "save_curves": "report.curves",
    "sample_dataset": "data.sample",
    "summarize": "video.summarize",
    "sweep": "train.cross_validate",
    "train_query": "query.train",
}
__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"jaxsum.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxsum.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxsum' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
