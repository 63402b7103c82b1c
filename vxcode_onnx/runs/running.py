"""Hand out a run's work in order, and store each result as it comes."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.runs import work
from vxcode_onnx.runs.dataset import Dataset
from vxcode_onnx.runs.folder import RunFolder, Survey
from vxcode_onnx.runs.pools import Pool
from vxcode_onnx.runs.selection import Choice

MAX_IMAGE_BYTES = 2**30


@dataclass
class Tally:
    images: int = 0
    targets: int = 0
    new: int = 0  # explanations
    earlier: int = 0
    failures: dict[str, str] = field(default_factory=dict)  # by image


@dataclass
class Run:
    recipe: work.Recipe
    modes: Sequence[str]
    limit: int | None  # of targets
    dataset: Dataset
    folder: RunFolder
    pool: Pool
    note: Callable[[str], None]
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self._running: dict[Future[Any], str] = {}  # with its image
        self._room = self.pool.room()
        self._tasks_seen = self._tasks_done = self._tasks_here = 0

    def complete(self, progress: Callable[[float], None]) -> None:
        self._progress = progress
        self._check_for_changes()
        for name, reason in self.dataset.unreadable.items():
            self._fail(name, work.Failure(reason))
        tally = self.tally
        for survey, photo in self._surveys():
            choices = survey.choices[: self.limit and self.limit - tally.targets]
            tally.images, tally.targets = tally.images + 1, tally.targets + len(choices)
            self._explain(survey, choices, photo)
            if tally.targets == self.limit:
                break
        while self._running:
            self._collect()
        self.folder.set_failures(tally.failures)

    def _check_for_changes(self) -> None:
        """An image that has changed is looked at afresh, unless it has results."""
        for name, survey in list(self.folder.surveys.items()):
            if change := self._change_in(survey):
                if self.folder.has_results(survey):
                    raise self._mixed_up(name, change)
                del self.folder.surveys[name]

    def _change_in(self, survey: Survey) -> str | None:
        if survey.image not in self.dataset.images:
            return "is not among these images"
        if survey.truth != self._truth_digest(survey.image):
            return "has other annotations now"
        if self._stamp(survey.image) not in (survey.stamp, None):
            photo = self._read(survey.image)
            if isinstance(photo, work.Photo) and _digest(photo) != survey.sha256:
                return "has changed"
        return None

    def _mixed_up(self, image: str, change: str) -> VxcodeError:
        return VxcodeError(
            f"{str(self.folder.path)!r} holds a run on {image!r}, which {change}; "
            "pass the same images and annotations, or another -o"
        )

    def _truth_digest(self, image: str) -> str | None:
        truth = self.dataset.images[image]
        return truth.digest() if truth else None

    def _surveys(self) -> Iterator[tuple[Survey, work.Photo | None]]:
        """In order, while workers look a little ahead."""
        ahead: deque[Callable[[], tuple[Survey, work.Photo | None] | None]] = deque()
        for name in self.dataset.images:
            ahead.append(self._start_survey(name))
            while len(ahead) >= self._room:
                yield from filter(None, [ahead.popleft()()])
        yield from filter(None, (finish() for finish in ahead))

    def _start_survey(self, name: str) -> Callable[[], tuple[Survey, work.Photo | None] | None]:
        if known := self.folder.surveys.get(name):
            return lambda: (known, None)
        stamp, photo = self._stamp(name), self._read(name)
        if isinstance(photo, work.Failure):
            return lambda: self._fail(name, photo)
        future = self.pool.executor.submit(work.survey, self.recipe, photo)

        def finish() -> tuple[Survey, work.Photo] | None:
            while not future.done():
                self._collect(future)
            if isinstance(choices := future.result(), work.Failure):
                self._fail(name, choices)
                return None
            survey = Survey(
                name, stamp or (0, 0), _digest(photo), self._truth_digest(name), choices
            )
            self.folder.add_survey(survey)
            return survey, photo

        return finish

    def _explain(self, survey: Survey, choices: list[Choice], known: work.Photo | None) -> None:
        wanted = {
            survey.result_name(choice, mode): (choice, mode)
            for choice in choices
            for mode in choice.modes(self.modes)
        }
        self.tally.earlier += len(wanted.keys() & self.folder.finished)
        # A search alone doesn't depend on what a kill spared. The baselines share their passes.
        is_search = self.recipe.settings.method == "vxcode"
        tasks = [{name: job} for name, job in wanted.items()] if is_search else [wanted]
        missing = [task for task in tasks if not task.keys() <= self.folder.finished]
        self._tasks_seen += len(tasks) if wanted else 0
        self._tasks_done += len(tasks) - len(missing) if wanted else 0
        if known:
            self._report()
        if not missing:
            return
        if isinstance(photo := known or self._read(survey.image, survey), work.Failure):
            self._fail(survey.image, photo)
            return
        for task in missing:
            future = self.pool.executor.submit(work.explain, self.recipe, photo, task)
            self._running[future] = survey.image
            while len(self._running) >= self._room:
                self._collect()

    def _collect(self, *others: Future[Any]) -> None:
        """Wait until something is done, and store the results that are."""
        done, _ = wait([*self._running, *others], return_when=FIRST_COMPLETED)
        for future in sorted(done.intersection(self._running), key=_has_failed):
            image, folders = self._running.pop(future), future.result()
            if isinstance(folders, work.Failure):
                self._fail(image, folders)
            else:
                self.tally.new += len(folders.keys() - self.folder.finished)
                for name, (result, pictures) in folders.items():
                    self.folder.add_result(name, result.files(pictures))
            self._tasks_done, self._tasks_here = self._tasks_done + 1, self._tasks_here + 1
            self._report()
        self._room = self.pool.room()

    def _report(self) -> None:
        """The images to come are taken to be like those so far."""
        tally = self.tally
        growth = (len(self.dataset.images) - len(tally.failures)) / max(tally.images, 1)
        if self.limit and tally.targets:
            growth = min(growth, self.limit / tally.targets)
        left = self._tasks_seen * max(growth, 1) - self._tasks_done
        if self._tasks_here:
            self._progress(self._tasks_here / (self._tasks_here + left))
        elif not self._tasks_seen:
            self._progress(tally.images / len(self.dataset.images))

    def _fail(self, image: str, failure: work.Failure) -> None:
        if image not in self.tally.failures:
            self.tally.failures[image] = failure.reason
            self.note(f"skipped {image!r}: {failure.reason}")

    def _stamp(self, name: str) -> tuple[int, int] | None:
        try:
            status = (self.dataset.root / name).stat()
        except OSError:
            return None  # reading it will say why
        return status.st_size, status.st_mtime_ns

    def _read(self, name: str, survey: Survey | None = None) -> work.Photo | work.Failure:
        path = self.dataset.root / name
        try:
            if path.stat().st_size > MAX_IMAGE_BYTES:
                return work.Failure(f"the file is past the limit of {MAX_IMAGE_BYTES >> 30} GB")
            photo = work.Photo(name, path.read_bytes(), self.dataset.images[name])
        except OSError as error:
            return work.Failure(f"cannot read it: {error.strerror}")
        if survey and survey.sha256 != _digest(photo):
            raise self._mixed_up(name, "has changed")
        return photo


def _digest(photo: work.Photo) -> str:
    return hashlib.sha256(photo.content).hexdigest()


def _has_failed(future: Future[Any]) -> bool:
    return future.cancelled() or future.exception() is not None
