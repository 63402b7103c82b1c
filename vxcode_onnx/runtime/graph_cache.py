"""Compiled models on disk, keyed by everything that they depend on."""

import contextlib
import functools
import hashlib
import os
import shutil
from pathlib import Path

import onnxruntime as ort
from llvmlite import binding as llvm

from vxcode_onnx.files import staged
from vxcode_onnx.runtime.model import Model
from vxcode_onnx.runtime.variants import Variants

MAX_BYTES = 4 * 2**30
_LISTING = "files.txt"


def compiled_folder(model: Model, variants: Variants, threads: int, cache: Path) -> Path:
    """Compile the model for this input shape, unless an earlier run has."""
    key = (model.digest, variants.signature, _toolchain())
    folder = cache / "graphs" / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    if not _is_intact(folder):
        shutil.rmtree(folder, ignore_errors=True)
        # Imported late: a warm start needs neither `onnx` nor the graph tools.
        from vxcode_onnx.runtime.compiler import compile_model

        try:
            with staged(folder) as scratch:
                scratch.mkdir()
                compile_model(model, variants, scratch, threads)
                (scratch / _LISTING).write_text(_listing(scratch))
        except OSError:
            if not _is_intact(folder):  # otherwise another process got there first
                raise
        _evict(keep=folder)
    with contextlib.suppress(OSError):
        os.utime(folder)
    return folder


def _listing(folder: Path) -> str:
    files = sorted(file for file in folder.iterdir() if file.name != _LISTING)
    return "".join(f"{file.name} {file.stat().st_size}\n" for file in files)


def _is_intact(folder: Path) -> bool:
    """Cache cleaners and power cuts remove or truncate single files."""
    try:
        return (folder / _LISTING).read_text() == _listing(folder)
    except OSError:
        return False


@functools.cache
def _toolchain() -> tuple[str, str, str]:
    """Optimised graphs are specific to ONNX Runtime's version, the processor and this code."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    features = llvm.get_host_cpu_features().flatten()
    return ort.__version__, features, hashlib.sha256(sources).hexdigest()


def _evict(keep: Path) -> None:
    """Drop the folders that were used longest ago, down to the size limit."""
    with contextlib.suppress(OSError):  # another process may be evicting too
        total = 0
        for folder in sorted(keep.parent.iterdir(), key=lambda path: -path.stat().st_mtime):
            total += sum(file.stat().st_size for file in folder.iterdir())
            if total > MAX_BYTES and folder != keep:
                shutil.rmtree(folder)
