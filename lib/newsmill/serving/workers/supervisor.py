"""Starts the workers, answers their calls, replaces any that dies or hangs, and stops them."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from operator import attrgetter
from tempfile import TemporaryFile
from typing import Any

from newsmill.errors import NewsmillError
from newsmill.serving.workers.hub import COUNTER_BYTES, HUNG_SECONDS, Hub, counters_in
from newsmill.serving.workers.peers import Peers

log = logging.getLogger("newsmill.serve")
# A worker that could not start is tried again after this long.
RETRY_SECONDS = 5
# A worker that has not stopped after this long is killed. It may have a spool to upload.
STOP_SECONDS = 60
TICK_SECONDS = 0.05


class Supervisor:
    def __init__(self, count: int, listener: socket.socket, module: str, task: object) -> None:
        """Each worker runs `module`, which calls `join` and gets the `task` from it."""
        self._count, self._listener, self._module, self._task = count, listener, module, task
        self._counters = TemporaryFile()  # noqa: SIM115
        self._counters.truncate(COUNTER_BYTES)
        self._hub, self._lock = Hub(counters_in(self._counters.fileno())), threading.Lock()
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._hung: set[int] = set()
        self._has_started = self._is_stopping = False
        self._failure: NewsmillError | None = None

    def run(self, started: Callable[[], None]) -> None:
        """Serve until a signal comes. Raise a worker's error if they can't all start."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._signalled)
        threads = [threading.Thread(target=self._keep, args=[n]) for n in range(self._count)]
        try:
            for thread in threads:
                thread.start()
            while not self._is_stopping:
                time.sleep(TICK_SECONDS)
                with self._lock:
                    self._kill_hung()
                    are_ready = not self._has_started and len(self._hub.health()) == self._count
                if are_ready:
                    self._has_started = True
                    started()
        finally:
            self._stop(threads)
        if self._failure:
            raise self._failure

    def _kill_hung(self) -> None:
        # However long a tick took, as on a suspended machine, it counts as one.
        for number in set(self._hub.hung_after(TICK_SECONDS)) - self._hung:
            self._hung.add(number)
            self._processes[number].kill()

    def _signalled(self, number: int, _: object) -> None:
        if self._is_stopping and number == signal.SIGINT:
            self._signal_all(signal.SIGKILL)
        self._is_stopping = True

    def _signal_all(self, number: int) -> None:
        for process in list(self._processes.values()):
            process.send_signal(number)

    def _stop(self, threads: list[threading.Thread]) -> None:
        with self._lock:
            self._is_stopping = True
            self._listener.close()
            self._counters.close()
        self._signal_all(signal.SIGTERM)
        deadline = time.monotonic() + STOP_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(deadline - time.monotonic())
        late = [number + 1 for number, thread in enumerate(threads) if thread.is_alive()]
        self._signal_all(signal.SIGKILL)
        if late and not self._failure:
            self._failure = NewsmillError(
                f"Worker {late[0]} had not stopped after {STOP_SECONDS} seconds, and was killed. "
                "What it had acknowledged is in the log, or in the spool for the next start."
            )

    def _keep(self, number: int) -> None:
        """Keep one worker running."""
        while not self._is_stopping:
            try:
                error = self._run_worker(number)
            except OSError as fault:
                error = NewsmillError(f"Worker {number + 1} can't be started: {fault}.")
            with self._lock:
                has_served = number in self._hub.health() or number in self._hung
                self._hung.discard(number)
                self._hub.remove(number)
            if self._is_stopping:
                return
            if not self._has_started:
                self._failure, self._is_stopping = error, True
                return
            log.warning("%s Another worker takes its place.", error)
            resumes_at = time.monotonic() + (0 if has_served else RETRY_SECONDS)
            while not self._is_stopping and time.monotonic() < resumes_at:
                time.sleep(TICK_SECONDS)

    def _run_worker(self, number: int) -> NewsmillError | None:
        """Answer a new worker's calls until it ends, and give the reason why it has."""
        (pipe, theirs), error = Pipe(), None
        with self._lock, theirs:
            if self._is_stopping:
                return None
            shared = theirs.fileno(), self._listener.fileno(), self._counters.fileno()
            self._processes[number] = process = subprocess.Popen(
                [sys.executable, "-P", "-m", self._module, *map(str, shared)],
                stdin=subprocess.PIPE,
                pass_fds=shared,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                # Ctrl-C reaches only the supervisor, which then stops the workers in good order.
                start_new_session=True,
            )
        with process, pipe, suppress(EOFError, OSError):
            pipe.send((number, self._count, self._task))
            while not isinstance(call := pipe.recv(), NewsmillError):
                with self._lock:
                    answer = attrgetter(call[0])(self._hub)(*call[1])
                pipe.send(answer)
            error = call
        if number in self._hung:
            return NewsmillError(
                f"Worker {number + 1} had been silent for {HUNG_SECONDS} seconds, and was killed."
            )
        status = process.returncode
        cause = f"signal {-status}" if status < 0 else f"status {status}"
        return error or NewsmillError(f"Worker {number + 1} has ended with {cause}.")


def join(work: Callable[[Any, socket.socket, Peers], None]) -> None:
    """In a worker's process, do the `work` with the supervisor's task and listening socket."""
    descriptors = list(map(int, sys.argv[1:]))
    # A program that the worker starts must not keep the pipe or the port open.
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    pipe, listener = Connection(descriptors[0]), socket.socket(fileno=descriptors[1])
    number, count, task = pipe.recv()
    try:
        work(task, listener, Peers(number, count, pipe, counters_in(descriptors[2])))
    except (NewsmillError, OSError) as error:
        plain = NewsmillError(str(error))
        plain.exit_status = getattr(error, "exit_status", plain.exit_status)
        with suppress(OSError):
            pipe.send(plain)


def _end_with_supervisor() -> None:
    """The standard input closes however the supervisor ends."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
