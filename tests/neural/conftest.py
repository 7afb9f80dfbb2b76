import pytest

from newsmill.neural import training
from newsmill.neural.loop import Team, fit


@pytest.fixture
def trains_here(monkeypatch, tmp_path_factory):
    """Train in this process, since a worker's own takes seconds to import TensorFlow.

    test_training.py and the demo start real workers.
    """

    def run_workers(spark, plan, settings):
        assert settings.workers == 1
        fit(plan, Team(1), tmp_path_factory.mktemp("worker"))

    monkeypatch.setattr(training, "run_workers", run_workers)
