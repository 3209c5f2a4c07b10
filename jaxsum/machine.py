"""What the hardware at hand is good at, and where compiled programs are kept."""

import hashlib
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import platformdirs
import psutil
from jax.experimental.compilation_cache import compilation_cache

# Each run in flight holds its own weights and scratch memory. XLA spreads each over all cores.
_MAX_THREADS = 4
_COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    # Leave products to cuBLAS, and skip the searches that take most of a compile.
    "gpu": {
        "xla_gpu_enable_triton_gemm": False,
        "xla_gpu_autotune_level": 0,
        # Merging the query and key products costs a copy of their results and gradients.
        "xla_gpu_dot_merger_threshold_mb": 0,
        "xla_disable_hlo_passes": "triton-softmax-rewriter",
    },
}


@cache
def _cpu_features() -> str:
    info = Path("/proc/cpuinfo")
    line = re.search(r"^(flags|Features).*", info.read_text(), re.M) if info.exists() else None
    return line[0] if line else platform.processor()


def fastest_precision() -> str:
    """Return bfloat16 where the hardware multiplies it natively, and float32 elsewhere."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        native = "avx512_bf16" in _cpu_features()
    else:
        # NVIDIA cards have it from compute capability 8; TPUs and AMD cards name none below 8.
        native = not str(getattr(device, "compute_capability", "")).startswith(("5.", "6.", "7."))
    return "bfloat16" if native else "float32"


def int8_is_faster() -> bool:
    """Whether int8 products are known to run at twice the rate of bfloat16 ones."""
    flags = _cpu_features()
    # Beside AMX, rounding may cost more than it saves.
    fits = "avx512_vnni" in flags and "amx_bf16" not in flags
    return fits and jax.default_backend() == "cpu" and fastest_precision() == "bfloat16"


def fastest_mapping() -> str:
    """Accelerators need many runs in each kernel; a CPU is fastest with one in its caches."""
    return "threads" if jax.default_backend() == "cpu" else "vmap"


def compiler_options() -> dict[str, Any]:
    """Return XLA's options for large programs. They change only the speed."""
    backend = jax.default_backend()
    # AVX-512 processors from before bfloat16 lower their clock for wide vectors.
    if backend == "cpu" and "avx512_bf16" not in _cpu_features():
        return {}
    options = _COMPILER_OPTIONS.get(backend, {})
    return dict(filter(_is_known, options.items()))


@cache
def _is_known(option: tuple[str, Any]) -> bool:
    """XLA drops options without notice, and then refuses to compile with them."""
    try:
        with on_cpu():
            jax.jit(lambda x: x).lower(0).compile(dict([option]))
    except jax.errors.JaxRuntimeError:
        return False
    return True


def on_cpu() -> AbstractContextManager:
    """Run what is inside on the CPU, unless the user has turned that backend off."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:
        return nullcontext()


def device_name() -> str:
    return jax.local_devices()[0].device_kind


def threads() -> int:
    return min(os.process_cpu_count() or 1, _MAX_THREADS)


def device_bytes() -> int:
    """Return the memory that training may plan to use on one device.

    It does not depend on what is free just now, so that a resumed run is grouped as before.
    """
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return int(0.8 * psutil.virtual_memory().total / jax.local_device_count())
    # The rest is for the allocator's gaps and the libraries' workspaces.
    return int(0.8 * ((device.memory_stats() or {}).get("bytes_limit") or 2**34))


def table_bytes() -> int:
    """Return the most features to keep on a device. A CPU reads from its file cache as fast."""
    return min(2**29 if jax.default_backend() == "cpu" else 2**32, device_bytes() // 4)


def _cache_folder() -> Path | None:
    """Return our cache, unless the user has set up JAX's, turned it off, or has no home."""
    config = jax.config.values
    if config["jax_compilation_cache_dir"] or not config["jax_enable_compilation_cache"]:
        return None
    # It holds machine code: private, and apart for each kind of CPU that shares a home folder.
    kind = hashlib.sha256(_cpu_features().encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("jaxsum") / f"compiled-{kind}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder


@contextmanager
def compile_cache() -> Iterator[None]:
    """Keep what is compiled inside on disk, and leave JAX's settings as they were."""
    folder = _cache_folder()
    if folder is None:
        yield
        return
    # Starting the backend first lets its warnings through, such as a GPU that cannot be used.
    jax.devices()
    changes = {
        "jax_compilation_cache_dir": str(folder),
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }
    before = {name: jax.config.values[name] for name in changes}
    try:
        _configure(changes)
        with _mending(folder):
            yield
    finally:
        _configure(before)


@contextmanager
def _mending(folder: Path) -> Iterator[None]:
    """Remove entries that a kill or a full disk cut short. JAX would warn of them for ever."""
    pattern = r"Error \w+ persistent compilation cache entry for '(\w+)'"
    with warnings.catch_warnings():
        show = warnings.showwarning

        def mend(message: Any, *rest: Any, **named: Any) -> None:
            if not (found := re.match(pattern, str(message))):
                return show(message, *rest, **named)
            for entry in folder.glob(f"{found[1]}-*"):
                with suppress(OSError):
                    entry.unlink()
            return None

        warnings.showwarning = mend
        warnings.filterwarnings("always", pattern)
        yield


def _configure(values: dict) -> None:
    for name, value in values.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()
