"""A new article's vector, and the article that it is a copy of."""

import numpy as np

from newsmill.inference.autoencoder import Encoder
from newsmill.inference.sentences import CHARACTERS_PER_TOKEN, SentenceEncoder, require_extra
from newsmill.serving.article import Row
from newsmill.serving.published import Published, grown
from newsmill.similarity.copies import HOURS_BY_SHINGLES, band_rows, bucket_keys
from newsmill.text.shingles import shingles
from newsmill.text.words import TEXT_FIELDS, VocabularySettings, WordSplitter
from newsmill.warehouse.columns import flatten


class Embedder:
    """Gives the vector that the next refresh will, from the release's model."""

    def __init__(self, published: Published) -> None:
        self._encoder, self._sentences = None, None
        if pretrained := published.model("sentence_encoder"):
            require_extra("onnxruntime", "tokenizers")
            self._sentences = SentenceEncoder(**pretrained)
        elif trained := published.model("autoencoder"):
            self._encoder = Encoder(**trained)
        vocabulary = published.table("vocabulary", "word", "word_index")
        self._index = dict(zip(*vocabulary.to_pydict().values(), strict=True)) if vocabulary else {}
        self._splitter = WordSplitter(VocabularySettings(**published.settings["vocabulary"]))
        self._fields = published.settings["metadata"]["label_fields"]

    def words(self, row: Row) -> np.ndarray:
        """Give the article's row of `article_words`."""
        labels = (f"{field}:{label}" for field in self._fields for label in row.get(field) or ())
        bag = self._splitter.words(row).union(labels) if self._index else ()
        return np.array(sorted(self._index[w] for w in bag if w in self._index), np.int32)

    def vector(self, row: Row, words: np.ndarray) -> np.ndarray | None:
        if self._sentences:
            text = " ".join(" ".join(row.get(field) or "" for field in TEXT_FIELDS).split())
            length = CHARACTERS_PER_TOKEN * int(self._sentences.max_tokens)
            return self._sentences.encode([text[:length]])[0]
        return self._encoder.encode(words, np.array([0, len(words)]))[0] if self._encoder else None


class Copies:
    """Finds near-duplicates by their share of bands alone, since the server has no bodies."""

    def __init__(self, published: Published) -> None:
        threshold = published.settings["duplicates"]["threshold"]
        self._rows, self._seed = band_rows(threshold), published.settings["run"]["seed"]
        bands = self._keys_of(np.zeros(1, np.uint64)).size
        # Half of what a pair at the threshold shares on average.
        self._least = max(bands * threshold**self._rows / 2, 2)
        self._keys = np.zeros((len(published.ids), bands), np.int64)
        if signed := published.table("article_signatures", "article_id", "keys"):
            keys = flatten(signed["keys"])[0].to_numpy().reshape(len(signed), bands)
            self._keys[published.numbers(signed["article_id"])] = keys

    def original(self, number: int, row: Row, dates: np.ndarray) -> int | None:
        """Remember an article's text, and give the closest copy. `dates` has every article."""
        body = row.get("body") or row.get("description") or ""
        hashes = shingles(f"{row.get('headline') or ''}\n{body}")
        self._keys = grown(self._keys, len(dates))
        self._keys[number] = 0
        if not len(hashes):
            return None
        keys = self._keys_of(hashes)
        shared = (self._keys[: len(dates)] == keys).sum(1)
        self._keys[number] = keys
        for size, lifetime in sorted(HOURS_BY_SHINGLES.items(), reverse=True):
            if len(hashes) < size:
                shared[np.abs(dates - dates[number]) > lifetime] = 0
        return int(shared.argmax()) if shared.max() >= self._least else None

    def _keys_of(self, hashes: np.ndarray) -> np.ndarray:
        return bucket_keys(hashes, np.array([0, len(hashes)]), self._rows, self._seed)[0]
