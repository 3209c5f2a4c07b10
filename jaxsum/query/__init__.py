"""Query-focused summarization (Sharghi, Gong and Shah, 2016). Importing this needs no JAX."""

from jaxsum.query.context import context_features
from jaxsum.query.dataset import Lexicon, QueryDataset, Shots
from jaxsum.query.features import simulate_detectors
from jaxsum.query.load import load_dataset
from jaxsum.query.model import Model, Summary
from jaxsum.query.run import QueryRun, is_query_run, load_run
from jaxsum.query.sample import sample_dataset
from jaxsum.query.settings import Settings
from jaxsum.query.train import train_query

__all__ = [
    "Lexicon",
    "Model",
    "QueryDataset",
    "QueryRun",
    "Settings",
    "Shots",
    "Summary",
    "context_features",
    "is_query_run",
    "load_dataset",
    "load_run",
    "sample_dataset",
    "simulate_detectors",
    "train_query",
]
