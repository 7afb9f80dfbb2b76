"""Starting and stopping the servers that tests use."""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SERVICES = ROOT / ".services"
# moto tests a write's condition and then writes, with nothing to keep another request out.
# S3 does both at once, and so does moto if it takes one request at a time.
MOTO = """
import sys, threading
from moto.server import DomainDispatcherApplication, create_backend_app, run_simple

moto, turn = DomainDispatcherApplication(create_backend_app), threading.Lock()

def in_turn(request, respond):
    with turn:
        return list(moto(request, respond))

run_simple("127.0.0.1", int(sys.argv[1]), in_turn, threaded=True)
"""
_taken = set()


def free_port():
    """Give a port below those that the system hands to clients, so that it stays free."""
    # Each of pytest's workers has its own range, since a server takes seconds to bind its port.
    first = 21000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    for port in range(first, first + 1000):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _taken:
                _taken.add(port)
                return port
    raise OSError("no port is free")


@contextmanager
def running(command, log, **options):
    with log.open("ab") as noise:
        process = subprocess.Popen(
            list(map(str, command)), stdout=noise, stderr=noise, start_new_session=True, **options
        )
    process.log = log
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(condition, *processes, seconds=300):
    """Give the condition's first true value. Fail, with its log, if a process ends before."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and all(p.poll() is None for p in processes):
        with suppress(OSError):
            if found := condition():
                return found
        time.sleep(0.05)
    tails = (f"{p.log}:\n{p.log.read_text(errors='replace')[-3000:]}" for p in processes)
    raise AssertionError("It did not happen.\n" + "\n".join(tails))


@contextmanager
def moto(folder):
    """Give the endpoint of a new moto server."""
    port = free_port()
    with running([SERVICES / "moto/bin/python", "-c", MOTO, port], folder / "moto.log") as server:
        wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, server)
        yield f"http://127.0.0.1:{port}"


class Valkey:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"valkey://127.0.0.1:{self.port}"
        self._running = ExitStack()

    def start(self, *options):
        program = SERVICES / "valkey/bin/redis-server"
        command = [program, "--bind", "127.0.0.1", "--port", self.port, "--save", "", *options]
        process = running(command, self.folder / "server.log", cwd=self.folder)
        self.process = self._running.enter_context(process)
        address = ("127.0.0.1", self.port)
        wait_for(lambda: socket.create_connection(address).close() is None, self.process)

    def stop(self):
        self._running.close()

    def restart(self, *options):
        self.stop()
        self.start(*options)
