from itertools import combinations

import numpy as np
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxsum.train.schedule import MAX_BUCKETS, Schedule, choose_buckets

lengths = st.lists(st.integers(1, 900), min_size=3, max_size=14).map(np.array)
batchings = st.sampled_from([("video", 1), ("video", 3), ("steps", 128), ("steps", 7)])


def seen(schedule, videos, seeds, epoch=1):
    """Return the steps that the first run takes, each as a list of (bucket size, rows)."""
    steps = []
    for block in schedule.training(videos, seeds, epoch):
        for slot in range(block.used):
            rows, sizes, _, real = (part[0, slot] for part in block.batches)
            bucket = schedule.training_buckets[block.buckets[slot]]
            steps.append([(bucket, rows[n, : sizes[n]].tolist()) for n in np.flatnonzero(real)])
    return [step for step in steps if step]


@given(lengths, batchings, st.integers(0, 99))
def test_a_run_sees_its_own_rows_once_whatever_its_mates(lengths, batching, seed):
    schedule = Schedule(lengths, *batching)
    own, other = np.split(
        np.random.default_rng(seed).permutation(len(lengths)), [len(lengths) // 2]
    )
    alone = seen(schedule, [own], [(seed, 0)])
    assert alone == seen(
        schedule, [own, other, np.arange(len(lengths))], [(seed, n) for n in range(3)]
    )
    assert all(len(rows) <= bucket for step in alone for bucket, rows in step)
    expected = np.flatnonzero(np.isin(np.repeat(np.arange(len(lengths)), lengths), own))
    assert len(alone) == -(-len(own if schedule.by_video else expected) // batching[1])
    assert sorted(row for step in alone for _, rows in step for row in rows) == expected.tolist()


def test_the_order_of_videos_is_uniform_across_buckets():
    schedule = Schedule(np.array([10, 10, 10, 10, 900, 900]))
    assert len(schedule.training_buckets) == 2
    orders = [
        [step[0][1][0] for step in seen(schedule, [np.array([0, 2, 5])], [(0,)], epoch)]
        for epoch in range(600)
    ]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6 and scipy.stats.chisquare(counts).pvalue > 0.001


@given(lengths.map(lambda x: x[:8]))
def test_buckets_are_the_best_trade(lengths):
    def cost(buckets):
        return np.array(buckets)[np.searchsorted(buckets, lengths)].sum() + 300 * len(buckets)

    *smaller, largest = np.unique(-(-lengths // 16) * 16)
    choices = [(*some, largest) for n in range(8) for some in combinations(smaller, n)]
    assert cost(choose_buckets(lengths)) == min(map(cost, choices))


def test_many_lengths_share_few_buckets():
    assert len(choose_buckets(np.arange(1, 20_000))) <= MAX_BUCKETS
