import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_metric import PerlRouge, PyRouge

from benchmarks.query_peers import greedy_oracle
from jaxsum.metrics import Sentences, oracle_summary, rouge_su

PEER = PyRouge(rouge_n=(), rouge_l=False, rouge_su=True, skip_gap=4)


def texts(longest):
    return st.lists(st.sampled_from("abcdef"), max_size=longest).map(" ".join)


def peer(summary, reference):
    return PEER.evaluate([summary], [[reference]])["rouge-su4"]


@given(texts(30), texts(30))
def test_rouge_su_matches_the_python_port(summary, reference):
    expected = peer(summary, reference)
    assert rouge_su(summary, reference) == pytest.approx([expected[name] for name in "prf"])


def test_rouge_su_matches_the_perl_script(tmp_path):
    if not shutil.which("perl") or subprocess.run(["perl", "-MXML::Parser", "-e1"]).returncode:
        pytest.skip("ROUGE-1.5.5 needs Perl with XML::Parser")
    script = PerlRouge(rouge_n_max=1, rouge_su=True, skip_gap=4, temp_dir=str(tmp_path))
    pairs = [
        (
            "I looked at flowers at the booth.\nMy friend's re-parked CAR cost $20!",
            "My friend and I looked at flowers at the booth.\nI parked the car; it cost 20.",
        ),
        ("car car car street\nsky tree", "street car\ncar sky_tree tree - sky"),
    ]
    for summary, reference in pairs:
        expected = script.evaluate([summary], [[reference]])["rouge-su4"]
        assert rouge_su(summary, reference) == pytest.approx([expected[n] for n in "prf"], abs=2e-5)


@given(
    st.lists(texts(4), min_size=12, max_size=12),
    st.lists(st.lists(st.integers(0, 11), unique=True, max_size=7), min_size=1, max_size=3),
)
def test_the_oracle_is_the_plain_greedy_search(sentences, summaries):
    expected = greedy_oracle([sentence.split() for sentence in sentences], summaries)
    np.testing.assert_array_equal(oracle_summary(Sentences.of(sentences), summaries), expected)
