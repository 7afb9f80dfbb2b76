"""Running the mill at a terminal, with all noise in a log file and a summary at the end."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from newsmill.cli.terminal import Terminal
from newsmill.errors import NewsmillError
from newsmill.mill import Mill
from newsmill.pipeline.failures import cause
from newsmill.settings import Settings
from newsmill.warehouse.records import JobSummary
from newsmill.warehouse.store import Warehouse

INTERRUPTED = 130


@contextmanager
def watched(
    warehouse: Warehouse, settings: Settings, terminal: Terminal, name: str | None = None
) -> Iterator[Mill]:
    """Give a mill, and sum up after it. An unforeseen failure leaves its traceback in the log."""
    mill = Mill(warehouse, settings, terminal, name)
    with _explained(mill, terminal), mill, _summed_up(mill, terminal), _logged(mill, terminal):
        yield mill
    terminal.summary()


@contextmanager
def _logged(mill: Mill, terminal: Terminal) -> Iterator[None]:
    mill.log.parent.mkdir(exist_ok=True)
    handler = logging.FileHandler(mill.log, encoding="utf-8", delay=True)
    logging.root.addHandler(handler)
    logging.captureWarnings(True)
    try:
        with _explained(mill, terminal, logged=True):
            yield
    finally:
        terminal.clear()
        logging.captureWarnings(False)
        logging.root.removeHandler(handler)
        with suppress(OSError):
            handler.close()


@contextmanager
def _explained(mill: Mill, terminal: Terminal, logged: bool = False) -> Iterator[None]:
    try:
        yield
    except (NewsmillError, BrokenPipeError):
        raise
    except Exception as error:
        cure = "Running again resumes."
        if "No space left on device" in str(error):
            cure = "Free some space, as newsmill clean does, and running again resumes."
        elif logged:
            logging.exception("The run failed")
            cure = f"The details are in {mill.logbook.summary.log}. {cure}"
        raise NewsmillError(
            f"{terminal.job or 'the run'} failed: {cause(error)}. {cure}"
        ) from error


@contextmanager
def _summed_up(mill: Mill, terminal: Terminal) -> Iterator[None]:
    def close(exit_status: int, message: str) -> None:
        jobs = {
            done.job: JobSummary.model_validate(vars(done))
            for done in terminal.outcomes
            if done.state != "needless"
        }
        mill.logbook.close(jobs, exit_status, message)

    mill.logbook.start()
    try:
        yield
    except (NewsmillError, KeyboardInterrupt) as error:
        # What stopped the run may stop its summary too, and must not be hidden by that.
        with suppress(Exception):
            close(getattr(error, "exit_status", INTERRUPTED), str(error) or "Interrupted.")
        raise
    close(0, "")
