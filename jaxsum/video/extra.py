"""The packages that video work needs beyond jaxsum's own."""

from importlib.util import find_spec

from jaxsum.errors import InputError

_MODULES = ("av", "huggingface_hub", "PIL", "tokenizers")


def require_video_extra() -> None:
    if missing := [name for name in _MODULES if find_spec(name) is None]:
        raise InputError(f'video needs {", ".join(missing)}: pip install "jaxsum[video]"')
