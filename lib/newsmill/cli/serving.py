"""The command `serve`."""

import gc
import logging
import os
import resource
import socket
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvicorn
from fastapi import FastAPI
from pydantic import ValidationError
from threadpoolctl import threadpool_limits

from newsmill import memory
from newsmill.cli.words import warehouse_of
from newsmill.errors import InputError
from newsmill.inputs.fetching.loopback import is_loopback
from newsmill.plugins.loading import PluginSignalSettings, prepare_signals
from newsmill.queues.cluster import Cluster
from newsmill.queues.settings import KafkaSettings
from newsmill.ranking.steering.exploration import ExplorationSettings
from newsmill.releases.delivery.settings import PASSWORD_VARIABLE, DeliverySettings
from newsmill.releases.formatting import moment
from newsmill.releases.upkeep import stored_settings
from newsmill.serving.http import tokens
from newsmill.serving.http.app import create_app
from newsmill.serving.http.connection import Connection
from newsmill.serving.http.websocket import MAX_RECEIVED_BYTES, WebSocketConnection
from newsmill.serving.loading import Loader
from newsmill.serving.service import Service, log
from newsmill.serving.settings import ServeSettings
from newsmill.serving.stores.valkey_store import ValkeyStore
from newsmill.serving.workers.peers import Peers
from newsmill.serving.workers.supervisor import Supervisor
from newsmill.settings import Settings
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.records import Release, Run
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import current_release

# After a signal to stop, requests in progress have this long.
SHUTDOWN_SECONDS = 10
SECTIONS = ServeSettings, ExplorationSettings, DeliverySettings, KafkaSettings, PluginSignalSettings


def serve(arguments: Namespace) -> None:
    if arguments.workers < 1:
        raise InputError(f"--workers {arguments.workers}: give 1 or more.")
    if arguments.workers > 1:
        _supervise(arguments)
        return
    # The modules stay. Without this, each full collection would go through them and stall requests.
    gc.freeze()
    run(*prepared(arguments))


def prepared(arguments: Namespace) -> tuple[FastAPI, socket.socket]:
    """Validate the arguments, then load the release. Return the app and its listening socket."""
    load = _checked(arguments)
    listener = _bound(arguments.host, arguments.port)
    app = load(None)
    listener.listen()
    _announce(app.state.service.server_state.release, listener)
    return app, listener


def work(arguments: Namespace, listener: socket.socket, peers: Peers) -> None:
    """Serve as one of several workers."""
    gc.freeze()
    run(_checked(arguments)(peers), listener)


def _supervise(arguments: Namespace) -> None:
    _checked(arguments)
    release = current_release(Warehouse(warehouse_of(arguments)), "serve")
    listener = _bound(arguments.host, arguments.port)
    supervisor = Supervisor(arguments.workers, listener, "newsmill.cli.serving_worker", arguments)
    supervisor.run(partial(_announce, release, listener, f" with {arguments.workers} workers"))
    log.info("Stopped.")


def _checked(arguments: Namespace) -> Callable[[Peers | None], FastAPI]:
    """Set the process up and validate the arguments. Give the function that loads the release."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)
    memory.share_one_allocator()
    # Every file of `histories` stays open, and a large site has more than the usual limit allows.
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    known, warehouse = _tokens(arguments.host), Warehouse(warehouse_of(arguments))

    settings = _own_settings(arguments, warehouse.runs.get(current_release(warehouse, "serve").run))
    own, store = settings[ServeSettings], _store(arguments.store, settings[DeliverySettings])
    own.check_rankers(settings[PluginSignalSettings].code or ())
    kafka = Cluster(arguments.kafka, settings[KafkaSettings]) if arguments.kafka else None
    spool = _spool(arguments.spool, warehouse)

    def load(peers: Peers | None) -> FastAPI:
        loader = Loader(warehouse, store, spool, peers)
        service = Service(loader, settings[ExplorationSettings], own.interleave, kafka)
        return create_app(service, own, known)

    return load


def _announce(release: Release, listener: socket.socket, manner: str = "") -> None:
    host, port = listener.getsockname()[:2]
    address = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    log.info(
        f"Serving release {release.number}, as of {moment(release.until)},{manner} at {address}"
    )


def run(app: FastAPI, listener: socket.socket) -> None:
    # Releases load in a background thread. A request may wait this long each time it yields the
    # GIL.
    sys.setswitchinterval(0.0002)
    # A request's products are tiny, and on busy cores a second thread takes milliseconds to wake.
    threadpool_limits(1, "blas")
    try:
        uvicorn.Server(uvicorn_config(app)).run([listener])
    except KeyboardInterrupt:
        log.info("Stopped.")


def uvicorn_config(app: FastAPI) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=Connection,
        ws=WebSocketConnection,
        ws_max_size=MAX_RECEIVED_BYTES,
        ws_per_message_deflate=False,
        log_level="warning",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        server_header=False,
    )


def _tokens(host: str) -> list[tokens.Token]:
    if not (found := tokens.read(os.environ)) and not is_loopback(host):
        raise InputError(
            f"--host {host} is open to others. Set {tokens.TOKEN_VARIABLE} to {tokens.MAKE_SECRET}"
        )
    return found


def _own_settings(arguments: Namespace, run: Run) -> Settings:
    if not arguments.conf and not arguments.set:
        return stored_settings.sections_of(run, SECTIONS)
    # This imports every job, which takes as long as the rest of a start.
    from newsmill.cli.options import settings_of

    settings = settings_of(arguments, stored_settings.of_run(run))
    for name in (assignment.partition("=")[0].strip() for assignment in arguments.set):
        if (
            not name.startswith(("serve.", "exploration.", "kafka.", "plugins."))
            and name != "delivery.valkey_prefix"
        ):
            raise InputError(
                f"--set {name}: the server ranks with the release's settings. Give this to "
                "newsmill refresh or run, and the server will follow."
            )
    prepare_signals(settings)
    return settings


def _store(url: str | None, delivery: DeliverySettings) -> ValkeyStore | None:
    if not url:
        return None
    try:
        DeliverySettings(valkey_url=url)
    except ValidationError:
        raise InputError(
            "--store: write it as valkey://HOST:PORT/DB, valkeys://HOST:PORT/DB for TLS, or "
            f"unix:///PATH. A password goes in the variable {PASSWORD_VARIABLE}."
        ) from None
    return ValkeyStore(url, os.environ.get(PASSWORD_VARIABLE) or None, delivery.valkey_prefix)


def _spool(folder: str | None, warehouse: Warehouse) -> Folder | None:
    if not folder and not warehouse.root.is_local:
        raise InputError(
            f"{warehouse.root.address} can't be appended to. Give --spool a folder on a disk that "
            "outlasts the server, where events wait until they are uploaded."
        )
    return Folder.at(folder) if folder else None


def _bound(host: str, port: int) -> socket.socket:
    try:
        if not 0 <= port < 65_536:
            raise OSError(0, "a port is a number up to 65535")
        addresses = socket.getaddrinfo(host, port, 0, socket.SOCK_STREAM)
        family, kind, protocol, _, address = addresses[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "that is no host's name"
        raise InputError(
            f"Can't listen on {host}, port {port}: {cause}. Change --host or --port."
        ) from None
    return listener
