"""From a release and the log to the server's state. It is slow, so it runs beside the requests."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from newsmill import memory
from newsmill.errors import PluginError
from newsmill.plugins.loading import PluginSignalSettings, recorded_signals
from newsmill.ranking.articles import Articles
from newsmill.ranking.candidates import CandidateSettings, Chooser, Moment
from newsmill.ranking.state.article_counts import ArticleCounts
from newsmill.ranking.state.histories import EVENT, HOUR, Histories
from newsmill.ranking.state.live_vectors import LiveVectors
from newsmill.ranking.state.reader_table import ReaderTable
from newsmill.ranking.state.state import SECTIONS, State
from newsmill.ranking.steering import exploration
from newsmill.releases.upkeep import stored_settings
from newsmill.serving import checkpoints
from newsmill.serving.articles.texts import Analysed
from newsmill.serving.clock import wall
from newsmill.serving.events import numbered
from newsmill.serving.history_files import HistoryFiles
from newsmill.serving.lists import ListRequest
from newsmill.serving.published import Published
from newsmill.serving.server_state import ServerState
from newsmill.serving.stores.stream import EventStream
from newsmill.serving.stores.valkey_store import StoreDown, ValkeyStore
from newsmill.serving.workers.peers import Peers, WorkerStream
from newsmill.settings import Settings
from newsmill.warehouse.event_log import log_lines
from newsmill.warehouse.event_log.log_files import Chunk
from newsmill.warehouse.event_log.log_reader import LogReader
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.integrity.damage import DamagedFile
from newsmill.warehouse.markers import microseconds
from newsmill.warehouse.records import Contest, Release
from newsmill.warehouse.steering.labels import Label
from newsmill.warehouse.store import Warehouse
from newsmill.warehouse.view import View

# The log is replayed in batches of about so many bytes, or 100,000 clicks.
BATCH_BYTES = 8 * 2**20
FIRST_KINDS = ("articles", "aliases", "readers")


@dataclass(frozen=True)
class Loaded:
    server_state: ServerState
    stream: EventStream | WorkerStream | None

    def catch_up(self, chunks: list[Chunk]) -> None:
        """Apply these lines of the log, and what is new in the store."""
        if self.stream:
            # The service notices a fault, and the log has all that the store has.
            with suppress(StoreDown):
                self.stream.receive()
            while self.stream.received:
                chunk, features = self.stream.received.popleft()
                learn_features(self.server_state, features)
                chunks.append(chunk)
        for batch in batches(chunks, BATCH_BYTES):
            self.server_state.apply(batch)


@dataclass(frozen=True)
class Loader:
    warehouse: Warehouse
    store: ValkeyStore | None
    spool: Folder | None
    peers: Peers | None = None
    _files: HistoryFiles = field(default_factory=HistoryFiles)
    _challenger_files: HistoryFiles = field(default_factory=HistoryFiles)

    def load(self, release: Release) -> Loaded:
        contest, challenger = self._challenger(release)
        # A checkpoint has one arm alone, and both must start from the same place in the log.
        server_state = self._state(release, self._files, resumes=challenger is None)
        server_state.contest, server_state.challenger = contest, challenger
        if challenger:
            # A `forget` that has ended since the challenger was read calls for another load.
            server_state.published.erased = challenger.published.erased
        log = server_state.log
        loaded = Loaded(server_state, self._stream())
        loaded.catch_up(log.unread())
        _warm_up_counting(self.warehouse)
        for arm in server_state.arms:
            _warm_up_lists(arm)
        # What came meanwhile, so that little is left for the moment of the switch.
        loaded.catch_up(log.unread())
        server_state.read_standings()
        server_state.follow_standings()
        memory.release_unused()
        return loaded

    def _stream(self) -> EventStream | WorkerStream | None:
        if self.store:
            # Warehouses that share a store and a prefix have different secrets.
            return EventStream(self.store, self.warehouse.forgotten.digest("")[:16])
        return WorkerStream(self.peers) if self.peers else None

    def _challenger(self, release: Release) -> tuple[Contest | None, ServerState | None]:
        """A challenger that this server can't rank must not keep the release from being served."""
        if (challenge := release.challenge) and not challenge.is_paused:
            try:
                run = self.warehouse.runs.get(challenge.challenger.run)
                recorded_signals(stored_settings.sections_of(run, [PluginSignalSettings]))
                contest = self.warehouse.contests.get(challenge.contest)
                return contest, self._state(challenge.challenger, self._challenger_files, False)
            except (DamagedFile, PluginError) as error:
                logging.getLogger("newsmill.serve").error(
                    f"The challenger can't be loaded, so this server takes no part in contest "
                    f"{challenge.contest}. {error}"
                )
        self._challenger_files.close()
        return None, None

    def _state(self, release: Release, files: HistoryFiles, resumes: bool) -> ServerState:
        published = Published(self.warehouse, release)
        saved, until = checkpoints.read(published) if resumes else None, microseconds(release.until)
        state = saved.state if saved else State.load(published, published.settings, until)
        changed = state.readers.changed, state.identities.changed
        stored, state.identities, attributes = files.of(published)
        state.readers = ReaderTable(state.ids, stored)
        state.readers.preload()
        state.readers.changed, state.identities.changed = changed
        log = LogReader(self.warehouse, release, self.spool)
        server_state = ServerState(published, state, log, attributes)
        if saved:
            saved.restore(server_state)
        return server_state


def learn_features(server_state: ServerState, sent: bytes) -> None:
    """Keep the features that came with a message, unless another release's models gave them."""
    analysed = Analysed.model_validate_json(sent) if sent else None
    if analysed and analysed.release == server_state.release.number:
        server_state.article_index.features.update(analysed.features)


def batches(chunks: list[Chunk], batch_bytes: int) -> Iterator[list[Chunk]]:
    """Give all the lines of FIRST_KINDS, and then the others, roughly in the order of time."""
    yield [chunk for chunk in chunks if chunk.kind in FIRST_KINDS]
    batch: list[Chunk] = []
    size = 0
    others = (chunk for chunk in chunks if chunk.kind not in FIRST_KINDS)
    for chunk in sorted(others, key=lambda chunk: microseconds(log_lines.time_in(chunk.content))):
        batch.append(chunk)
        if (size := size + len(chunk.content)) >= batch_bytes:
            yield batch
            batch, size = [], 0
    yield batch


@cache
def _warm_up_counting(warehouse: Warehouse) -> None:
    """Count events in a state of their own, so that no request waits for numba to load."""
    view = View.of(warehouse, {})
    state = State(view, Settings(SECTIONS), 0)
    names = [str(number) for number in range(50)]
    state.ids.add([*names, "early", "late"])
    shown = {"user_id": "", "impression_id": "", "article_ids": names, "clicked": names}
    for at in (0, 10_000 * HOUR):
        state.apply(numbered([(at, shown | {"user_id": str(at)})], state), as_sent=True)
    state.apply(numbered([(0, {"user_id": "0", "article_id": "0", "dwell_seconds": 0})], state))
    # A pool of candidates takes in an article that is clicked later.
    chooser = Chooser(state[ArticleCounts], Articles(state.ids, view), CandidateSettings())
    for name in ("early", "late"):
        state.apply(numbered([(state.now, {"user_id": "0", "article_id": name})], state))
        chooser.choose(Moment.at(state.now))
    # A list needs this only once the live vectors have learned enough to give a reason.
    reader, article = np.zeros(1, np.int64), state.ids.add(["late"])
    state[LiveVectors].strongest_reads(state.readers.get(["0"]).reads, reader, article)
    # As a checkpoint does.
    state.save()


def _warm_up_lists(server_state: ServerState) -> None:
    """Make a reader's list, which loads numba's other functions and parses the blend's trees."""
    exploration.warm_up(articles := server_state.article_index)
    # Indexing a field takes a pass over all articles, which would hold up every request.
    fields = {boost.label.field for boost in articles.standings.steering.boosts}
    for name in fields.union(*(own.fields() for own in server_state.lists.placements.values())):
        articles.masks.labels.having(Label(name, ""))
    moment = Moment(server_state.clock.now, wall())
    # Several reads and a long list, so that some reason names a read.
    numbers = server_state.lists.chooser.choose(moment).numbers[1:100:5]
    reads = np.zeros(len(numbers), EVENT)
    reads["article"], reads["at"] = numbers, server_state.clock.latest
    for reader in (Histories(reads, np.array([0, len(reads)])), Histories.empty(1)):
        server_state.lists.recommend(reader, ListRequest(100, moment))
