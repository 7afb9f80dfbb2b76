import math
from typing import get_args

import numpy as np
import pytest
import tensorflow as tf

from newsmill.jobs.neural.readers.user_model import Kind, UserModelSettings
from newsmill.jobs.neural.readers.user_network import UserNetwork
from newsmill.jobs.neural.readers.windows import NO_SLOT
from newsmill.models.inference import user_models

HISTORIES = [[3, 1, 4, 1, 5], [], [2], [6, 0], [5, 5, 2]]
CLICKS = np.array([click for history in HISTORIES for click in history])
OFFSETS = np.cumsum([0, *map(len, HISTORIES)])


def network(inputs, position_bias=(0,), **settings):
    zeros = np.zeros(len(inputs), int)
    constants = {
        "inputs": np.array(inputs, np.float32),
        "minutes": zeros,
        "clicks": zeros,
        "position_bias": np.array(position_bias),
    }
    return UserNetwork(UserModelSettings(**settings), constants)


def loss(network, **lists):
    window = {name: np.array(values, np.int32) for name, values in lists.items()}
    batch = network.batch([window], 0, np.random.default_rng(1))
    return float(network(batch)[0]) / batch["weight"].sum()


def pair(margin):
    return -math.log(1 / (1 + math.exp(-margin)))


def test_the_session_loss_is_the_mean_over_pairs_with_the_state_before_the_session():
    gru = network([[math.log(2)], [math.log(3)], [0], [-1]], kind="gru", units=1, negatives=3)
    # Both gates stay at 1/2, so a click on x takes h to (h + tanh x) / 2. And u = tanh h.
    gru.encoder.cells.set_weights([np.array([[0, 0, 1.0]]), np.zeros((1, 3)), np.zeros((2, 3))])
    gru.encoder.head.set_weights([np.ones((1, 1)), np.zeros(1)])
    found = loss(
        gru,
        history=[0, 1],
        before=[1, 2, 2],
        article=[1, 0, 2],
        minute=[0, 0, 0],
        slot=[0, 1, 2],
        session_size=[1, 2, 2],
        skipped_count=[1, 1, 1],
        skipped=[2, 3, 3],
        skipped_slot=[3, 4, 4],
    )
    # tanh(ln 2) = 0.6 and tanh(ln 3) = 0.8, so the states are 0.3 and 0.55.
    first = pair(math.tanh(0.3) * math.log(3))
    second = (pair(math.tanh(0.55) * (math.log(2) + 1)) + pair(math.tanh(0.55))) / 2
    assert found == pytest.approx((first + second) / 2, rel=1e-5)


@pytest.mark.parametrize(
    ("clicked", "skipped", "bias"), [(0, 2, 3), (2, 1, -1), (NO_SLOT, 2, 0), (1, NO_SLOT, 0)]
)
def test_the_position_bias_joins_the_margin_where_both_positions_are_known(clicked, skipped, bias):
    average = network([[2], [1], [0.25]], position_bias=[2, 0, -1], kind="average")
    session = {"history": [0], "before": [1], "article": [1], "minute": [0], "session_size": [1]}
    shown = {"slot": [clicked], "skipped_count": [1], "skipped": [2], "skipped_slot": [skipped]}
    assert loss(average, **session, **shown) == pytest.approx(pair(2 * 0.75 + bias), rel=1e-5)


@pytest.mark.parametrize(("kind", "expected"), [("average", 7 / 3), ("decay", 5.25 / 1.75)])
def test_the_averages_are_okuras(kind, expected):
    inputs = np.array([[1], [2], [4]], np.float32)
    stored = {"centre": np.zeros(1), "projection": np.ones((1, 1))}
    model = user_models.load(stored | network(inputs, kind=kind, decay=0.5).arrays())
    vectors = model.encode(model.project(inputs), np.arange(3), np.array([0, 3]))
    assert vectors.item() == pytest.approx(expected)


@pytest.fixture(params=get_args(Kind))
def scrambled(request):
    """Give articles' vectors, a network of each kind with random weights, and its NumPy twin."""
    random = np.random.default_rng(3)
    vectors, centre, projection = (
        random.normal(size=shape).astype(np.float32) for shape in [(7, 5), 5, (5, 3)]
    )
    keras = network((vectors - centre) @ projection, kind=request.param, units=4)
    for variable in keras.trainable_variables:
        variable.assign_add(random.normal(0, 0.2, variable.shape))
    stored = {"centre": centre, "projection": projection, **keras.arrays()}
    return vectors, keras, user_models.load(stored)


def test_numpy_gives_readers_the_scores_that_keras_does(scrambled, monkeypatch):
    vectors, keras, model = scrambled
    monkeypatch.setattr(user_models, "CHUNK", 2)
    readers = model.encode(model.project(vectors), CLICKS, OFFSETS)
    inputs = keras.articles.numpy()
    for history, reader in zip(HISTORIES, readers, strict=True):
        if not history:
            assert not reader.any()
            continue
        expected = inputs @ keras.encoder(tf.constant(inputs[None, history]))[0, -1].numpy()
        scores = vectors @ reader
        # The centre shifts all of a reader's scores alike.
        np.testing.assert_allclose(scores - scores[0], expected - expected[0], rtol=1e-3, atol=1e-3)


def test_a_click_at_a_time_reaches_the_state_of_the_whole_history(scrambled):
    vectors, _, model = scrambled
    inputs = model.project(vectors)
    for history, whole in zip(HISTORIES, model.states(inputs, CLICKS, OFFSETS), strict=True):
        state = model.start(1)
        for click in history:
            state = model.step(state, inputs[[click]])
        np.testing.assert_allclose(state[0], whole, rtol=1e-4, atol=1e-5)
    assert model.encode(inputs[:0], CLICKS[:0], OFFSETS[:1]).shape == (0, 5)


def test_attention_recalls_one_telling_click_from_far_back():
    model = user_models.Attention(
        centre=np.zeros(2, np.float32),
        projection=np.eye(2, dtype=np.float32),
        decays=np.array([0.999], np.float32),
        scales=np.ones((1, 2), np.float32),
        key_kernel=np.array([[50], [0]], np.float32),
        key_bias=np.zeros(1, np.float32),
        queries=np.array([[1000]], np.float32),
        output_kernel=np.eye(2, dtype=np.float32),
        output_bias=np.zeros(2, np.float32),
    )
    clicks = np.array([0] + [1] * 5000)
    reader = model.encode(model.project(np.eye(2, dtype=np.float32)), clicks, np.array([0, 5001]))
    np.testing.assert_allclose(reader, [[math.tanh(1), 0]], atol=1e-6)
