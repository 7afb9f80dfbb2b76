from pathlib import Path

import pytest

from newsmill.errors import InputError
from newsmill.sections import SECTIONS
from newsmill.settings import Settings

ROOT = Path(__file__).parents[1]


@pytest.fixture
def settings():
    return Settings(SECTIONS)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("plsi.clases=3", "no setting plsi.clases. Did you mean plsi.classes?"),
        ("trainig.workers=2", "Did you mean training.workers?"),
        ("workers=2", "Did you mean training.workers?"),
        ("plsi.classes=many", "plsi.classes = 'many': Input should be a valid integer"),
        ("plsi.classes=0", "greater than or equal to 1"),
        ("plsi.classes.x=1", "plsi.classes is one value"),
        ("weights.plsi=nan", "finite"),
        ("plsi.classes", "section.key=value"),
    ],
)
def test_a_bad_assignment_names_its_cure(settings, assignment, message):
    with pytest.raises(InputError) as error:
        settings.assign(assignment)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[plsi]\niteration = 3", "Did you mean plsi.iterations?"),
        ("workers = 3", "Did you mean training.workers?"),
        ("[plsi]\nclasses = ", "A settings file is TOML"),
    ],
)
def test_a_bad_file_is_named(settings, tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.toml") as error:
        settings.read(tmp_path / "mine.toml")
    assert message in str(error.value)


def test_assignments_are_laid_over_files(settings, tmp_path):
    text = '[plsi]\nclasses = 3\niterations = 4\n[spark.conf]\n"a.b" = 1\nc.d = true'
    (tmp_path / "mine.toml").write_text(text, "utf-8-sig")
    settings.read(tmp_path / "mine.toml")
    for assignment in ("plsi.classes=5", "inputs.timezone=Europe/Berlin", "spark.conf.e.f=2g"):
        settings.assign(assignment)
    settings.assign('spark.conf."g.h"=3')
    values = settings.values()
    assert (values["plsi"]["classes"], values["plsi"]["iterations"]) == (5, 4)
    assert values["inputs"]["timezone"] == "Europe/Berlin"
    assert values["spark"]["conf"] == {"a.b": "1", "c.d": "true", "e.f": "2g", "g.h": "3"}


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/*.toml")), ids=lambda path: path.name)
def test_the_shipped_files_load_and_only_the_local_one_is_at_the_defaults(settings, path):
    defaults = settings.values()
    settings.read(path)
    assert (settings.values() == defaults) == (path.name == "local.toml")


def test_a_run_records_no_feeds_address_since_it_may_hold_a_key(settings):
    settings.assign('fetch.own_feeds=["https://wire.example/rss?key=t0ken"]')
    assert "t0ken" not in str(settings.recorded())
