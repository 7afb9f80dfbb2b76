"""No request waits for numba."""

from newsmill.ranking.state import live_vector_loops
from newsmill.serving import loading
from newsmill.warehouse.store import Warehouse
from states import Ranker, crowd, only, reading


def test_the_loop_behind_the_live_vectors_reason_is_loaded_before_they_have_learned(
    tmp_path, monkeypatch
):
    """A list loads it only once the live vectors are some article's strongest signal."""
    loop, types = live_vector_loops.strongest_reads, []

    def noting_types(*arguments):
        types.append([loop.typeof_pyval(argument) for argument in arguments])
        return loop(*arguments)

    monkeypatch.setattr(live_vector_loops, "strongest_reads", noting_types)
    loading._warm_up_counting(Warehouse(tmp_path, create=True))
    [loaded] = types
    events = crowd(50, a=0.5, b=0.4) + crowd(50, c=0.5, d=0.4) + reading("u", a=0.1)
    served = Ranker(events, settings=only(live_vectors=1)).served("u")
    assert served["b"].startswith("Now being read after")
    assert types == [loaded, loaded]
