"""A site whose commands run the stub jobs. The fixture `stubbed` gives one."""

import itertools
import json

import newsmill
from small_site import NOW, SMALL, click, command, story, table, write

ARTICLES = {f"a{number}" for number in range(1, 11)}
READERS = {f"u{number}" for number in range(4)}


def first_release(folder):
    """Publish ARTICLES to READERS as of NOW, from a model with two classes."""
    newsmill.run(
        folder / "w",
        articles=write(folder / "wire.jsonl", [story(number, -200) for number in range(1, 11)]),
        clicks=write(folder / "clicks.jsonl", [click(user, 1, -60) for user in sorted(READERS)]),
        until=NOW,
        settings=SMALL,
        quiet=True,
    )


class StubbedSite:
    def __init__(self, warehouse, folder, capsys):
        self.warehouse, self.address, self.folder = warehouse, warehouse.root.address, folder
        self._capsys, self._numbers = capsys, itertools.count(1)

    def attempt(self, *words, settings=None, **inputs):
        """Give a command's exit status and all that it printed.

        `settings` become `--set`. Rows that are given as `articles=` or `clicks=` go to a new file.
        """
        for name, value in (settings or {}).items():
            words += ("--set", f"{name}={json.dumps(value)}")
        for kind, rows in inputs.items():
            words += (f"--{kind}", write(self.folder / f"{kind}-{next(self._numbers)}.jsonl", rows))
        return command(self._capsys, *words, "-w", self.address)

    def do(self, *words, **given):
        """Like `attempt`, for a command that must succeed. Give what it printed."""
        status, printed = self.attempt(*words, **given)
        assert status == 0, printed
        return printed

    @property
    def release(self):
        return self.warehouse.releases.last()

    def listed(self):
        """Give the articles that are trending or in any reader's list."""
        names = ("trending", "recommendations")
        return {id for name in names for id in table(self.warehouse, name)["article_id"]}

    def readers(self):
        return set(table(self.warehouse, "recommendations")["user_id"])

    def classes(self):
        """Give `plsi.classes` of the model that the current lists were made with."""
        [score] = set(table(self.warehouse, "recommendations")["score"])
        return score

    def summary(self, name):
        return json.loads(self.warehouse.root.read(f"summaries/{name}.json"))
