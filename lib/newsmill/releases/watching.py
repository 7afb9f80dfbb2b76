"""Wraps a run for the terminal: logging goes to a file, and a summary is written at the end."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from newsmill.errors import NewsmillError
from newsmill.pipeline.failures import cause
from newsmill.pipeline.spark import java
from newsmill.releases import mlflow
from newsmill.releases.run_session import RunSession
from newsmill.releases.terminal import Terminal
from newsmill.settings import Settings
from newsmill.warehouse.records import JobSummary
from newsmill.warehouse.store import Warehouse

INTERRUPTED = 130


@contextmanager
def watched(
    warehouse: Warehouse,
    settings: Settings,
    terminal: Terminal,
    name: str | None = None,
    log: Path | None = None,
) -> Iterator[RunSession]:
    """Yield a run session, and write its summary afterwards. Unexpected errors are logged."""
    run_session = RunSession(warehouse, settings, terminal, name, log)
    with (
        _explained(run_session, terminal),
        run_session,
        _summed_up(run_session, terminal),
        _logged(run_session, terminal),
    ):
        yield run_session
    terminal.summary()


@contextmanager
def _logged(run_session: RunSession, terminal: Terminal) -> Iterator[None]:
    run_session.log.parent.mkdir(exist_ok=True)
    handler = logging.FileHandler(run_session.log, encoding="utf-8", delay=True)
    logging.root.addHandler(handler)
    logging.captureWarnings(True)
    try:
        with _explained(run_session, terminal, logged=True):
            yield
    finally:
        terminal.clear()
        logging.captureWarnings(False)
        logging.root.removeHandler(handler)
        with suppress(OSError):
            handler.close()


@contextmanager
def _explained(run_session: RunSession, terminal: Terminal, logged: bool = False) -> Iterator[None]:
    try:
        yield
    except (NewsmillError, BrokenPipeError):
        raise
    except Exception as error:
        reason, cure = cause(error), "Running again resumes."
        if java.ran_out_of_memory():
            reason, cure = "Java ran out of memory", f"Raise spark.memory_gb. {cure}"
        elif "No space left on device" in str(error):
            cure = "Free some space, as newsmill clean does, and running again resumes."
        elif logged:
            logging.exception("The run failed")
            reason = java.ending() or reason
            cure = f"The details are in {run_session.summary_writer.summary.log}. {cure}"
        raise NewsmillError(f"{terminal.job or 'the run'} failed: {reason}. {cure}") from error


@contextmanager
def _summed_up(run_session: RunSession, terminal: Terminal) -> Iterator[None]:
    def close(exit_status: int, message: str) -> None:
        jobs = {
            done.job: JobSummary.model_validate(vars(done))
            for done in terminal.outcomes
            if done.state != "needless"
        }
        run_session.summary_writer.close(jobs, exit_status, message)
        summary = run_session.summary_writer.summary
        mlflow.send(run_session.warehouse, summary, run_session.settings, terminal.note)

    run_session.summary_writer.start()
    try:
        yield
    except (NewsmillError, KeyboardInterrupt) as error:
        # Writing the summary may fail for the same cause, and must not hide the original error.
        with suppress(Exception):
            close(getattr(error, "exit_status", INTERRUPTED), str(error) or "Interrupted.")
        raise
    close(0, "")
