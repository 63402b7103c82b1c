"""Where cached files live, and writing that never leaves half a file or folder behind."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("VXCODE_CACHE") or platformdirs.user_cache_dir("vxcode-onnx"))


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `destination` in one step.

    A file replaces an older one. A folder never replaces one that has content: that is an OSError.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = destination.with_name(f".staged-{secrets.token_hex(6)}{destination.suffix}")
    try:
        yield scratch
        scratch.replace(destination)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch, ignore_errors=True)
        else:
            scratch.unlink(missing_ok=True)
