"""What the stored lists need to know about many readers at once."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.warehouse.among import Among
from newsmill.warehouse.columns import flatten, owners
from newsmill.warehouse.readers import histories
from newsmill.warehouse.readers.attributes import with_account
from newsmill.warehouse.readers.identities import Identities
from newsmill.warehouse.schemas import IDENTITIES, READERS, TEXT
from newsmill.warehouse.view import View

Attributes = tuple[str, ...]


def accounts_of(view: View, users: pa.Array) -> pa.Array:
    """Give the account that each id has joined, or else the id itself."""
    if IDENTITIES.name not in view:
        return users
    identities = Identities()
    identities.restore(view.read(IDENTITIES.name, among=Among("user_id", users)))
    return pa.array(map(identities.reader, users.to_pylist()), TEXT)


def histories_of(view: View, users: pa.Array) -> pa.Table:
    """Give a row of `histories` for each id. It is all null for one who has no events."""
    accounts = accounts_of(view, users)
    rows = histories.find(view, accounts)
    return rows.take(pc.index_in(accounts, rows["user_id"].combine_chunks()))


def attributes_of(
    view: View, users: pa.Array, newer: Mapping[str, list[str]] | None = None
) -> list[list[str]]:
    """`newer` takes the place of some ids' rows in `readers`."""
    accounts = accounts_of(view, users).to_pylist()
    ids = users.to_pylist()
    rows = view.rows(READERS.name, ["attributes"], "user_id", list({*ids, *accounts}))
    known = {row["user_id"]: row["attributes"] for row in rows}
    if newer:
        known |= {user: newer[user] for user in (*ids, *accounts) if user in newer}
    return [
        with_account(known.get(user, []), [] if account == user else known.get(account, []))
        for user, account in zip(ids, accounts, strict=True)
    ]


def grouped(attributes: list[list[str]], fields: Collection[str]) -> dict[Attributes, list[int]]:
    """Give the places of the readers who agree in these fields, by their values of them."""
    groups = defaultdict(list)
    for place, own in enumerate(attributes):
        groups[tuple(entry for entry in own if entry.partition(":")[0] in fields)].append(place)
    return groups


def have_read(rows: pa.Table, articles: list[str]) -> np.ndarray:
    """Tell which rows of `histories` have one of these articles."""
    read, offsets = flatten(rows["article_ids"])
    is_wanted = np.asarray(pc.is_in(read, pa.array(articles, TEXT)), bool)
    return np.bincount(owners(offsets)[is_wanted], minlength=len(rows)) > 0
