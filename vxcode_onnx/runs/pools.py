"""Where a run's work is done: in this process, in local ones, or on a Dask cluster."""

import contextlib
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.runs import work
from vxcode_onnx.runtime.devices import usable_cores

_CONNECT_SECONDS = 10
_RESUME = "the same command goes on from here"


@dataclass(frozen=True)
class Pool:
    executor: Executor
    room: Callable[[], int]  # how many tasks keep every worker busy
    threads: int | None  # for each worker; None for all its cores


def open_pool(
    workers: int, scheduler: str | None, note: Callable[[str], None]
) -> contextlib.AbstractContextManager[Pool]:
    if scheduler and workers > 1:
        raise VxcodeError("pass --workers or --scheduler, not both")
    if scheduler:
        return _cluster(scheduler, note)
    if workers > 1:
        return _processes(workers)
    return contextlib.nullcontext(Pool(_Here(), lambda: 1, None))


class _Here(Executor):
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


@contextlib.contextmanager
def _processes(workers: int) -> Iterator[Pool]:
    """They talk through pipes, so nothing listens on any port."""
    context = multiprocessing.get_context("spawn")
    numbers = context.SimpleQueue()
    for number in range(workers):
        numbers.put(number)
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, context, _start_worker, (numbers,)) as executor:
        try:
            yield Pool(executor, lambda: 2 * workers, max(usable_cores() // workers, 1))
        except BaseException as error:
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()  # waiting for its explanation could take hours
            if isinstance(error, BrokenExecutor):
                raise VxcodeError(f"a worker died, perhaps for lack of memory; {_RESUME}") from None
            raise


def _start_worker(numbers: Any) -> None:
    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=follow_parent, daemon=True).start()
    work.local_number = numbers.get()


@contextlib.contextmanager
def _cluster(address: str, note: Callable[[str], None]) -> Iterator[Pool]:
    try:
        import distributed
    except ModuleNotFoundError:
        raise VxcodeError(
            "--scheduler needs the 'cluster' extra: "
            "pip install '.[cluster]' in a clone of vxcode-onnx"
        ) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # failures reach us as exceptions
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VxcodeError(
            f"cannot reach the scheduler {address!r}: {one_line(error, 150)}"
        ) from None
    with client:
        try:
            if not client.nthreads():
                note(f"waiting for a worker to join {address}")
                client.wait_for_workers(1)
            threads = min(client.nthreads().values(), default=1)
            executor = client.get_executor(pure=False)
            yield Pool(executor, lambda: 2 * max(len(client.nthreads()), 1), threads)
        except (
            distributed.KilledWorker,
            CancelledError,
            distributed.comm.CommClosedError,
        ) as error:
            raise VxcodeError(f"the cluster failed ({one_line(error, 150)}); {_RESUME}") from None
