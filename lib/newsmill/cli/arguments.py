"""The command line's grammar. Nothing heavy is imported, so that --help answers at once."""

import re
import sys
from argparse import ArgumentParser, Namespace
from importlib.metadata import version
from pathlib import Path

from newsmill.cli import decision_arguments, flags, produce_arguments

DESCRIPTION = "Turn a newsroom's articles and click logs into a ranked list for every reader."
EPILOG = (
    "Exit status: 0 done, 1 failed, 2 bad usage or input, 3 held back by the gate. "
    "Start with: newsmill demo"
)
# What a command's own --help says after its summary.
DETAILS = {
    "demo": "The wire comes with its own encyclopedia, topic tree and thesaurus.",
    "run": "It trains the models, evaluates them, writes a report, and publishes a release unless "
    "the gate objects. A missing input switches off what depends on it, and the run says so: "
    "clicks without text get the collaborative signals, and articles without readers get only "
    "the trending list.",
    "refresh": "It uses the current release's models and settings.",
    "inspect": "It prints the format, which column became which field, the time zone, a few rows "
    "and what would be rejected. It needs no Java. The exit status is 2 if a run would refuse "
    "what was read.",
    "compare": "All are scored on one split of the log.",
    "tune": "It chooses on one stretch of the log, and compares the best settings with the current "
    "ones on a later stretch. Running it again resumes it. It needs the extra tune.",
    "export": "In CSV, a list is a JSON array, and text that a spreadsheet would run as a formula "
    "gets a leading apostrophe, unless it is a plain id such as -Nq3xT. Parquet and JSON Lines "
    "hold the values unchanged.",
    "rank": "It writes impression_id, article_id and score. Only the order within an impression "
    "means something.",
    "serve": "It also shows a front page and a newsroom page for editors.",
    "produce": "Each source's flag may be repeated. It needs no warehouse and no Java.",
    "stream": "It creates the topics, and runs until it is stopped. Start it again, here or on "
    "other machines, to share the work. It needs the extra kafka.",
    "statistics": "It runs Spark Structured Streaming until stopped. It needs the extra kafka.",
    "pin": "It never overrides a takedown, an embargo, a rule, a filter or what a reader has read.",
    "undo": "It records a new decision. A cancellation can't be undone.",
    "withdraw": "It needs no Java, and waits for no job. Only restore brings an article back.",
    "contest": "Without --candidate or --release, the challenger is the current release with the "
    "settings of --conf and --set.",
    "status": "It also verifies the stored files.",
    "clean": "It also erases the texts of cancelled articles.",
    "doctor": "It tries Java, Spark, LightGBM, TensorFlow, Petastorm and Horovod.",
}


def grammar() -> ArgumentParser:
    """Give the parser of all commands. docs/reference/commands.md is generated from its texts."""
    parser = ArgumentParser("newsmill", description=DESCRIPTION, epilog=EPILOG, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"newsmill {version('newsmill')}")
    flags.add_shared(parser, "first_")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}.\n{DETAILS.get(name, '')}".strip()
        own = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        flags.add_shared(own)
        return own

    command("demo", "generate a small wire and its readers in ./demo-warehouse, then run")
    run = command("run", "store the inputs, build what is out of date, and publish")
    flags.add_inputs(run)
    flags.add_force(run)
    run.add_argument(
        "--candidate",
        action="store_true",
        help="build and evaluate, but don't publish",
    )
    flags.add_name(run)
    refresh = command("refresh", "store the inputs, and publish fresh lists without training")
    flags.add_inputs(refresh, synthetic=False)
    flags.add_name(refresh)

    build = command("build", "build one table and what it needs, and publish nothing")
    choice = build.add_mutually_exclusive_group(required=True)
    choice.add_argument("table", nargs="?", metavar="TABLE", help="the table to build")
    choice.add_argument("--list", action="store_true", help="list the tables and their jobs")
    flags.add_inputs(build)

    flags.add_inspection(command("inspect", "show how an input would be read, and store nothing"))

    rank = command("rank", "score every article of the shown lists in a log, and store nothing")
    rank.add_argument(
        "--impressions",
        action="append",
        required=True,
        metavar="PATH",
        help="a file, folder, glob or archive of shown lists; may be repeated",
    )
    rank.add_argument(
        "--out", required=True, metavar="FILE", help="a .parquet, .csv or .jsonl file"
    )

    compare = command("compare", "score the user models, or settings files; publish nothing")
    compare.add_argument(
        "files", nargs="*", metavar="FILE", help="TOML files; each is compared with the first"
    )
    flags.add_inputs(compare)
    flags.add_tuning(command("tune", "search for better settings with Optuna; publish nothing"))

    export = command("export", "write a published table as one file")
    export.add_argument("table", metavar="TABLE", help="one of those that build --list names")
    export.add_argument("file", metavar="FILE", help="a .parquet, .csv or .jsonl file")
    which = export.add_mutually_exclusive_group()
    which.add_argument("--latest", action="store_true", help="the newest built, published or not")
    which.add_argument(
        "--release", type=int, metavar="N", help="an older release, with today's takedowns"
    )

    show = command("show", "print a reader's history and list, with reasons")
    show.add_argument("user", metavar="USER", help="the reader's id")
    flags.add_query(
        command("search", "find published articles by their words, entity, topic and date")
    )
    flags.add_serving(
        command("serve", "answer a site's requests over HTTP, with every click counted")
    )
    flags.add_streaming(
        command("stream", "clean, analyse, store and index the articles that arrive in Kafka")
    )
    flags.add_kafka(
        command("statistics", "count Kafka's clicks, articles and lag, for the newsroom page")
    )
    fetch = command("fetch", "download feeds and their pages into a folder, for --articles")
    fetch.add_argument(
        "feeds", type=Path, metavar="FEEDS", help="a file of feeds' addresses, one to a line"
    )
    fetch.add_argument(
        "folder",
        type=Path,
        nargs="?",
        default=Path("fetched"),
        metavar="FOLDER",
        help="where to (default: ./fetched)",
    )
    produce_arguments.add(
        command("produce", "watch feeds, folders, mail and social posts, and send them to Kafka")
    )
    decision_arguments.add_commands(command)
    status = command("status", "print the releases, their freshness, and where tables came from")
    status.add_argument("--json", action="store_true", help="print the condition as JSON")
    status.add_argument(
        "--check",
        action="store_true",
        help="exit with 1 on a problem, such as stale lists or a damaged file",
    )
    publish = command("publish", "publish fresh lists from a candidate's models and settings")
    publish.add_argument(
        "candidate", nargs="?", type=int, metavar="N", help="its number (default: the newest)"
    )
    publish.add_argument("--force", action="store_true", help="even if the gate objected to it")
    flags.add_contest(
        command("contest", "try a challenger against the current lists on live readers")
    )
    rollback = command("rollback", "publish fresh lists from earlier models")
    rollback.add_argument(
        "--to",
        type=int,
        metavar="RELEASE",
        help="a release's number (default: the one before the current models)",
    )
    clean = command("clean", "remove what no kept release uses, and clicks past their retention")
    clean.add_argument(
        "--keep",
        type=int,
        default=3,
        metavar="N",
        help="keep the N newest releases, and one with each of the N newest models (default: 3)",
    )
    clean.add_argument(
        "--drop-damaged",
        action="store_true",
        help="give up stored inputs that are damaged, so that their source files are read again",
    )
    flags.add_wait(clean)
    forget = command("forget", "remove readers from every stored version, and keep them out")
    forget.add_argument("users", nargs="*", metavar="USER", help="the readers' ids")
    forget.add_argument(
        "--from",
        dest="files",
        metavar="FILE",
        action="append",
        default=[],
        help="a file with one id to a line, or a CSV file with a user_id column; may be repeated",
    )
    forget.add_argument(
        "--requested",
        action="store_true",
        help="erase the readers of DELETE /users/{id}, as a server does by itself",
    )
    flags.add_wait(forget)
    access = command("export-reader", "write all that is stored about a reader, as JSON")
    access.add_argument("user", metavar="ID", help="the reader's id")
    access.add_argument("file", metavar="FILE", help="a .json file")
    command("doctor", "check that this machine can run newsmill")

    return parser


def _with_exclusions(words: list[str]) -> list[str]:
    """Keep a search's `-war` from being read as `-w ar`. To argparse, no option has a space."""
    start = words.index("search") if "search" in words else len(words)
    is_exclusion = re.compile(r"-(?!k\d+$)[^\W\d_][\w'’*-]+").fullmatch
    return words[:start] + [f" {word}" if is_exclusion(word) else word for word in words[start:]]


def parse(words: list[str] | None) -> Namespace:
    arguments = grammar().parse_args(_with_exclusions(sys.argv[1:] if words is None else words))
    arguments.warehouse = arguments.warehouse or arguments.first_warehouse
    arguments.conf = arguments.first_conf + arguments.conf
    arguments.set = arguments.first_set + arguments.set
    return arguments
