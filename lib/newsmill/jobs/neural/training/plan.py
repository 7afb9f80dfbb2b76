"""The training plan that the driver sends to the workers, and the files that they share."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from pydantic import Field

from newsmill.pipeline.warm_start import WarmStartSettings
from newsmill.settings import Section
from newsmill.warehouse.folder import Folder

# Names within a plan's folder.
EXAMPLES = "examples"
VALIDATION = "validation"
CONSTANTS = "constants.npz"
START = "start.npz"
PROGRESS = "progress.json"
FAILURE = "failure.txt"
WEIGHTS = "weights.npz"

# The number of validations in a full training run, besides the one at its start.
CHECKS = 20


class TrainingSettings(Section):
    """Where the networks train."""

    section: ClassVar[str] = "training"

    workers: int = Field(1, ge=1)
    """Spark tasks that share each batch, with a GPU each if there are any. Several need Horovod."""
    stall_minutes: float = Field(10, gt=0, le=24 * 60)
    """Training is stopped as stalled after this long without a step."""


class NetworkSettings(Section):
    """The settings that every network's section has."""

    optimizer: Literal["adam", "sgd"] = "adam"
    """Adam, or the papers' plain gradient descent."""
    learning_rate: float = Field(0.005, gt=0)
    """The initial learning rate. It falls to zero over the second half of training."""
    batch_size: int = Field(256, ge=1)
    """Examples in a step, over all workers together."""
    epochs: int = Field(10, ge=1)
    """Passes over the examples, within `min_steps` and `max_steps`."""
    min_steps: int = Field(150, ge=0)
    """A small data set gets more epochs, until training reaches this many steps."""
    max_steps: int = Field(1500, ge=1)
    """Training ends here, even within an epoch. Raise it where there are more cores or GPUs."""


@dataclass(frozen=True)
class GpuDemand:
    """What Spark has said about a worker's GPU."""

    is_required: bool
    """The application asked for GPUs, so the worker must not train on the CPU."""
    is_assigned: bool
    """Spark chose this worker's GPU, and the others are hidden from it."""


@dataclass(frozen=True)
class Plan:
    network: str
    """The Keras model, as `module:class`. Only workers import it."""
    settings: NetworkSettings
    seed: int
    staging: Folder
    """The job's staging folder, which outlives this attempt."""
    folder: Folder
    """This attempt's folder."""
    logs: Folder
    files: dict[str, int]
    """The rows in each file of examples."""
    origin: str = ""
    """A digest of the constants and of any initial weights."""
    validation: dict[str, int] = field(default_factory=dict)
    """The rows in each file of validation examples. Without any, training never stops early."""
    patience: int = 0
    warm: WarmStartSettings | None = None
    """Set if training starts from the weights in `START`."""

    @property
    def rows(self) -> int:
        return sum(self.files.values())

    @property
    def epoch_steps(self) -> int:
        return math.ceil(self.rows / self.settings.batch_size)

    @property
    def steps(self) -> int:
        epochs = max(self.settings.epochs, math.ceil(self.settings.min_steps / self.epoch_steps))
        steps = min(epochs * self.epoch_steps, self.settings.max_steps)
        return self.warm.shortened(steps) if self.warm else steps

    @property
    def checkpoint(self) -> str:
        """The checkpoint's name in `staging`. It hashes the inputs, so no stale one is used."""
        counts = self.rows, sum(self.validation.values()), self.steps
        course = self.network, self.settings.model_dump_json(), self.origin, counts
        return f"checkpoint-{hashlib.sha256(repr(course).encode()).hexdigest()[:16]}.npz"

    @property
    def poll_seconds(self) -> float:
        """How often progress is written and read. Each call to a remote store takes a while."""
        return 0.25 if self.folder.is_local else 3

    def validates_after(self, step: int) -> bool:
        return step == self.steps or step % math.ceil(self.steps / CHECKS) == 0
