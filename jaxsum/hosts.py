"""Several hosts that run one command in step. The first of them does all the writing."""

import hashlib
import re
import sys
from collections.abc import Callable

import numpy as np

from jaxsum.errors import InputError
from jaxsum.options import within

UNSHARED = "to resume, all hosts must share the run folder"
_MESSAGE_BYTES = 1024
_WAIT_SECONDS = 600


def connect(coordinator: str, processes: int, process_id: int) -> None:
    """Join the other processes. Call it before JAX computes anything."""
    if not (port := re.fullmatch(r"\S+:(\d+)", coordinator)) or not 0 < int(port[1]) < 2**16:
        raise InputError(f"the coordinator must be HOST:PORT, not {coordinator!r}")
    within("the process id", process_id, 0, within("processes", processes, 1, 10_000) - 1)

    import jax

    # This service would swallow SIGTERM, for a loop that asks whether one came.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        # By default JAX probes for a cloud, and listens on every interface.
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
        initialization_timeout=_WAIT_SECONDS,
    )
    # The first exchange allows little delay, so it is made while all are known to be here.
    gather(0)


def count() -> int:
    # Checks that come before JAX is loaded must not load it.
    jax = sys.modules.get("jax")
    return jax.process_count() if jax and jax.distributed.is_initialized() else 1


def is_first() -> bool:
    return count() == 1 or sys.modules["jax"].process_index() == 0


def gather(value: np.ndarray | float) -> np.ndarray:
    """Return every host's value, stacked."""
    if count() == 1:
        return np.asarray(value)[None]
    from jax.experimental.multihost_utils import process_allgather

    return process_allgather(np.asarray(value))


def together[T](action: Callable[[], T]) -> T:
    """Act on every host. If one meets bad input, all raise its error, so none is left waiting."""
    if count() == 1:
        return action()
    message = b""
    try:
        result = action()
    except InputError as error:
        message = str(error).encode()[:_MESSAGE_BYTES]
    for host, row in enumerate(gather(np.frombuffer(message.ljust(_MESSAGE_BYTES), np.uint8))):
        if text := row.tobytes().decode(errors="replace").strip():
            raise InputError(f"process {host}: {text}")
    return result


def on_first[T](action: Callable[[], T]) -> T | None:
    return together(lambda: action() if is_first() else None)


def require_same(value: object, otherwise: str) -> None:
    """Refuse to go on unless `value` reads the same on every host."""
    if count() > 1:
        digests = gather(np.frombuffer(hashlib.sha256(repr(value).encode()).digest(), np.uint8))
        if (digests != digests[0]).any():
            raise InputError(otherwise)
