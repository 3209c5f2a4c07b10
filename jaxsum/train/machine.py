"""What the hardware at hand is good at, and where compiled programs are kept."""

import os
from pathlib import Path

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from jaxsum.models.products import Precision

# Each run in flight holds its own weights and scratch memory. XLA spreads each over all cores.
_MAX_THREADS = 4


def fastest_precision() -> Precision:
    """Return bfloat16 where the hardware multiplies it natively, and float32 elsewhere."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        info = Path("/proc/cpuinfo")
        native = info.exists() and "avx512_bf16" in info.read_text()
    else:
        # NVIDIA cards have it from compute capability 8; TPUs and AMD cards name none below 8.
        native = not str(getattr(device, "compute_capability", "")).startswith(("5.", "6.", "7."))
    return "bfloat16" if native else "float32"


def fastest_mapping() -> str:
    """Accelerators need many runs in each kernel; a CPU is fastest with them in its caches."""
    return "threads" if jax.default_backend() == "cpu" else "vmap"


def threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_THREADS)


def keep_compiled_programs() -> None:
    """Turn on JAX's persistent cache, unless the user has set it up or turned it off."""
    config = jax.config.values
    if config["jax_compilation_cache_dir"] or not config["jax_enable_compilation_cache"]:
        return
    folder = platformdirs.user_cache_path("jaxsum") / "compiled"
    try:
        # The cache holds machine code, so nobody else may write to it.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return
    compilation_cache.set_cache_dir(str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    compilation_cache.reset_cache()
