"""Questions to a release about one reader or one article, answered without Spark."""

from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.errors import InputError
from newsmill.warehouse.columns import positions, to_matrix
from newsmill.warehouse.decisions.public_view import PublicView
from newsmill.warehouse.records import Release
from newsmill.warehouse.store import Warehouse

TRENDING_REASON = "Trending"


class Lookup:
    def __init__(self, warehouse: Warehouse, release: Release) -> None:
        self.view = PublicView(warehouse, release)

    def history(self, user: str) -> list[dict]:
        """Give all that a reader has read, oldest first."""
        reads = self.view.rows("reads", ["article_id", "read_at", "recency"], "user_id", [user])
        return sorted(reads, key=lambda read: -read["recency"])

    def recommended(self, user: str) -> list[dict]:
        """Give a reader's own list, or else what is trending and new to them."""
        columns = ["rank", "article_id", "score", "reason"]
        rows = self.view.rows("recommendations", columns, "user_id", [user])
        if rows or "trending" not in self.view:
            return sorted(rows, key=lambda row: row["rank"])
        trending = self.view.read("trending").sort_by("rank").to_pylist()
        read = [row["article_id"] for row in self.history(user)]
        group = self._groups(read + [row["article_id"] for row in trending])
        seen = {group[article] for article in read}
        unread = [row for row in trending if group[row["article_id"]] not in seen]
        return [{**row, "rank": n, "reason": TRENDING_REASON} for n, row in enumerate(unread, 1)]

    def similar(self, article: str, k: int) -> list[dict]:
        """Give the closest articles by their vectors or, without one, those read after it."""
        scores = self._cosines(article) or self._covisited(article)
        if scores is None:
            raise InputError(f"Article {article} has no text and no covisits in this release.")
        ids = scores["article_id"]
        scores = scores.filter(self.view.were_public(ids) & self.view.standings.are_public(ids))
        if "blocked" in self.view:
            barred = self.view.read("blocked")["article_id"]
            scores = scores.filter(pc.invert(pc.is_in(scores["article_id"], barred)))
        scores = scores.sort_by([("score", "descending"), ("article_id", "ascending")])
        group = self._groups([article, *scores["article_id"].to_pylist()])
        listed, rows = {group[article]}, list[dict]()
        for row in (row for batch in scores.to_batches(256) for row in batch.to_pylist()):
            if len(rows) == k:
                break
            if group[row["article_id"]] not in listed:
                listed.add(group[row["article_id"]])
                rows.append({"rank": len(rows) + 1, **row})
        return rows

    def described(self, rows: list[dict]) -> list[dict]:
        """Add what the catalogue says of each row's article, unless that `is_hidden`."""
        fields, ids = ["headline", "url", "categories"], [row["article_id"] for row in rows]
        public = self.public(ids, fields)
        hidden = set(compress(ids, ~self.view.standings.are_public(ids)))
        catalogue = self.view.standings.table()["article_id"]
        hidden &= set(compress(ids, positions(pa.array(ids, pa.string()), catalogue) >= 0))
        return [
            {**dict.fromkeys(fields), **row, **public.get(name, {}), "is_hidden": name in hidden}
            for name, row in zip(ids, rows, strict=True)
        ]

    def public(self, articles: list[str], fields: list[str]) -> dict[str, dict]:
        """Give some fields of those of the articles that anyone may see, by id."""
        ids = list(compress(articles, self.view.standings.are_public(articles)))
        return {r["article_id"]: r for r in self.view.rows("articles", fields, "article_id", ids)}

    def sample_reader(self) -> str | None:
        """Give a reader whose list is worth a look."""
        return next(iter(self.sample_readers(0.75)), None)

    def sample_readers(self, *quantiles: float) -> list[str]:
        """Give the readers at these quantiles of reading, among the first active ones stored."""
        if "recommendations" not in self.view or "histories" not in self.view:
            return []
        histories = self.view.version("histories")
        for batch in self.view.warehouse.batches(histories, ["user_id", "clicks", "active"]):
            readers = batch.filter(batch["active"]).sort_by(
                [("clicks", "ascending"), ("user_id", "ascending")]
            )
            if len(readers):
                return [readers["user_id"][int(len(readers) * q)].as_py() for q in quantiles]
        return []

    def _groups(self, articles: list[str]) -> dict[str, str]:
        rows = self.view.rows("duplicates", ["canonical_id"], "article_id", articles)
        return {a: a for a in articles} | {row["article_id"]: row["canonical_id"] for row in rows}

    def _cosines(self, article: str) -> pa.Table | None:
        own = self.view.rows("article_vectors", ["vector"], "article_id", [article])
        if not own or not any(own[0]["vector"]):
            return None
        vector, parts = np.array(own[0]["vector"], np.float32), []
        for batch in self.view.warehouse.batches(self.view.version("article_vectors")):
            others = to_matrix(batch["vector"])
            lengths = np.maximum(np.linalg.norm(others, axis=1) * np.linalg.norm(vector), 1e-12)
            parts.append(
                pa.table({"article_id": batch["article_id"], "score": others @ vector / lengths})
            )
        return pa.concat_tables(parts)

    def _covisited(self, article: str) -> pa.Table | None:
        if "covisits" not in self.view:
            return None
        edges = self.view.read("covisits", where=pc.field("from_id") == article)
        shares = pc.divide(edges["weight"], pc.sum(edges["weight"]))
        return pa.table({"article_id": edges["to_id"], "score": shares}) if len(edges) else None
