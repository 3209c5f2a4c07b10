"""Compiles a learner for as many runs at a time as the devices' memory holds."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from jaxsum import hosts, machine
from jaxsum.errors import InputError
from jaxsum.mapping import Devices, Program
from jaxsum.train import step
from jaxsum.train.schedule import Block, Schedule
from jaxsum.train.scoring import scoring_program
from jaxsum.train.source import TABLE_AND_BLOCK, Source, Table


class Programs:
    """The four programs of a group of `size` runs. `threads` groups can be in flight at once."""

    def __init__(
        self,
        learner: step.Learner,
        schedule: Schedule,
        source: Source,
        devices: Devices,
        runs: int,
        mapping: str = "auto",
    ) -> None:
        self.learner, self.schedule, self.source, self.devices = learner, schedule, source, devices
        together = (machine.fastest_mapping() if mapping == "auto" else mapping) == "vmap"
        hosts.require_same(together, "the hosts differ in --mapping")
        share = -(-runs // len(devices))
        each = share if together else 1
        # In MiB, since hosts exchange 32-bit numbers.
        room = int(hosts.gather(machine.device_bytes() >> 20).min()) << 20
        while (needed := self._compile(each, room)) > room:
            if each == 1:
                raise InputError(
                    f"one run needs {needed / 1e9:.1f} GB, but a device has {room / 1e9:.1f} GB; "
                    "use a smaller --batch-size or --hidden"
                )
            # Groups of equal size leave the last with the least filler.
            groups = -(-share // max(1, each * room // needed))
            each = -(-share // groups)
        self.size = each * len(devices)
        self.threads = min(machine.threads(), room // max(needed, 1)) if self.size == 1 else 1

    def _compile(self, each: int, room: int) -> int:
        """Return the bytes that a device needs for `each` runs; an estimate, if they cannot fit."""
        learner, schedule, source, devices = self.learner, self.schedule, self.source, self.devices
        size = each * len(devices)
        videos, limit = [np.zeros(1, int)] * size, source.block_rows
        table, block = source.fetch(next(schedule.training(videos, [(0,)] * size, 0, limit)))
        scoring = source.fetch(next(schedule.scoring(videos, limit)))
        width = table.features.shape[-1]
        own = step.Own(
            np.zeros((size, 2), np.uint32), np.zeros(size, np.int32), np.ones(size, np.float32)
        )

        def train(state: step.State, own: step.Own, table: Table, block: Block) -> tuple:
            return learner.train(state, own, table, block, may_idle=size > 1)

        self.init = Program(lambda key: learner.init(key, width), (0,), devices, each)
        self.train = Program(train, (0, 0, *TABLE_AND_BLOCK), devices, each, donate=True)
        self.score = scoring_program(learner.model, schedule, devices, each)
        self.keep_best = Program(step.keep_best, (0, 0), devices, each, donate=True)
        state = self.init.result_shapes(own.key)
        sizes = [x.size * x.dtype.itemsize for x in jax.tree.leaves(state)]
        held = sum(sizes) // len(devices)
        if held > room:
            return 2 * held
        # Each program compiles while the next is traced.
        with ThreadPoolExecutor() as pool:
            jobs = [
                pool.submit(self.train.trace(state, own, table, block)),
                pool.submit(self.score.trace(state.variables, *scoring)),
                pool.submit(self.init.trace(own.key)),
                pool.submit(self.keep_best.trace(state, np.ones(size, bool))),
            ]
        try:
            training, scored, *_ = [job.result() for job in jobs]
        except jax.errors.JaxRuntimeError as error:
            # A TPU's compiler, and a GPU's trial of kernels, refuse what does not fit.
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            return 2 * room
        # For a checkpoint, hosts gather all runs onto each device, an array at a time.
        gathered = max(sizes) * (hosts.count() > 1)
        return max(training, held + max(scored, gathered))
