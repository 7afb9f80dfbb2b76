"""The driver's side of training: write the examples, start the workers and watch them."""

import hashlib
import json
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from pyspark import SparkContext
from pyspark.sql import DataFrame

from newsmill.errors import NewsmillError
from newsmill.jobs.neural.training.examples import write_examples
from newsmill.jobs.neural.training.plan import (
    CONSTANTS,
    EXAMPLES,
    FAILURE,
    PROGRESS,
    START,
    VALIDATION,
    WEIGHTS,
    NetworkSettings,
    Plan,
    TrainingSettings,
)
from newsmill.jobs.neural.training.stalls import find_stalled
from newsmill.jobs.neural.training.tasks import check_workers, run_workers
from newsmill.pipeline.job import Context
from newsmill.pipeline.warm_start import WarmStartSettings
from newsmill.warehouse.schemas import Arrays

# Two networks at once would compete for the same GPUs' memory, or the same cores.
_one_at_a_time = threading.Lock()


def prepare(
    network: str,
    examples: DataFrame,
    constants: Arrays,
    settings: NetworkSettings,
    training: TrainingSettings,
    context: Context,
) -> Plan:
    """Put all that the workers need into the staging folder."""
    check_workers(context.spark.sparkContext, training.workers)
    # Each attempt has its own folder, so a worker that outlives its driver can't disturb a retry.
    context.staging.remove("attempts")
    folder = context.staging / f"attempts/{uuid.uuid4().hex}"
    files = write_examples(examples, folder / EXAMPLES, training.workers)
    folder.write_arrays(CONSTANTS, constants)
    return Plan(
        network,
        settings,
        context.seed,
        context.staging,
        folder,
        context.logs,
        files,
        _digest(constants),
    )


def validated(plan: Plan, examples: DataFrame, patience: int, training: TrainingSettings) -> Plan:
    """Return a plan that stops once these examples' loss has not fallen for `patience` checks."""
    files = write_examples(examples, plan.folder / VALIDATION, training.workers)
    return replace(plan, validation=files, patience=patience)


def warmed(plan: Plan, start: Arrays, settings: WarmStartSettings) -> Plan:
    """Return a shorter plan that starts from these weights."""
    plan.folder.write_arrays(START, start)
    return replace(plan, warm=settings, origin=plan.origin + _digest(start))


def train(plan: Plan, training: TrainingSettings, context: Context) -> Arrays:
    """Return the trained network's arrays, and count its steps and each epoch's losses."""
    spark, tag = context.spark.sparkContext, uuid.uuid4().hex
    # Several networks may train on one folder's examples in turn.
    plan.folder.remove(PROGRESS)

    # Spark keeps the scheduler pool, job group and tags for each thread. PySpark's
    # `inheritable_thread_target` copies them too, but 3.5 and 4 want it called in different ways.
    properties = spark._jsc.sc().getLocalProperties().clone()

    def run() -> None:
        spark._jsc.sc().setLocalProperties(properties)
        spark.addJobTag(tag)
        spark.setJobDescription(f"train {plan.settings.section}")
        run_workers(spark, plan, training)

    with _one_at_a_time, ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            _watch(running, partial(_is_queued, spark, tag), plan, training, context)
        finally:
            while not running.done():
                spark.cancelJobsWithTag(tag)
                wait([running], plan.poll_seconds)
    context.counters |= {"examples": plan.rows, **json.loads(plan.folder.read(PROGRESS))}
    if context.counters["steps"] == plan.steps < plan.epoch_steps and not plan.warm:
        context.notes.append(
            f"Training saw {plan.steps / plan.epoch_steps:.0%} of its {plan.rows:,} examples. "
            f"Raise {plan.settings.section}.max_steps to use more."
        )
    plan.staging.remove(plan.checkpoint)
    return plan.folder.read_arrays(WEIGHTS)


def _digest(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        # The last bits of Spark's sums depend on the order of the rows.
        digest.update((array.astype(np.float32) if array.dtype == np.float64 else array).tobytes())
    return digest.hexdigest()


def _is_queued(spark: SparkContext, tag: str) -> bool:
    """Tell whether no task with a tag is running, while other jobs may be taking the room."""
    tracker = spark.statusTracker()
    own = set(spark._jsc.sc().statusTracker().getJobIdsForTag(tag))
    stages = [stage for job in map(tracker.getJobInfo, own) if job for stage in job.stageIds]
    is_running = any(stage and stage.numActiveTasks for stage in map(tracker.getStageInfo, stages))
    return not is_running and bool(set(tracker.getActiveJobsIds()) - own)


def _watch(
    running: Future[None],
    is_queued: Callable[[], bool],
    plan: Plan,
    training: TrainingSettings,
    context: Context,
) -> None:
    """Show progress until the tasks end. Raise if a worker fails or training stalls."""
    context.step = (0, plan.steps, "starting TensorFlow")
    steps, moved, done = 0, time.monotonic(), False
    while not done:
        done = bool(wait([running], plan.poll_seconds).done)
        if plan.folder.exists(FAILURE):
            cause = plan.folder.read(FAILURE).decode().rstrip(". \n")
            raise NewsmillError(f"Training the {plan.settings.section} failed: {cause}.")
        # The file is missing at first, and on HDFS a read fails if the file is replaced meanwhile.
        with suppress(OSError):
            progress = json.loads(plan.folder.read(PROGRESS))
            # The step may also go back: a task that Spark retries resumes from the checkpoint.
            if progress["steps"] != steps:
                steps, moved, losses = progress["steps"], time.monotonic(), progress["loss"]
                context.step = (steps, plan.steps, f"epoch {len(losses)}, loss {losses[-1]:.3f}")
        if not (done or steps) and is_queued():
            moved = time.monotonic()
        if not done and time.monotonic() - moved > 60 * training.stall_minutes:
            raise NewsmillError(
                f"Training the {plan.settings.section} stood still at step {steps} of "
                f"{plan.steps}: {find_stalled(plan, training.workers)}. Run again to resume. If it "
                f"was only slow, raise training.stall_minutes from {training.stall_minutes:g}."
            )
    running.result()
