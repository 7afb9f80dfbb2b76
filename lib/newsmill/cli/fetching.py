"""`newsmill fetch`."""

from argparse import Namespace

from newsmill.cli.options import settings_of
from newsmill.cli.words import command_line
from newsmill.inputs.fetching.fetch import fetch as download
from newsmill.inputs.fetching.settings import FetchSettings
from newsmill.releases.formatting import printable


def fetch(arguments: Namespace) -> None:
    settings = settings_of(arguments)[FetchSettings]
    counts = download(
        arguments.feeds, arguments.folder, settings, lambda line: print(printable(line), flush=True)
    )
    print("\n" + ", ".join(f"{name}: {count:,}" for name, count in counts.items()))
    print(f"  {command_line(arguments, 'run', '--articles', str(arguments.folder))}")
