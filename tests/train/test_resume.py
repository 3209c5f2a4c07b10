"""A run that is stopped, starved of disk or damaged loses nothing, and finishes as if unbroken."""

import errno
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsum
from jaxsum import InputError, machine
from jaxsum.train import schedule, trainer

OPTIONS = {"folds": 3, "repeats": 1, "epochs": 4, "hidden": 16, "precision": "float32"}
OPTIONS["mapping"] = "threads"  # so that progress counts single epochs on any device
train = partial(jaxsum.cross_validate, "mlp", **OPTIONS)


@pytest.fixture(autouse=True)
def _save_every_epoch(monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_SECONDS", 0)


@pytest.fixture(scope="module")
def unbroken(small, tmp_path_factory):
    return contents(train(small, out=tmp_path_factory.mktemp("run")).folder)


def contents(folder):
    """All but the file that holds timings."""
    return {p.name: p.read_bytes() for p in folder.iterdir() if p.name != "results.json"}


def stop(data, folder, after, **options):
    def interrupt(done, total):
        if done >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(data, out=folder, progress=interrupt, **options)


def count_epochs(monkeypatch):
    calls, epoch = [], trainer.Trainer.epoch
    monkeypatch.setattr(trainer.Trainer, "epoch", lambda *args: calls.append(1) or epoch(*args))
    return calls


def test_a_killed_process_resumes_to_the_same_bytes(small, unbroken, tmp_path, monkeypatch):
    script = f"""
import os, signal, jaxsum, jaxsum.train.trainer
jaxsum.train.trainer.SAVE_SECONDS = 0
jaxsum.cross_validate(
    "mlp", jaxsum.sample_dataset(10, (9, 30), width=8), out={str(tmp_path)!r}, **{OPTIONS},
    progress=lambda done, total: done == 5 and os.kill(os.getpid(), signal.SIGKILL))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="unfinished"):
        jaxsum.load_run(tmp_path)
    epochs = count_epochs(monkeypatch)
    train(small, out=tmp_path)
    assert len(epochs) <= 12 - 4
    assert contents(tmp_path) == unbroken


def test_mapped_runs_saved_at_different_epochs_resume_alike(small, tmp_path, monkeypatch):
    expected = contents(train(small, out=tmp_path / "whole", mapping="vmap").folder)
    folder = tmp_path / "run"
    stop(small, folder, 3, mapping="vmap")
    early = (folder / "repeat0-fold1.checkpoint").read_bytes()
    stop(small, folder, 9, mapping="vmap")
    # As a kill between two of a group's files leaves them.
    (folder / "repeat0-fold1.checkpoint").write_bytes(early)
    epochs = count_epochs(monkeypatch)
    train(small, out=folder, mapping="vmap")
    assert len(epochs) == 3
    assert contents(folder) == expected


@pytest.mark.parametrize("damage", [lambda x: x[:-9], lambda x: x[:-300] + b"?" + x[-299:]])
def test_a_damaged_checkpoint_is_named_and_left_alone(small, unbroken, tmp_path, damage):
    stop(small, tmp_path, 1)
    path = min(tmp_path.glob("*.checkpoint"))
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{path.name}: is damaged.*delete it"):
        train(small, out=tmp_path)
    assert path.read_bytes() == damaged
    path.unlink()
    train(small, out=tmp_path)
    assert contents(tmp_path) == unbroken


def test_a_full_disk_keeps_the_last_checkpoint(small, unbroken, tmp_path, monkeypatch):
    stop(small, tmp_path, 2)
    before, write = contents(tmp_path), Path.write_bytes

    def fill(path, content):
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill)
        with pytest.raises(InputError, match="cannot write: No space left"):
            train(small, out=tmp_path)
    assert contents(tmp_path) == before
    train(small, out=tmp_path)
    assert contents(tmp_path) == unbroken


def test_a_second_process_is_turned_away(small, unbroken, tmp_path):
    refusals = []

    def intrude(done, total):
        if done == 2:
            with pytest.raises(InputError, match="another jaxsum process") as caught:
                train(small, out=tmp_path)
            refusals.append(caught)

    train(small, out=tmp_path, progress=intrude)
    assert len(refusals) == 1
    assert contents(tmp_path) == unbroken


def test_damaged_weights_are_named_and_can_be_redone(small, unbroken, tmp_path):
    train(small, out=tmp_path)
    path = tmp_path / "repeat0-fold2.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(InputError, match=r"fold2.safetensors: is damaged.*delete.*fold2.json"):
        jaxsum.predict(tmp_path, small)
    path.with_suffix(".json").unlink()
    train(small, out=tmp_path)
    assert contents(tmp_path) == unbroken


def test_a_compile_cache_cut_short_mends_itself(tmp_path, monkeypatch, recwarn):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def compile_anew():
        with machine.compile_cache():
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
            assert jax.jit(lambda x: x + 1)(1) == 2
        return list(tmp_path.rglob("jit__lambda*"))

    (entry,) = compile_anew()
    entry.write_bytes(entry.read_bytes()[:50])
    assert compile_anew() == [entry] and entry.stat().st_size > 50
    assert not recwarn.list


def test_a_runs_blocks_do_not_depend_on_which_runs_resume_beside_it():
    """Losses are summed by block, so other blocks would round the stored curve otherwise."""
    layout = schedule.Schedule(np.tile([20, 700], 20))
    own, other = np.r_[0:40:2, 1:9:2], np.r_[1:40:2]

    def blocks(beside):
        batches = (b.batches for b in layout.training([own, beside], [(0,), (1,)], 1, 6000))
        return [ids for b in batches if (ids := b.ids[0][b.real[0]].tolist())]

    assert len(blocks(other)) > 1 and blocks(other) == blocks(other[:0])
