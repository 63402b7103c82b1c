"""A run's folder: what it is a run of, the images that it has seen, and its results."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import msgspec

from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.files import (
    RUN_JOURNAL,
    RUN_MANIFEST,
    STAGED,
    remove,
    replace_file,
    safe_name,
    staged,
    write_files,
)
from vxcode_onnx.results.explanation import RECORD
from vxcode_onnx.runs.selection import Choice
from vxcode_onnx.settings import MODES

FORMAT_VERSION = 1
FAILURES = "failures.json"


@dataclass(frozen=True)
class Survey:
    """An image as it was, and its targets."""

    image: str
    stamp: tuple[int, int]  # its size and modification time, to spare reading it again
    sha256: str
    truth: str | None  # the digest of its annotations
    choices: list[Choice]

    def result_name(self, choice: Choice, mode: str) -> str:
        tag = hashlib.sha256(os.fsencode(self.image)).hexdigest()[:10]
        stem = self.image.rpartition("/")[2].rpartition(".")[0]
        return safe_name([stem, tag, choice.key, choice.label, mode])


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        names = set(os.listdir(path))  # noqa: PTH208 (far faster than `iterdir`)
        for name in names:
            if name.startswith(STAGED):  # left by a run that was killed
                remove(path / name)
        self.finished = {name for name in names if os.path.exists(f"{path}/{name}/{RECORD}")}  # noqa: PTH110
        self.surveys: dict[str, Survey] = {}

    def claim(self, identity: Mapping[str, Any]) -> None:
        """Start a run, or go on with the same one."""
        ours = json.loads(json.dumps({"version": FORMAT_VERSION, **identity}))
        manifest, advice = (
            self.path / RUN_MANIFEST,
            "pass another -o, or the same model and options",
        )
        if not manifest.exists() and (
            self.finished or any((self.path / name).exists() for name in (RUN_JOURNAL, FAILURES))
        ):
            raise VxcodeError(
                f"{str(self.path)!r} holds results that are not a run's; pass another -o"
            )
        theirs = self._read(manifest) if manifest.exists() else None
        if theirs != ours and not self.finished:
            # With no result there is nothing to mix up, or to lose.
            (self.path / RUN_JOURNAL).unlink(missing_ok=True)
            replace_file(manifest, json.dumps(ours, indent=1).encode())
        elif theirs and theirs != ours:
            changes = [
                f"{name.replace('_', '-')} was {theirs.get(name)!s:.24}, is {value!s:.24}"
                for name, value in ours.items()
                if theirs.get(name) != value
            ]
            raise VxcodeError(
                f"{str(self.path)!r} holds another run ({'; '.join(changes)}): {advice}"
            )
        self._read_journal()

    def has_results(self, survey: Survey) -> bool:
        names = (survey.result_name(choice, mode) for choice in survey.choices for mode in MODES)
        return any(name in self.finished for name in names)

    def add_survey(self, survey: Survey) -> None:
        with (self.path / RUN_JOURNAL).open("a") as journal:
            journal.write(f"{json.dumps(msgspec.to_builtins(survey))}\n")

    def add_result(self, name: str, files: Mapping[str, bytes]) -> None:
        if name not in self.finished:
            for file in files:  # what is left of a result whose record was deleted
                (self.path / name / file).unlink(missing_ok=True)
            with staged(self.path / name) as scratch:
                write_files(scratch, files)
            self.finished.add(name)

    def set_failures(self, failures: Mapping[str, str]) -> None:
        if failures:
            replace_file(
                self.path / FAILURES, json.dumps(failures, indent=1, sort_keys=True).encode()
            )
        else:
            (self.path / FAILURES).unlink(missing_ok=True)

    def _read_journal(self) -> None:
        with (self.path / RUN_JOURNAL).open("a+b") as journal:
            journal.seek(0)
            content = journal.read()
            journal.truncate(content.rfind(b"\n") + 1)  # a kill or a full disk may cut a line short
        try:
            lines = json.loads(b"[" + b",".join(content.split(b"\n")[:-1]) + b"]")
            self.surveys = {each.image: each for each in msgspec.convert(lines, list[Survey])}
        except (ValueError, msgspec.ValidationError) as error:
            raise VxcodeError(
                f"{str(self.path / RUN_JOURNAL)!r} is damaged: {one_line(error)}"
            ) from None

    @staticmethod
    def _read(manifest: Path) -> dict[str, Any]:
        try:
            content = msgspec.convert(json.loads(manifest.read_bytes()), dict[str, Any])
            if not {"version", "provider"} <= content.keys():
                raise ValueError("it names no version and provider")
        except (ValueError, msgspec.ValidationError) as error:
            raise VxcodeError(f"{str(manifest)!r} is not a run's: {one_line(error)}") from None
        return content


@contextlib.contextmanager
def open_folder(path: Path) -> Iterator[RunFolder]:
    """The system drops the lock when its process dies, however that happens."""
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise VxcodeError(f"another run is writing to {str(path)!r}") from None
    with lock:
        yield RunFolder(path)
