"""One run's functions as programs for a group of runs: mapped on a device, sharded over devices."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsum import hosts, machine
from jaxsum.errors import InputError

# Axes are given as for `vmap`: 0 where there is a leading axis of runs, and None where all share.
Axes = Any


def _by_axis(function: Callable, axes: Axes, *trees: Any) -> Any:
    return jax.tree.map(function, axes, *trees, is_leaf=lambda axis: axis is None)


def _spec(axis: int | None) -> PartitionSpec:
    return PartitionSpec() if axis is None else PartitionSpec("runs")


@contextmanager
def _without_collection() -> Iterator[None]:
    """Tracing makes many objects that last, and scanning them would take a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Devices:
    """The devices that share a group's runs."""

    def __init__(self, devices: list[jax.Device]) -> None:
        self.all, self.mesh = devices, Mesh(np.array(devices), ("runs",))

    @classmethod
    def first(cls, count: int | None = None, runs: int | None = None) -> Devices:
        """The first `count` devices of each host, or all; but no more than `runs` can use."""
        local = jax.local_device_count()
        hosts.require_same((count, local), "the hosts differ in their devices, or in --devices")
        if count is not None and count > local:
            raise InputError(f"{count} devices were asked for, but JAX finds {local} on this host")
        if runs is not None:
            count = min(count or runs, -(-runs // hosts.count()))
        return cls([d for host in range(hosts.count()) for d in jax.local_devices(host)[:count]])

    @classmethod
    def one(cls) -> Devices:
        """This host's first device, for work that the other hosts take no part in."""
        return cls(jax.local_devices()[:1])

    def __len__(self) -> int:
        return len(self.all)

    def put(self, tree: Any, axes: Axes = None) -> Any:
        """Place host arrays, of which every host has the same. Placed ones stay as they are."""

        def place(axis: int | None, x: Any) -> Any:
            if not isinstance(x, np.ndarray | np.generic):
                return x
            if len(self) == 1:
                return jax.device_put(x)
            sharding, whole = NamedSharding(self.mesh, _spec(axis)), np.asarray(x)
            return jax.make_array_from_callback(x.shape, sharding, whole.__getitem__)

        return _by_axis(lambda axis, own: jax.tree.map(lambda x: place(axis, x), own), axes, tree)

    def get(self, tree: Any) -> Any:
        """Return whole arrays, on every host."""
        if len(self) == 1 or hosts.count() == 1:
            return jax.device_get(tree)
        return process_allgather(tree, tiled=True)


class Program:
    """`function` for a group of runs, with `each` of them on each device."""

    def __init__(
        self, function: Callable, axes: tuple, devices: Devices, each: int = 1, donate: bool = False
    ) -> None:
        def alone(*args: Any) -> Any:
            def first(axis: int | None, tree: Any) -> Any:
                return tree if axis is None else jax.tree.map(lambda x: x[0], tree)

            return jax.tree.map(lambda x: x[None], function(*_by_axis(first, axes, args)))

        # A lone run skips the `vmap`, which would slow a CPU's products.
        mapped = alone if each == 1 else jax.vmap(function, axes)
        if len(devices) > 1:
            specs = _by_axis(_spec, axes)
            mapped = jax.shard_map(
                mapped, mesh=devices.mesh, in_specs=specs, out_specs=_spec(0), check_vma=False
            )
        self.axes, self.devices = axes, devices
        self._call: Any = jax.jit(
            mapped, donate_argnums=(0,) * donate, compiler_options=machine.compiler_options()
        )

    def __call__(self, *args: Any) -> Any:
        return self._call(*self._placed(args))

    def _placed(self, args: tuple) -> tuple:
        return self.devices.put(args, self.axes) if len(self.devices) > 1 else args

    def result_shapes(self, *args: Any) -> Any:
        sharding = NamedSharding(self.devices.mesh, _spec(0)) if len(self.devices) > 1 else None
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(
                x.shape, x.dtype, sharding=sharding, weak_type=x.weak_type
            ),
            self._call.eval_shape(*self._placed(args)),
        )

    @_without_collection()
    def trace(self, *args: Any) -> Callable[[], int]:
        """Return a function that compiles for such arguments, and gives the bytes they need."""
        lowered = self._call.lower(*self._placed(args))

        def finish() -> int:
            self._call = lowered.compile()
            sizes = self._call.memory_analysis()
            if sizes is None:
                return 0
            results = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
            return sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + results

        return finish
