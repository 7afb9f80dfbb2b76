"""The grammar of the commands that make and show editors' decisions."""

from argparse import ArgumentParser
from collections.abc import Callable


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    pin = command("pin", "hold an article at a position of the lists, for a time")
    pin.add_argument("article", metavar="ID_OR_URL", help="the article")
    pin.add_argument(
        "--position", type=int, default=1, metavar="N", help="its place in the list (default: 1)"
    )
    _add_end(pin, required=True)
    unpin = command("unpin", "remove a pin")
    unpin.add_argument("article", metavar="ID_OR_URL", help="the article")

    boost = command("boost", "raise or lower the articles that have a label")
    unboost = command("unboost", "remove a boost")
    for own in (boost, unboost):
        own.add_argument("label", metavar="FIELD:VALUE", help="a label, such as category:sport")
    boost.add_argument(
        "--factor",
        type=float,
        required=True,
        metavar="X",
        help="it divides their rank: 3 takes the 9th to 3rd, and 0.5 takes the 2nd to 4th",
    )
    _add_end(boost, required=False)

    withdraw = command("withdraw", "take articles out of all lists, search and pages, at once")
    restore = command("restore", "make withdrawn or withheld articles public again")
    for own in (withdraw, restore):
        own.add_argument("articles", nargs="+", metavar="ID_OR_URL", help="the articles")
    withdraw.add_argument(
        "--final", action="store_true", help="cancel them for good, and let clean erase their text"
    )

    add = command("decisions", "print the pins, boosts and takedowns in force").add_argument
    add("--all", action="store_true", help="also those that have ended, or were removed or undone")
    add("--article", metavar="ID_OR_URL", help="all decisions about this article, and no others")
    add("--json", action="store_true", help="print JSON, one decision to a line")
    undo = command("undo", "bring back what held before a decision")
    undo.add_argument(
        "number", type=int, metavar="NUMBER", help="as the command decisions prints it"
    )

    for own in (pin, unpin, boost, unboost):
        own.add_argument("--placement", metavar="NAME", help="the placement (default: all lists)")
    for own in (pin, unpin, boost, unboost, withdraw, restore, undo):
        own.add_argument("--why", metavar="TEXT", help="the reason, for the log")
        own.add_argument("--who", metavar="NAME", help="who decides (default: your login name)")


def _add_end(parser: ArgumentParser, required: bool) -> None:
    add = parser.add_mutually_exclusive_group(required=required).add_argument
    add("--until", metavar="TIME", help="its end, in ISO 8601; without a zone, in inputs.timezone")
    add("--hours", type=float, metavar="N", help="its end, in hours from now")
