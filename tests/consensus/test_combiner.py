import threading
from concurrent.futures import ThreadPoolExecutor

from grainmesh_api.errors import Unavailable
from grainmesh_consensus.combiner import Combiner
from tests.support.nodes import wait_until


def run_queued(items, work=lambda group: [-item for item in group], max_weight=100, lanes=1):
    """Fills each lane with a 0, queues the items in order, and lets go."""
    groups, gate = [], threading.Event()

    def run(group):
        groups.append(group)
        gate.wait()
        return work(group)

    combiner = Combiner(run, lambda item: item, max_weight, lanes)
    with ThreadPoolExecutor(len(items) + lanes) as pool:
        futures = []
        try:
            for item in [0] * lanes + items:
                futures.append(pool.submit(combiner.submit, item))
                wait_until(lambda: len(groups) + len(combiner._queue) == len(futures))
            running = len(groups)
        finally:
            gate.set()
    assert running == lanes
    assert combiner.submit(0) == 0
    return groups[lanes:-1], [future.exception() or future.result() for future in futures[lanes:]]


def test_a_lone_caller_runs_in_its_own_thread():
    combiner = Combiner(lambda group: [threading.get_ident()], len, 1)
    assert combiner.submit("heavier than the limit") == threading.get_ident()


def test_waiting_callers_run_as_one_group_and_get_their_own_results():
    assert run_queued([1, 2, 3]) == ([[1, 2, 3]], [-1, -2, -3])


def test_a_group_keeps_to_its_weight_and_to_the_order_of_arrival():
    assert run_queued([4, 6, 1, 50, 2], max_weight=10)[0] == [[4, 6], [1], [50], [2]]


def test_each_lane_runs_a_group():
    assert run_queued([1, 2], lanes=3)[1] == [-1, -2]


def failing_on_2(error):
    def work(group):
        if 2 in group:
            raise error
        return group

    return work


def test_a_failure_reaches_its_group_and_no_other():
    error = ValueError()
    assert run_queued([1, 2, 3], failing_on_2(error), max_weight=3)[1] == [error, error, 3]


def test_an_interrupt_stays_in_the_thread_that_got_it():
    _, outcomes = run_queued([1, 2], failing_on_2(KeyboardInterrupt()))
    assert [type(outcome) for outcome in outcomes] == [KeyboardInterrupt, Unavailable]


def test_under_load_every_item_runs_once():
    seen = []
    combiner = Combiner(lambda group: seen.extend(group) or group, lambda _: 1, 5, lanes=2)
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(combiner.submit, range(2000))) == list(range(2000))
    assert sorted(seen) == list(range(2000))
