"""Datasets, splits and score files. Nothing here needs JAX."""

from jaxsum.data.dataset import Dataset, Video
from jaxsum.data.eccv16 import load_dataset, save_dataset
from jaxsum.data.get import dataset_terms, get_dataset
from jaxsum.data.importing import import_labels
from jaxsum.data.info import describe
from jaxsum.data.sample import sample_dataset
from jaxsum.data.scores import Scores, read_scores, write_scores
from jaxsum.data.splits import Split, k_fold, read_splits

__all__ = [
    "Dataset",
    "Scores",
    "Split",
    "Video",
    "dataset_terms",
    "describe",
    "get_dataset",
    "import_labels",
    "k_fold",
    "load_dataset",
    "read_scores",
    "read_splits",
    "sample_dataset",
    "save_dataset",
    "write_scores",
]
