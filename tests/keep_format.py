"""Write a tiny warehouse with every kind of record and model: keep_format.py ARCHIVE.

Run it for each new format, and under a further name when a format gains new kinds of files. An
archive that has been released is never written again.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

import newsmill
from dumps import dump, page
from live_site import Site, click, shown
from newsmill.cli.app import main
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View

NOW = datetime(2025, 3, 10, 12, tzinfo=UTC)
TINY = {
    "autoencoder.dimensions": 4,
    "autoencoder.max_steps": 20,
    "user_model.units": 4,
    "user_model.max_steps": 20,
    "plsi.classes": 2,
    "plsi.iterations": 2,
    "blend.moments": 10,
    "blend.min_requests": 10,
    "blend.trees": 3,
    "evaluation.moments": 2,
    "relevance.targets": ["Brimdale"],
    "inputs.article_attributes": ["paid"],
    "placements.letter": {"length": 3, "audience": ["letter:true"], "without": ["paid:true"]},
}
TOWNS = {"Brimdale": "good", "Corvale": "bad"}


def digest(frame, columns):
    rows = json.loads(frame[columns].to_json(orient="values", date_format="iso"))
    return hashlib.sha256(json.dumps(sorted(map(json.dumps, rows))).encode()).hexdigest()


def write(path, rows):
    path.write_text("\n".join(json.dumps(row, default=datetime.isoformat) for row in rows))
    return path


def story(number, rng):
    words = " ".join(f"word{chr(97 + n)}" for n in rng.integers(20, size=30) + 6 * (number % 2))
    town, news = list(TOWNS.items())[number % 2]
    return {
        "id": f"a{number}",
        "published_at": NOW - timedelta(hours=30, minutes=number),
        "headline": f"Story {number}",
        "category": f"section-{number % 2}",
        "language": "en",
        "paid": number % 3 == 0,
        "body": f"{town} has {news} news. It is {words}.",
    }


def resources(folder):
    pages = [page(f"{town} {n}", f"A day in [[{town}]].") for town in TOWNS for n in range(5)]
    (folder / "dump.xml").write_bytes(dump(*pages))
    tree = [{"qcode": f"medtop:0{n}000000", "en": town} for n, town in enumerate(TOWNS, 1)]
    (folder / "tree.json").write_text(json.dumps(tree))
    (folder / "overrides.csv").write_text("topic,entity\nCorvale,Corvale 1\n")
    pairs = {"good": "splendid", "splendid": "fair", "fair": "poor", "poor": "dire", "dire": "bad"}
    entries = [
        {"word": word, "lang_code": "en", "pos": "adj", "synonyms": [{"word": other}]}
        for word, other in pairs.items()
    ]
    return {
        "wikipedia": folder / "dump.xml",
        "topic_tree": folder / "tree.json",
        "topic_overrides": folder / "overrides.csv",
        "thesaurus": write(folder / "thesaurus.jsonl", entries),
    }


def build(folder):
    rng, warehouse = np.random.default_rng(1), folder / "kept/warehouse"
    wire = write(folder / "wire.jsonl", [story(number, rng) for number in range(40)])
    clicks = [
        {"user_id": f"u{user}", "article_id": f"a{2 * n + user % 2}", "clicked_at": NOW - age}
        for user in range(100)
        for n in rng.choice(20, 11, replace=False)
        for age in [timedelta(minutes=int(rng.integers(1, 1440)))]
    ]
    clicks[-1] |= {"anonymous_id": "browser", "dwell_seconds": 3}
    log = write(folder / "clicks.jsonl", clicks)
    readers = write(folder / "readers.jsonl", [{"user_id": "u1", "letter": True}])
    inputs = {"articles": wire, "clicks": log, "readers": readers, **resources(folder)}
    newsmill.run(warehouse, until=NOW, settings=TINY, **inputs)
    main(["forget", "u0", "-w", str(warehouse)])
    takedown = write(folder / "late.jsonl", [{"id": "a1", "status": "canceled", "updated_at": NOW}])
    with Site(Warehouse(warehouse), folder) as site:
        server = site.serve()
        # The refresh takes in the first event. The others are in the log alone.
        quoted = {"request_id": server.answer("early")["request_id"]}
        server.post("clicks", click("early", "a2", -1) | quoted)
        newsmill.refresh(warehouse, articles=takedown)
        server.post("clicks", click("late", "a3", 1))
        server.post("impressions", shown("late", ["a5", "a7"], 1, clicked=["a5"]))
        posted = {"article_id": "posted", "headline": "Ferry sails", "published_at": NOW}
        server.post("articles", posted | {"updated_at": NOW})
        server.send("users/late/aliases", {"alias": "phone"}).raise_for_status()
        stated = {"attributes": {"letter": True}}
        server.client.put("/users/late", json=stated).raise_for_status()
        steering = {"placement": "letter", "who": "night desk"}
        pin = {"position": 2, "until": "2199-01-01T00:00:00Z", **steering}
        server.client.put("/pins/a4", json=pin).raise_for_status()
        server.client.put("/boosts/id:a5", json={"factor": 2, **steering}).raise_for_status()
    main(["withdraw", "a38", "-w", str(warehouse)])
    main(["clean", "-w", str(warehouse)])
    with Site(Warehouse(warehouse), folder) as site:
        site.serve().save()
    shutil.rmtree(warehouse / "logs")

    expected, release = {}, Warehouse(warehouse).releases.last()
    for name in release.tables:
        if not {path.suffix for path in warehouse.glob(f"data/{name}/*/*")} & {".npz", ".sqlite"}:
            frame = View(Warehouse(warehouse), release).read(name).to_pandas()
            expected[name] = {"columns": list(frame), "digest": digest(frame, list(frame))}
    (folder / "kept/expected.json").write_text(json.dumps(expected, indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch))
        shutil.make_archive(sys.argv[1].removesuffix(".tar.gz"), "gztar", Path(scratch, "kept"))
