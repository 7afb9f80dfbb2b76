"""The compiled loops that score by the live vectors and train them. `live_vectors` has the model.

Their constants are here too, since numba's cache would not notice a change in another file.
"""

import numpy as np

from newsmill.models.compiled import compiled, inlined

WIDTH, RATE = 32, 0.15
V, X, Y, Z = range(4)
LAST_FEW, FEW_DECAY, LATEST_READS, AFTER_VISIT = 8, 0.7, 60, 0.3
# The most read articles, among which each step chooses. A read of another takes a small step.
RIVALS, OUTSIDER_STEP = 128, 0.1
# The upper ends of the buckets for hours idle and for reads so far, and the deepest visit.
IDLE_HOURS, READ_COUNTS, DEEPEST = np.array([0.5, 3, 12]), np.array([4, 12, 35]), 4
CONTEXTS = len(IDLE_HOURS) + len(READ_COUNTS) + DEEPEST + 3
# These bounds keep the vectors finite, and still learning, however long a server runs.
MOST_VALUE, MOST_SQUARES = 4.0, 1000.0

# The columns of an article's counts. The last is how much it is still used.
FAST, SLOW, NEWCOMERS, USE = range(4)
FAST_SHARE, LEAST_SHARE = 0.9, 1e-4


@compiled
def click_shares(counts: np.ndarray, slots: np.ndarray, decay: np.ndarray) -> np.ndarray:
    fast = decay[FAST] / (counts[0, FAST] * decay[FAST] + 1) * FAST_SHARE
    slow = decay[SLOW] / (counts[0, SLOW] * decay[SLOW] + 1) * (1 - FAST_SHARE)
    shares = np.empty(len(slots), np.float32)
    for n, slot in enumerate(slots):
        own = counts[slot, FAST] * fast + counts[slot, SLOW] * slow
        shares[n] = own * (slot > 0) + LEAST_SHARE
    return shares


@compiled
def dot_products(vectors: np.ndarray, slots: np.ndarray, u: np.ndarray) -> np.ndarray:
    products = np.empty(len(slots), np.float32)
    for n, slot in enumerate(slots):
        product = np.float32(0)
        for k in range(len(u)):
            product += u[k] * vectors[slot, V, k]
        products[n] = product
    return products


@compiled
def strongest_reads(
    vectors: np.ndarray,
    slots: np.ndarray,
    reads: np.ndarray,
    offsets: np.ndarray,
    reader: np.ndarray,
    articles: np.ndarray,
) -> np.ndarray:
    found = np.full(len(reader), -1)
    for pair, own in enumerate(reader):
        target, most = slots[articles[pair]], np.float32(-np.inf)
        for read in reads[offsets[own] : offsets[own + 1]]:
            slot, pull = slots[read], np.float32(0)
            for k in range(vectors.shape[2]):
                summed = vectors[slot, X, k] + vectors[slot, Y, k] + vectors[slot, Z, k]
                pull += summed * vectors[target, V, k]
            if pull >= most:
                found[pair], most = read, pull
    return found


@compiled
def _terms(
    counts: np.ndarray,
    slots: np.ndarray,
    articles: np.ndarray,
    at: np.ndarray,
    first: int,
    end: int,
    now: int,
    hour: int,
    gap: int,
    terms: np.ndarray,
    weights: np.ndarray,
) -> int:
    """List the vectors whose weighted sum is u after the reads up to `end`, and count them.

    A term is a slot and one of X, Y and Z.
    """
    length, depth, later = min(end - first, LATEST_READS), 0, now
    for back in range(min(length, DEEPEST)):
        if later - at[end - 1 - back] > gap:
            break
        later, depth = at[end - 1 - back], back + 1
    idle = (now - at[end - 1]) / hour if length else np.inf
    terms[0, 0] = 1 + np.searchsorted(IDLE_HOURS, idle)
    terms[1, 0] = 2 + len(IDLE_HOURS) + np.searchsorted(READ_COUNTS, length)
    terms[2, 0] = 3 + len(IDLE_HOURS) + len(READ_COUNTS) + depth
    terms[:3, 1], weights[:3], size = X, 0.5, 3
    nearness = 1.0 if depth else AFTER_VISIT
    for back in range(length):
        slot = slots[articles[end - 1 - back]]
        # An article has its vectors from its first counted read on.
        if slot and counts[slot, USE] > 0:
            for kind in range(X if back == 0 else Y if back < LAST_FEW else Z, Z + 1):
                weight = nearness if kind == X else nearness * FEW_DECAY ** (back + 1)
                terms[size, 0], terms[size, 1] = slot, kind
                weights[size] = 1 / np.sqrt(length) if kind == Z else weight
                size += 1
    return size


@compiled
def _sum_terms(
    vectors: np.ndarray, terms: np.ndarray, weights: np.ndarray, size: int, u: np.ndarray
) -> None:
    u[:] = 0
    for n in range(size):
        weight, slot, kind = weights[n], terms[n, 0], terms[n, 1]
        # A loop up to the constant WIDTH would be unrolled, and then use no vector instructions.
        for k in range(vectors.shape[2]):
            u[k] += weight * vectors[slot, kind, k]


@compiled
def reader_vectors(
    vectors: np.ndarray,
    counts: np.ndarray,
    slots: np.ndarray,
    articles: np.ndarray,
    at: np.ndarray,
    offsets: np.ndarray,
    times: np.ndarray,
    hour: int,
    gap: int,
) -> np.ndarray:
    found = np.empty((len(times), WIDTH), np.float32)
    terms, weights = (
        np.empty((2 * LATEST_READS, 2), np.int32),
        np.empty(2 * LATEST_READS, np.float32),
    )
    for n in range(len(times)):
        size = _terms(
            counts,
            slots,
            articles,
            at,
            offsets[n],
            offsets[n + 1],
            times[n],
            hour,
            gap,
            terms,
            weights,
        )
        _sum_terms(vectors, terms, weights, size, found[n])
    return found


@inlined
def _step(
    vectors: np.ndarray,
    squares: np.ndarray,
    slot: int,
    kind: int,
    direction: np.ndarray,
    mean_square: float,
    factor: np.floating,
) -> None:
    """Take an Adagrad step against the gradient `factor * direction`."""
    squares[slot, kind] = min(squares[slot, kind] + factor * factor * mean_square, MOST_SQUARES)
    step, most = np.float32(RATE * factor / np.sqrt(squares[slot, kind])), np.float32(MOST_VALUE)
    for k in range(vectors.shape[2]):
        value = vectors[slot, kind, k] - step * direction[k]
        vectors[slot, kind, k] = most if value > most else -most if value < -most else value


@compiled
def learn(
    vectors: np.ndarray,
    squares: np.ndarray,
    counts: np.ndarray,
    rivals: np.ndarray,
    slots: np.ndarray,
    articles: np.ndarray,
    at: np.ndarray,
    places: np.ndarray,
    firsts: np.ndarray,
    is_newcomer: np.ndarray,
    click_weights: np.ndarray,
    per_regular: float,
    site_share: float,
    free: float,
    hour: int,
    gap: int,
) -> None:
    terms, weights = (
        np.empty((2 * LATEST_READS, 2), np.int32),
        np.empty(2 * LATEST_READS, np.float32),
    )
    u, gradient = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.float32)
    chosen, chances = np.empty(RIVALS + 1, np.int32), np.empty(RIVALS + 1, np.float32)
    last_read_in = np.zeros(len(counts), np.int32)
    for n in range(len(places)):
        place, click = places[n], click_weights[n]
        target = slots[articles[place]]
        regulars = counts[target, SLOW] - counts[target, NEWCOMERS]
        allowed = per_regular * regulars + site_share * (counts[0, SLOW] - counts[0, NEWCOMERS])
        if is_newcomer[n] and counts[target, NEWCOMERS] > allowed + free * click[SLOW]:
            continue
        size = _terms(
            counts, slots, articles, at, firsts[n], place, at[place], hour, gap, terms, weights
        )
        _sum_terms(vectors, terms, weights, size, u)
        for term in range(size):
            last_read_in[terms[term, 0]] = n + 1
            counts[terms[term, 0], USE] = max(counts[terms[term, 0], USE], click[USE] / 16)

        # The softmax, over the read article and the most read ones that the reader has not read.
        chosen[0], choices, is_rival, weakest = target, 1, False, 0
        for r in range(RIVALS):
            is_rival |= rivals[r] == target
            if rivals[weakest] and (
                not rivals[r] or counts[rivals[r], FAST] < counts[rivals[weakest], FAST]
            ):
                weakest = r
            if rivals[r] and rivals[r] != target and last_read_in[rivals[r]] != n + 1:
                chosen[choices], choices = rivals[r], choices + 1
        fast = FAST_SHARE / (counts[0, FAST] + click[FAST])
        slow, total = (1 - FAST_SHARE) / (counts[0, SLOW] + click[SLOW]), np.float32(0)
        for c in range(choices):
            product, own = np.float32(0), chosen[c]
            for k in range(vectors.shape[2]):
                product += u[k] * vectors[own, V, k]
            share = fast * counts[own, FAST] + slow * counts[own, SLOW] + LEAST_SHARE
            chances[c] = share * np.exp(min(max(product, np.float32(-30)), np.float32(30)))
            total += chances[c]

        scale, u_square, gradient[:] = 1.0 if is_rival else OUTSIDER_STEP, (u * u).mean(), 0
        for c in range(choices):
            error, own = np.float32(scale * (chances[c] / total - (c == 0))), chosen[c]
            for k in range(vectors.shape[2]):
                gradient[k] += error * vectors[own, V, k]
            _step(vectors, squares, own, V, u, u_square, error)
        square = (gradient * gradient).mean()
        for term in range(size):
            _step(vectors, squares, terms[term, 0], terms[term, 1], gradient, square, weights[term])

        for slot in (0, np.int64(target)):
            counts[slot, FAST] += click[FAST]
            counts[slot, SLOW] += click[SLOW]
            counts[slot, NEWCOMERS] += click[NEWCOMERS] * is_newcomer[n]
            counts[slot, USE] += click[USE]
        # All counts decay alike, so only a click changes which are the most read.
        if not is_rival and (
            not rivals[weakest] or counts[target, FAST] > counts[rivals[weakest], FAST]
        ):
            rivals[weakest] = target
