"""Sees to it that the rows of a reader who was forgotten through a server are erased."""

import asyncio
import subprocess
import sys
import time
from tempfile import TemporaryFile

from newsmill.errors import NewsmillError
from newsmill.warehouse.store import Warehouse

# Jobs wait for an erasure, so the next one waits so many times as long as it took, up to a limit.
REST_FACTOR, MOST_REST_SECONDS = 3, 900


class Eraser:
    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._rests_until = 0.0

    async def erasure(self) -> None:
        """Erase all who are waiting. Rewriting tables would slow the lists down in this process."""
        if not await asyncio.to_thread(self._warehouse.forgotten.requests):
            return
        await asyncio.sleep(self._rests_until - time.monotonic())
        started, address = time.monotonic(), self._warehouse.root.address
        command = [sys.executable, "-P", "-m", "newsmill", "forget", "--requested", "-w", address]
        with TemporaryFile() as output:
            # Unlike asyncio's, this process goes on if the server is stopped.
            process = subprocess.Popen(command, stdout=output, stderr=output)
            while process.poll() is None:
                await asyncio.sleep(0.1)
            output.seek(0)
            said = output.read().decode(errors="replace").strip().rpartition("\n")[2]
        now = time.monotonic()
        self._rests_until = now + min(REST_FACTOR * (now - started), MOST_REST_SECONDS)
        if process.returncode:
            raise NewsmillError(said or f"newsmill forget ended with status {process.returncode}")
