"""Groups of flags, for the commands and for the scripts in jobs/."""

from argparse import ArgumentParser
from pathlib import Path

INPUT = "a file, folder, glob, archive or table:NAME of {}; may be repeated"


def add_shared(parser: ArgumentParser, prefix: str = "") -> None:
    add = parser.add_argument
    add(
        "-w",
        "--warehouse",
        dest=f"{prefix}warehouse",
        metavar="FOLDER",
        help="where inputs, models and lists are kept (default: ./warehouse)",
    )
    repeated: dict = {"action": "append", "default": []}
    add(
        "--conf",
        dest=f"{prefix}conf",
        metavar="FILE",
        help="a TOML file of settings; may be repeated",
        **repeated,
    )
    add(
        "--set",
        dest=f"{prefix}set",
        metavar="SECTION.KEY=VALUE",
        help="one setting, laid over the files; may be repeated",
        **repeated,
    )


def add_inputs(parser: ArgumentParser, synthetic: bool = True) -> None:
    for kind, what in [
        ("articles", "articles"),
        ("clicks", "clicks"),
        ("impressions", "shown lists"),
        ("published", "clients' articles, whose sources in the wire count as their clicks"),
        ("readers", "readers' attributes"),
        ("article-vectors", "articles' vectors from elsewhere, to use in place of an encoder's"),
    ]:
        parser.add_argument(
            f"--{kind}", action="append", default=[], metavar="PATH", help=INPUT.format(what)
        )
    parser.add_argument(
        "--reread",
        action="append",
        default=[],
        metavar="PATH",
        help="a stored input to read again, in place of what it gave; may be repeated",
    )
    for kind, what in [
        ("wikipedia", "a MediaWiki XML dump, for entities"),
        ("topic-tree", "IPTC's Media Topics, as JSON"),
        ("topic-overrides", "a CSV file that gives topics their entities"),
        ("thesaurus", "Wiktionary, WordNet or OpenThesaurus, for sentiment"),
    ]:
        kept = f"{what}; may be repeated, and holds until another is given"
        parser.add_argument(f"--{kind}", action="append", default=[], metavar="PATH", help=kept)
    parser.add_argument(
        "--until",
        metavar="TIME",
        help="the run's now, exclusive, in ISO 8601 (default: the present, or an old log's end)",
    )
    if synthetic:
        parser.add_argument(
            "--synthetic-users",
            type=int,
            metavar="N",
            help="invent N readers from the articles' labels, where there are no clicks",
        )


def add_force(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--force",
        action="store_true",
        help="publish even if the gate objects, or if the current models are newer",
    )


def add_name(parser: ArgumentParser) -> None:
    parser.add_argument("--name", help="a name for the run, and for its file in summaries/")


def add_wait(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--wait",
        type=int,
        default=60,
        metavar="MINUTES",
        help="how long to wait for running jobs to end (default: 60)",
    )


def add_serving(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, default=8000, metavar="N", help="the port to listen on (default: 8000)")
    add(
        "--host",
        default="127.0.0.1",
        help="where to listen (default: 127.0.0.1). Any other needs an API token",
    )
    add(
        "--workers",
        type=int,
        default=1,
        metavar="N",
        help="how many processes share the port, each with a core and the state (default: 1)",
    )
    add(
        "--store",
        metavar="URL",
        help="Valkey or Redis, which passes events between several servers (default: none)",
    )
    add(
        "--kafka",
        metavar="HOST:PORT",
        help="Kafka's brokers, through which servers and the site pass events (default: none)",
    )
    add(
        "--spool",
        metavar="FOLDER",
        help="a local folder where events wait to be uploaded to an s3:// or hdfs:// warehouse",
    )


def add_kafka(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--kafka", required=True, metavar="HOST:PORT", help="a broker, or several with commas"
    )


def add_streaming(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "stages",
        nargs="*",
        metavar="STAGE",
        help="cleaner, annotator, persister or indexer (default: all)",
    )
    add_kafka(parser)
    add(
        "--replay-from",
        metavar="TIME",
        help="first go back to the messages that Kafka took from then on, in ISO 8601",
    )


def add_contest(parser: ArgumentParser) -> None:
    add, rival = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    actions = ["show", "start", "stop"]
    add(
        "action", nargs="?", choices=actions, metavar="ACTION", help="start, stop or show (default)"
    )
    rival("--candidate", type=int, metavar="N", help="the challenger is this candidate")
    rival("--release", type=int, metavar="N", help="the challenger is this earlier release")
    add("--split", action="store_true", default=None, help="give each reader one arm, not a mix")
    add("--hours", type=float, metavar="H", help="a split counts a reader so long (default: 24)")
    add("--json", action="store_true", help="print the results as JSON")


def add_inspection(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", help="a file, folder, glob, archive or Delta folder")
    add(
        "--as",
        dest="kind",
        choices=["articles", "clicks", "impressions", "readers", "article-vectors"],
        metavar="KIND",
        help="articles, clicks or impressions (default: what each file seems to hold), readers "
        "or article-vectors",
    )
    add("--all", action="store_true", help="read everything, not only the start of the first files")


def add_tuning(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("space", metavar="SPACE", help="a TOML file with lines such as plsi.classes = [8, 16, 32]")
    add(
        "--trials",
        type=int,
        default=20,
        metavar="N",
        help="how many in all, with the current settings and those already done (default: 20)",
    )
    add(
        "--metric",
        metavar="NAME",
        help="the score to raise, such as 'impressions auc' (default: 'next click ndcg@10')",
    )
    add(
        "--out",
        type=Path,
        default=Path("best.toml"),
        metavar="FILE",
        help="where the best settings go (default: ./best.toml)",
    )
    add_inputs(parser)


def add_query(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "query",
        nargs="*",
        metavar="QUERY",
        help='words, "phrases", this OR that, -word and prefix*',
    )
    add(
        "--entity",
        action="append",
        metavar="TITLE",
        help="only articles about this Wikipedia title; may be repeated",
    )
    add(
        "--topic",
        action="append",
        metavar="NAME",
        help="only those with this topic, category or subject; may be repeated",
    )
    add("--since", metavar="TIME", help="only those published from then on, in ISO 8601")
    add("--until", metavar="TIME", help="only those published before then")
    add("-k", type=int, default=10, metavar="N", help="how many to print (default: 10)")
