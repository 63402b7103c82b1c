"""Run passes side by side, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


class Streams:
    """Small models keep cores busier with one pass a core than with all cores on one pass."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool = ThreadPoolExecutor(count, "vxcode") if count > 1 else None

    def run(self, jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        if self._pool is None:
            yield from (job() for job in jobs)
            return
        running: deque[Future[Result]] = deque()
        for job in jobs:
            running.append(self._pool.submit(job))
            if len(running) > 2 * self._count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
