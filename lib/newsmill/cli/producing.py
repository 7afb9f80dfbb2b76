"""`newsmill produce`."""

import signal
import threading
from argparse import Namespace
from pathlib import Path

from newsmill.cli.options import opened, settings_of
from newsmill.cli.words import warehouse_of
from newsmill.errors import InputError, NewsmillError
from newsmill.inputs.fetching.settings import FetchSettings
from newsmill.inputs.settings import InputSettings
from newsmill.plurals import counted
from newsmill.queues.cluster import NEWS, Cluster
from newsmill.queues.settings import KafkaSettings
from newsmill.releases.formatting import printable
from newsmill.settings import Settings
from newsmill.streaming.producers import feeds, mailboxes, networks
from newsmill.streaming.producers.clients import Clients
from newsmill.streaming.producers.folders import WatchedFolder
from newsmill.streaming.producers.settings import ProduceSettings
from newsmill.streaming.producers.source import Source
from newsmill.streaming.producers.timelines import Network, Timeline
from newsmill.streaming.producers.watching import Watcher
from newsmill.warehouse.store import MARKER

_printing = threading.Lock()


def produce(arguments: Namespace) -> None:
    # The topics' prefix is among the settings that a warehouse keeps.
    has_warehouse = arguments.warehouse or Path(warehouse_of(arguments), MARKER).exists()
    settings = opened(arguments, create=False)[1] if has_warehouse else settings_of(arguments)
    if not (sources := _sources(arguments, settings)):
        raise InputError(
            "Name a source with --feeds, --folder, --mailbox, --mastodon, --bluesky or --x."
        )
    cluster = Cluster(arguments.kafka, settings[KafkaSettings])
    watcher = Watcher(cluster, arguments.positions, _report)
    if not arguments.once:
        signal.signal(signal.SIGTERM, lambda *_: watcher.stopping.set())
        _report(f"Sending to the topic {cluster.name(NEWS)}. Ctrl-C stops it.")
    if (failed := watcher.run(sources, arguments.once)) and arguments.once:
        raise NewsmillError(
            f"{failed} of {counted(len(sources), 'source')} failed. Running again resumes."
        )


def _sources(arguments: Namespace, settings: Settings) -> list[Source]:
    own = settings[ProduceSettings]
    clients = Clients(settings[FetchSettings], own.feed_seconds)
    social: list[Network] = [
        *(networks.Mastodon(address, clients) for address in arguments.mastodon),
        *(networks.Bluesky(name, own.bluesky_url, clients) for name in arguments.bluesky),
        *(networks.X(query, own.x_url, clients.settings) for query in arguments.x),
    ]
    return [
        *(feed for path in arguments.feeds for feed in feeds.listed(path, clients, own)),
        *(WatchedFolder(address, own, arguments.positions) for address in arguments.folder),
        *mailboxes.listed(arguments.mailbox, arguments.sender, own, settings[InputSettings]),
        *(Timeline(network, own) for network in social),
    ]


def _report(line: str) -> None:
    with _printing:
        print(printable(line), flush=True)
