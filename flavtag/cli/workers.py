"""Where tasks run: in this process, in processes of their own, or on a Dask cluster."""

import multiprocessing
import pickle
import signal
import sys
import textwrap
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from socket import socket, socketpair
from typing import Any

from flavtag.cli import console
from flavtag.errors import FlavtagError, MissingExtraError

_KILLS_WORKERS = (
    "the workers that took it died, perhaps for lack of memory: try a smaller --chunk-size"
)
_BROKEN_PIPE = (EOFError, OSError, pickle.UnpicklingError)


class ClusterLostError(FlavtagError):
    """No task can run any more, so no one file is to blame."""


class Workers:
    """This process alone. A task runs when its result is asked for."""

    def count(self) -> int:
        """How many tasks can run beside this process."""
        return 0

    def submit[Result](
        self, function: Callable[..., Result], *arguments: Any
    ) -> Callable[[], Result]:
        """Start a task, and give a function that waits for its result."""
        return partial(function, *arguments)

    def close(self) -> None:
        pass


def start_workers(n_workers: int, scheduler: str | None) -> Workers:
    if scheduler:
        return _Cluster(scheduler)
    return _Processes(n_workers) if n_workers > 1 else Workers()


class _Processes(Workers):
    """Processes with a pipe each, so that a death costs one task and is noticed at once.

    The standard library's pool shares one pipe: a death there fails every task, or hangs the pool
    if it comes half-way through a result.
    """

    def __init__(self, n_workers: int) -> None:
        self._n_workers, self._closed = n_workers, False
        self._processes: dict[socket, Any] = {}
        self._idle: SimpleQueue[socket] = SimpleQueue()
        # A fork saves each worker the imports, but is safe only while there are no other threads.
        may_fork = sys.platform == "linux" and threading.active_count() == 1
        for _ in range(n_workers):
            self._idle.put(self._start("fork" if may_fork else "spawn"))
        self._waiters = ThreadPoolExecutor(n_workers)

    def _start(self, method: str) -> socket:
        context: Any = multiprocessing.get_context(method)
        ours, theirs = socketpair()
        inherited = [ours, *self._processes] if method == "fork" else []
        arguments = (theirs, inherited, not self._processes)
        process = context.Process(target=_serve, args=arguments, daemon=True)
        process.start()
        theirs.close()
        self._processes[ours] = process
        return ours

    def count(self) -> int:
        return self._n_workers

    def submit[Result](
        self, function: Callable[..., Result], *arguments: Any
    ) -> Callable[[], Result]:
        return self._waiters.submit(self._call, partial(function, *arguments)).result

    def _call[Result](self, task: Callable[[], Result]) -> Result:
        pipe = self._idle.get()
        try:
            for _ in range(2):
                try:
                    _send(pipe, task)
                    result, error = _receive(pipe)
                except _BROKEN_PIPE:
                    if self._closed:
                        raise
                    console.say("warning: a worker died, so another takes its place")
                    pipe = self._start("spawn")
                    continue
                if error is not None:
                    raise error
                return result
            raise FlavtagError(_KILLS_WORKERS)
        finally:
            self._idle.put(pipe)

    def close(self) -> None:
        self._closed = True
        self._waiters.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.kill()  # they write no files, so there is nothing to wait for
        self._waiters.shutdown()
        for pipe, process in self._processes.items():
            process.kill()  # again, for one that was just then replacing another
            process.join()
            pipe.close()


def _serve(pipe: socket, inherited: list[socket], is_first: bool) -> None:
    """A worker's life. It ends when the command's end of the pipe closes, however that happens."""
    for other in inherited:
        other.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the command to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        with console.notices(compiling=is_first):
            while True:
                _send(pipe, _attempt(_receive(pipe)))
    except _BROKEN_PIPE:
        pass


def _send(pipe: socket, message: Any) -> None:
    # Streamed, so that a large result is not copied on either side.
    with pipe.makefile("wb") as stream:
        pickle.dump(message, stream, protocol=5)


def _receive(pipe: socket) -> Any:
    with pipe.makefile("rb") as stream:
        return pickle.load(stream)


def _attempt(task: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return task(), None
    except (FlavtagError, OSError) as error:
        return None, error
    except Exception as error:
        # Any other type may not survive pickling, and its traceback would not.
        stand_in = RuntimeError(repr(error))
        stand_in.add_note(traceback.format_exc())
        return None, stand_in


class _Cluster(Workers):
    """A dask.distributed cluster, which itself repeats the tasks of a worker that dies."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise MissingExtraError(
                '--scheduler needs dask.distributed: pip install "flavtag[coffea]"'
            ) from None
        self._address = address
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise FlavtagError(
                f"cannot reach a Dask scheduler at {address}: check --scheduler ({error})"
            ) from None
        if not self._client.nthreads():
            console.say(f"waiting for workers to join {address}")

    def count(self) -> int:
        # Asked each time, as a cluster may grow.
        return max(sum(self._guarded(self._client.nthreads).values()), 1)

    def submit[Result](
        self, function: Callable[..., Result], *arguments: Any
    ) -> Callable[[], Result]:
        # As one object, which Dask passes on without searching it for keys.
        submit = partial(self._client.submit, _attempt, partial(function, *arguments), pure=False)
        return partial(self._result, self._guarded(submit))

    def _result(self, future: Any) -> Any:
        result, error = self._guarded(future.result)
        future.release()
        if error is not None:
            raise error
        return result

    def _guarded(self, call: Callable[[], Any]) -> Any:
        """Tasks return their own errors, so whatever is raised here comes from Dask."""
        import distributed

        try:
            return call()
        except distributed.KilledWorker:
            raise FlavtagError(_KILLS_WORKERS) from None
        except Exception as error:
            cause = textwrap.shorten(str(error), 200)
            raise ClusterLostError(
                f"the cluster at {self._address} failed: check that it is up, and that its "
                f"scheduler and workers have this flavtag ({type(error).__name__}: {cause})"
            ) from None

    def close(self) -> None:
        self._client.close()
