"""What the analysis jobs would say of a text that the release has not seen."""

import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from newsmill.analysis.knowledge import KnowledgeBase
from newsmill.analysis.linking import EntitySettings, Link, Linker
from newsmill.analysis.relevance import RelevanceSettings, relevance_to
from newsmill.analysis.stories import StoryFinder
from newsmill.analysis.textrank import Summariser, SummarySettings
from newsmill.analysis.tone import ToneScorer
from newsmill.analysis.topic_classifier import Classifier, Inputs
from newsmill.analysis.topic_tree import Prediction
from newsmill.analysis.topic_vote import Voter
from newsmill.serving.article import Row
from newsmill.serving.published import Published
from newsmill.serving.texts import Embedder
from newsmill.text.words import TEXT_FIELDS


@dataclass(frozen=True)
class Reading:
    """All that lists need of a text. `links` is None where it can't be linked."""

    words: np.ndarray
    vector: np.ndarray | None
    links: list[Link] | None
    story_id: str | None
    story_score: float | None

    @property
    def entities(self) -> dict[str, float]:
        return {link.entity: link.score for link in self.links or ()}


class Annotator:
    """Threads may share one, and take turns."""

    def __init__(self, published: Published) -> None:
        self._published, settings = published, published.settings
        self._language = settings["vocabulary"]["default_language"]
        self._lock, self._embedder = threading.RLock(), Embedder(published)
        self._summariser = Summariser(SummarySettings(**settings["summaries"]), self._language)
        self._linking = EntitySettings(**settings["entities"])
        self._relevance = RelevanceSettings(**settings["relevance"])
        self._knowledge = None
        if shards := published.database("knowledge_base"):
            # Remote shards are fetched now, so that no request waits for one.
            for shard in range(len(shards)):
                shards.connect(shard).close()
            self._knowledge = KnowledgeBase(shards)
        centres = published.model("story_centres")
        self._stories = StoryFinder.load(centres) if centres else None

    def read(self, row: Row, time: datetime | None = None) -> Reading:
        with self._lock:
            words = self._embedder.words(row)
            vector, links, story = self._embedder.vector(row, words), None, None
            if self._knowledge and self._knowledge.covers(row.get("language")):
                text = "\n".join(filter(None, map(row.get, TEXT_FIELDS)))
                links = Linker(self._knowledge, self._linking).link(text)
            if self._stories:
                scores = {link.entity: link.score for link in links or ()}
                story = self._stories.find(scores, vector, time)
            return Reading(words, vector, links, *(story or (None, None)))

    def resolve(self, title: str) -> str | None:
        return self._knowledge.resolve(title) if self._knowledge else None

    def annotate(self, row: Row, targets: Sequence[str] | None) -> dict[str, Any]:
        """Give the answer of `POST /annotate`. Without `targets`, those of the settings hold."""
        with self._lock:
            reading = self.read(row)
            topic, tone = self._topic(reading), self._scorer and self._scorer.tone(row)
            story = {"story_id": reading.story_id, "score": reading.story_score}
            return {
                "language": row.get("language"),
                "entities": reading.links and [asdict(link) for link in reading.links],
                "relevance": self._relevances(reading, targets),
                "topic": topic and asdict(topic),
                "story": story if reading.story_id else None,
                "summary": self._summariser.summary(row),
                "sentiment": tone and tone._asdict(),
            }

    def _relevances(self, reading: Reading, titles: Sequence[str] | None) -> list[Row] | None:
        if self._knowledge is None or reading.links is None:
            return None
        resolved = map(self.resolve, self._relevance.targets if titles is None else titles)
        targets = list(dict.fromkeys(filter(None, resolved)))
        scores = relevance_to(targets, reading.entities, self._knowledge, self._relevance).tolist()
        return [{"target": t, "relevance": s} for t, s in zip(targets, scores, strict=True)]

    def _topic(self, reading: Reading) -> Prediction | None:
        if self._classifier and reading.vector is not None:
            offsets = np.array([0, len(reading.words)])
            return self._classifier.predict(Inputs(reading.vector[None], reading.words, offsets))[0]
        if self._voter and self._published.settings["topics"]["method"] != "classifier":
            return self._voter.vote([reading.entities])[0]
        return None

    @cached_property
    def _classifier(self) -> Classifier | None:
        arrays = self._published.model("topic_classifier")
        return Classifier(**arrays) if arrays else None

    @cached_property
    def _voter(self) -> Voter | None:
        rows = self._published.table("topic_entities")
        return Voter(rows, self._knowledge) if rows and self._knowledge else None

    @cached_property
    def _scorer(self) -> ToneScorer | None:
        lexicon = self._published.table("lexicon")
        return ToneScorer(lexicon, self._language) if lexicon else None
