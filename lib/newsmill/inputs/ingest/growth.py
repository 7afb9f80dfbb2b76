"""Telling that a file is one that was read before, and has grown since."""

import os
from collections import defaultdict
from collections.abc import Iterable

from newsmill.inputs.files.sources import Source

# A file may be renamed as it grows. So many of a folder's files that are gone are compared with it.
RENAMED = 100


class Earlier:
    """The files that were read, and are no longer there as they were then."""

    def __init__(self, read: dict[Source, str], present: Iterable[Source]) -> None:
        """`read` has their digests, oldest first."""
        self._digests = read
        self._at_path: dict[str, Source] = {}
        self._in_folder: dict[str, list[Source]] = defaultdict(list)
        unchanged = set(present)
        for source in read:
            if source.size and source not in unchanged:
                self._at_path[source.path] = source
                self._in_folder[os.path.dirname(source.path)].append(source)

    def sizes(self, source: Source) -> set[int]:
        """Give the sizes that the file may have had."""
        return {earlier.size for earlier in self._candidates(source)}

    def starts_of(self, source: Source, prefix_digests: dict[int, str]) -> list[Source]:
        """Give the files whose bytes this one starts with, shortest first."""
        starts = {
            earlier
            for earlier in self._candidates(source)
            if prefix_digests.get(earlier.size) == self._digests[earlier]
        }
        return sorted(starts, key=lambda earlier: (earlier.size, earlier.modified))

    def _candidates(self, source: Source) -> list[Source]:
        own = [self._at_path[source.path]] if source.path in self._at_path else []
        return own + self._in_folder.get(os.path.dirname(source.path), [])[-RENAMED:]
