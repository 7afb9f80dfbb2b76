import pytest

from newsmill.pipeline.source import digest

JOB = """
from newsmill.ranking.signals import likeness
from newsmill.text import stem

def job():
    import newsmill.late
    return run(["-m", "newsmill.worker"], "newsmill.network:Network")
"""
FILES = {
    "ranking/__init__.py": "",
    "ranking/signals/__init__.py": "",
    "ranking/signals/likeness.py": "from newsmill.models.decay import RATE\n",
    "models/decay.py": "import newsmill.ranking.signals.likeness\nRATE = 1\n",
    "text/__init__.py": "def stem(word):\n    return word\n",
    "late.py": "",
    "worker.py": "",
    "network.py": "",
    "unused.py": "",
}


@pytest.fixture
def is_noticed(tmp_path):
    for name, source in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)

    def change(name, source):
        before = digest(JOB, tmp_path)
        (tmp_path / name).write_text(source)
        return digest(JOB, tmp_path) != before

    return change


@pytest.mark.parametrize(
    "name",
    [name for name in FILES if name != "unused.py" and not name.startswith("ranking/")]
    + ["ranking/signals/likeness.py"],
)
def test_a_change_in_any_module_that_a_job_uses_changes_its_digest(is_noticed, name):
    assert is_noticed(name, FILES[name] + "LIMIT = 2\n")


def test_other_modules_comments_docstrings_and_layout_do_not(is_noticed):
    assert not is_noticed("unused.py", "LIMIT = 2\n")
    reworded = (
        '"""Words."""\n\n\ndef stem(\n    word,\n):\n    """A stem."""\n    return word  # So.\n'
    )
    assert not is_noticed("text/__init__.py", reworded)
