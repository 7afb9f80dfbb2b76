"""Shows a run's progress: a bar for each running job, and a line for each finished one."""

import re
import threading
import time
from collections import Counter
from textwrap import wrap

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.text import Text

from newsmill.pipeline.meter import Step
from newsmill.pipeline.runner import Outcome, Watcher
from newsmill.plurals import counted
from newsmill.releases.formatting import duration, gigabytes, printable

NAME_WIDTH = 18
# When the output is not a terminal, a long job prints its progress this often.
QUIET_SECONDS = 30


class Terminal(Watcher):
    def __init__(self, live: bool = True, quiet: bool = False, once: bool = False) -> None:
        """With `once`, a job is mentioned again only if it is built again."""
        self._once = once
        self.console = Console(markup=False, highlight=False, emoji=False, quiet=quiet)
        self._live = live and self.console.is_interactive
        self._bars: Progress | None = None
        self._tasks: dict[str, TaskID] = {}
        self._spoke: dict[str, float] = {}
        self._drawing = threading.RLock()
        self.outcomes: list[Outcome] = []
        self._started = time.monotonic()
        self._failed = self._last_started = ""

    @property
    def job(self) -> str:
        """Name the job to blame for a failure."""
        return self._failed or self._last_started

    def started(self, job: str) -> None:
        self._last_started, self._spoke[job] = job, time.monotonic()
        if not self._live:
            return
        with self._drawing:
            if self._bars is None:
                self._bars = Progress(
                    SpinnerColumn(),
                    TextColumn(f"{{task.fields[job]:{NAME_WIDTH}}}"),
                    TimeElapsedColumn(),
                    BarColumn(24),
                    TextColumn("{task.description}", style="dim"),
                    console=self.console,
                    transient=True,
                    refresh_per_second=4,
                )
                self._bars.start()
            if job not in self._tasks:
                self._tasks[job] = self._bars.add_task("", total=None, job=job)

    def advanced(self, job: str, step: Step | None) -> None:
        if step is None:
            return
        done, total, label = step
        with self._drawing:
            if self._bars and job in self._tasks:
                # Rich stops a task's clock when it is full, but more stages may follow.
                task = self._tasks[job]
                self._bars.update(task, completed=done, total=total + 0.01, description=label)
            elif time.monotonic() - self._spoke[job] > QUIET_SECONDS:
                self._spoke[job] = time.monotonic()
                self.console.print(f"  {job:{NAME_WIDTH}} {label}", style="dim")

    def failed(self, job: str) -> None:
        self._failed = job

    def finished(self, outcome: Outcome) -> None:
        with self._drawing:
            if self._bars and outcome.job in self._tasks:
                self._bars.remove_task(self._tasks.pop(outcome.job))
            if not self._tasks:
                self.clear()
        known = {(o.job, o.reason) for o in self.outcomes} if self._once else ()
        if outcome.state != "built" and (outcome.job, outcome.reason) in known:
            return
        self.outcomes.append(outcome)
        if outcome.state in ("off", "needless"):
            return
        built = outcome.state == "built"
        line = Text.assemble(
            ("✓ ", "green") if built else "· ",
            f"{outcome.job:{NAME_WIDTH}} ",
            f"{duration(outcome.seconds) if built else 'up to date':>11}  ",
            (_details(outcome), "dim"),
        )
        self.console.print(line, style=None if built else "dim", soft_wrap=True)
        for note in outcome.notes:
            self.note(note)

    def note(self, text: str) -> None:
        # Never break a path across lines, so that it can be copied.
        width = max(self.console.width - 4, 20)
        for line in wrap(printable(text), width, break_long_words=False, break_on_hyphens=False):
            self.console.print(f"    {line}", style="yellow", soft_wrap=True)

    def reported(self, path: str) -> None:
        self.console.print(f"The report is {printable(path)}", soft_wrap=True)

    def clear(self) -> None:
        with self._drawing:
            if self._bars:
                self._bars.stop()
            self._bars, self._tasks = None, {}

    def summary(self) -> None:
        """Print what was switched off and why, and the total time and memory."""
        off: dict[str, list[str]] = {}
        for outcome in sorted(self.outcomes, key=lambda outcome: outcome.job):
            if outcome.state == "off":
                off.setdefault(outcome.reason, []).append(outcome.job)
        for reason, jobs in off.items():
            self.console.print(f"- Switched off ({reason}): {', '.join(jobs)}", style="yellow")
        states = Counter(outcome.state for outcome in self.outcomes)
        peak = max((outcome.peak_bytes for outcome in self.outcomes), default=0)
        memory = f", at most {gigabytes(peak)} of memory" if peak else ""
        self.console.print(
            f"\n{states['built']} built and {states['skipped']} up to date in "
            f"{duration(time.monotonic() - self._started)}{memory}."
        )


def _details(outcome: Outcome) -> str:
    if summary := outcome.counters.get("summary"):
        return str(summary)
    own = list(outcome.rows) == [outcome.job]
    parts = [_counted(n, "rows" if own else name) for name, n in outcome.rows.items()]
    for name, value in outcome.counters.items():
        if isinstance(value, list) and value:
            parts.append(f"{name.replace('_', ' ')} {value[0]:.4g} → {value[-1]:.4g}")
    return ", ".join(parts)


def _counted(count: int, name: str) -> str:
    name = name.replace("_", " ")
    if not name.endswith("s"):
        return f"{counted(count, 'row')} of {name}"
    # As in stories, matches, classes, aliases and clicks.
    singular = re.sub("(?<=ch|ss|as)es$|s$", "", re.sub("ies$", "y", name))
    return counted(count, singular, name)
