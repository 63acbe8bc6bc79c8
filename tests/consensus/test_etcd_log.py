"""The log on real etcd members, under a state machine that only lists its commands."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from grainmesh import Unavailable
from grainmesh_api import deadlines
from grainmesh_consensus.etcd import identity
from grainmesh_consensus.etcd.client import Trimmed
from grainmesh_consensus.etcd.entries import Position
from grainmesh_consensus.etcd.follower import Follower
from grainmesh_consensus.etcd.log import EtcdLog
from grainmesh_consensus.etcd.reader import Reader
from grainmesh_consensus.etcd.spool import Spool
from grainmesh_consensus.etcd.trimming import Trimmer
from tests.support.hosted_cluster import empty_log, etcd_of
from tests.support.nodes import wait_until


class Listing:
    def __init__(self):
        self.applied, self.commands = 0, []
        self.may_apply = threading.Event()
        self.may_apply.set()

    def apply(self, index, commands, notes=None):
        self.may_apply.wait(60)
        self.applied = index
        self.commands += commands
        return [command.upper() for command in commands]

    def notes(self):
        return {}

    def publish(self):
        pass


class Follows:
    def __init__(self, stack, member, spool=None, window_bytes=0):
        self.etcd = etcd = stack.enter_context(closing(etcd_of(0, member)))
        identity.found(etcd, identity.Identity("test", 0, "epoch"))
        self.founded, self.machine = identity.read(etcd), Listing()
        self.follower, self.trimmer = Follower(self.machine), Trimmer(etcd, window_bytes)
        self.log = EtcdLog(etcd, self.founded, self.follower, self.trimmer, spool, lambda: None)
        stack.callback(self.log.close)
        stack.callback(self.machine.may_apply.set)


@pytest.fixture
def follow():
    empty_log(0)
    with ExitStack() as stack:
        yield lambda *args, **options: Follows(stack, *args, **options)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(32) as threads:
        yield threads


def test_waiting_appends_share_an_entry_and_get_their_own_results(follow, pool):
    one = follow(0)
    one.machine.may_apply.clear()
    commands = [b"command %d" % number for number in range(20)]
    appends = [pool.submit(one.log.append, [command]) for command in commands]
    wait_until(lambda: len(one.log._appends._queue) == 18)
    one.machine.may_apply.set()
    assert [append.result() for append in appends] == [[c.upper()] for c in commands]
    assert len(set(one.machine.commands)) == 20
    assert one.machine.applied < 10


def test_a_caller_in_a_hurry_does_not_fail_those_in_its_group(follow, pool):
    one = follow(0)
    one.log._appends._free_lanes = 1  # so that the two who wait form one group
    one.machine.may_apply.clear()

    def hurried():
        with deadlines.within(60):
            return one.log.append([b"hurried"])

    def run_out_of_time(appends):
        if appends[0] == [b"hurried"]:
            deadlines.start(0)
        return propose(appends)

    propose, one.log._appends._run = one.log._appends._run, run_out_of_time

    pool.submit(one.log.append, [b"first"])
    wait_until(lambda: one.log._awaited)
    pool.submit(hurried)
    wait_until(lambda: len(one.log._appends._queue) == 1)
    patient = pool.submit(one.log.append, [b"patient"])
    wait_until(lambda: len(one.log._appends._queue) == 2)
    one.machine.may_apply.set()
    assert patient.result() == [b"PATIENT"]


def test_a_queued_caller_gives_up_at_its_own_deadline(follow, pool):
    one = follow(0)
    one.log._appends._free_lanes = 1
    one.machine.may_apply.clear()
    first = pool.submit(one.log.append, [b"first"])
    wait_until(lambda: one.log._awaited)
    with pytest.raises(Unavailable), deadlines.within(0.05):
        one.log.append([b"queued"])
    one.machine.may_apply.set()
    assert first.result() == [b"FIRST"]
    assert one.log.append([b"next"]) == [b"NEXT"]


def test_large_commands_from_all_replicas_apply_whole_in_one_order(follow, pool):
    replicas = [follow(member) for member in range(3)]
    commands = [random.Random(seed).randbytes(300_000) for seed in range(6)]
    list(pool.map(lambda n: replicas[n % 3].log.append([commands[n]]), range(6)))
    for replica in replicas:
        replica.log.barrier()
    assert set(replicas[0].machine.commands) == set(commands)
    assert replicas[0].machine.commands == replicas[1].machine.commands
    assert replicas[0].machine.commands == replicas[2].machine.commands


def test_a_barrier_fails_rather_than_pass_on_a_lagging_replica(follow):
    writer, lagging = follow(0), follow(1)
    lagging.machine.may_apply.clear()
    writer.log.append([b"new"])
    with pytest.raises(Unavailable), deadlines.within(0.3):
        lagging.log.barrier()
    lagging.machine.may_apply.set()
    lagging.log.barrier()
    assert b"new" in lagging.machine.commands


def test_reads_share_a_question_that_is_sent_after_they_arrive(follow, pool, monkeypatch):
    one, asked, answer = follow(0), [], threading.Event()
    head = one.log._reader.head

    def held(*timeout_s):
        if timeout_s:  # the follower's own questions give none
            asked.append(None)
            answer.wait(60)
        return head()

    monkeypatch.setattr(one.log._reader, "head", held)
    reads = [pool.submit(one.log.barrier)]
    wait_until(lambda: asked)
    reads += [pool.submit(one.log.barrier) for _ in range(20)]
    wait_until(lambda: len(one.log._barriers._queue) == 20)
    answer.set()
    for read in reads:
        read.result()
    assert len(asked) == 2


def test_a_late_replica_pages_up_to_the_head_before_it_watches(follow, monkeypatch):
    writer = follow(0)
    for number in range(400):
        writer.log.append([b"%d" % number])
        if number % 7 == 0:
            writer.etcd.put(b"another key", b"")
    watched_after, watch = [], Reader._watch
    monkeypatch.setattr(
        Reader, "_watch", lambda self, after: watched_after.append(after) or watch(self, after)
    )
    late = follow(1)
    late.log.barrier()
    assert late.machine.commands == writer.machine.commands
    wait_until(lambda: watched_after)
    assert min(watched_after).index >= 400


def test_trimming_keeps_a_window_behind_what_is_safe(follow):
    one, positions = follow(0, window_bytes=10 * 1024), []
    for number in range(60):
        one.log.append([b"%d" % number])
        positions.append(one.follower.position)
    one.trimmer.trim(positions[39], used_bytes=0)
    reader = Reader(one.etcd, one.founded)
    assert list(reader.pages(positions[32], positions[-1]))[-1].position == positions[-1]
    with pytest.raises(Trimmed):
        list(reader.pages(positions[20], positions[-1]))
    late = follow(0)
    wait_until(lambda: isinstance(late.log.halted, Trimmed))


def test_a_spool_keeps_what_the_log_has_trimmed(follow, tmp_path):
    writer = follow(0)
    spool = Spool(Reader(writer.etcd, writer.founded), tmp_path)
    for number in range(30):
        writer.log.append([b"%d" % number])
    head = writer.follower.position
    wait_until(lambda: head in [entry.position for entry in spool.drain(Position(0, 0))])
    writer.etcd.compact(head.revision)
    late = follow(1, spool)
    writer.log.append([b"after"])
    late.log.barrier()
    assert late.machine.commands == writer.machine.commands


def test_a_batch_whose_first_part_is_cleared_is_sent_again_and_applied_once(follow, monkeypatch):
    one, other = follow(0), follow(1)
    command, put = random.Random(0).randbytes(100_000), one.etcd.txn

    def clear_after(request, *rest):
        reply = put(request, *rest)
        if request.success[0].HasField("request_put") and not other.follower.clearings:
            other.log.clear_parts()
        return reply

    monkeypatch.setattr(one.etcd, "txn", clear_after)
    assert one.log.append([command]) == [command.upper()]
    other.log.barrier()
    assert other.follower.clearings
    assert one.machine.commands == other.machine.commands == [command]
