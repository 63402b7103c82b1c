"""Where cached files live, and writing that never leaves half a file or folder behind."""

import itertools
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from vxcode_onnx.errors import VxcodeError

STAGED = ".staged-"
RUN_MANIFEST, RUN_JOURNAL = "run.json", "images.jsonl"
DEFAULT_OUT = Path("vxcode-out")


def cache_folder() -> Path:
    return Path(os.environ.get("VXCODE_CACHE") or platformdirs.user_cache_dir("vxcode-onnx"))


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `destination` in one step.

    A file replaces an older one. A folder never replaces one that has content: that is an OSError.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = destination.with_name(f"{STAGED}{secrets.token_hex(6)}{destination.suffix}")
    try:
        yield scratch
        scratch.replace(destination)
    finally:
        remove(scratch)


def remove(scratch: Path) -> None:
    if scratch.is_dir():
        shutil.rmtree(scratch, ignore_errors=True)
    else:
        scratch.unlink(missing_ok=True)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Right onto the disk, so that a full one shows now and a later rename can be trusted."""
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        with (folder / name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def replace_file(path: Path, content: bytes) -> None:
    with staged(path) as scratch:
        write_files(scratch.parent, {scratch.name: content})


def safe_name(words: Iterable[str]) -> str:
    """A file name from users' text, which can't lead out of its folder."""
    # 24 characters of up to four bytes each: a few such words fit any file system's limit.
    return "-".join(re.sub(r"\W+", "_", word)[:24] for word in words)


def fresh_path(folder: Path, words: Iterable[str], suffix: str = "") -> Path:
    """An unused name inside `folder`, made from users' text."""
    stem = safe_name(words)
    names = (f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))
    return next(folder / name for name in names if not os.path.lexists(folder / name))


def check_holds_no_run(*folders: Path) -> None:
    """A stray result would count in that run's figures."""
    for folder in folders:
        if (folder / RUN_MANIFEST).exists() and (folder / RUN_JOURNAL).exists():
            raise VxcodeError(f"{str(folder)!r} holds a run; choose another folder")


def check_writable(folder: Path) -> None:
    """Fail before the work, not after it. Creates nothing."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise VxcodeError(f"cannot write to {str(folder)!r}: {error.strerror}") from None
