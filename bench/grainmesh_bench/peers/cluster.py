"""Single adds to three replicas, beside a bare etcd and Areev on PostgreSQL.

The sides run one after another, since even an idle cluster takes some of the cores.
"""

import asyncio

import grpc

import grainmesh
from grainmesh import aio
from grainmesh_bench.peers import areev_on_postgres, bare_etcd
from grainmesh_bench.peers.corpus import Corpus, are_stored
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.report import Sheet
from grainmesh_bench.peers.rounds import DIRECT, Work, in_turns, p50_ms, rate
from grainmesh_bench.peers.targets import AREEV_ON_POSTGRES, ETCD, OURS
from grainmesh_bench.scratch import REPLICAS, ScratchCluster
from grainmesh_bench.workload import Sample
from grainmesh_router.local.layout import new_layout

SINGLE = "cluster.single"
BESIDE_ETCD = "cluster.concurrent.etcd"
BESIDE_POSTGRES = "cluster.concurrent.postgres"

# Long enough to take in the periodic work of both sides, such as index and backend commits.
_CONCURRENT_ROUNDS_LONGER = 3


async def _ours(plan: Plan, sheet: Sheet) -> None:
    corpus = Corpus(plan)
    with ScratchCluster(new_layout(1, REPLICAS)) as cluster:
        cluster.up()
        with grainmesh.connect(cluster.address) as db:

            def adds(client: grainmesh.Client | aio.Client) -> Work[Sample]:
                return Work(
                    "the cluster",
                    corpus.fresh,
                    lambda s: client.add(s.grain_type, s.fields, namespace=s.namespace),
                    lambda answers: are_stored(db, answers),
                    concurrent=client is not db,
                )

            corpus.load(db)
            if plan.wants(SINGLE):
                (rounds,) = await in_turns(plan, [adds(db)], plan.seconds)
                sheet.record(SINGLE, OURS, p50_ms(rounds))
            if plan.wants(BESIDE_ETCD, BESIDE_POSTGRES):
                async with aio.connect(cluster.address) as client:
                    seconds = plan.seconds * _CONCURRENT_ROUNDS_LONGER
                    (rounds,) = await in_turns(plan, [adds(client)], seconds)
                for row in (BESIDE_ETCD, BESIDE_POSTGRES):
                    sheet.record(row, OURS, rate(rounds))


async def _etcd(plan: Plan, sheet: Sheet) -> None:
    corpus = Corpus(plan)
    with plan.folder() as folder, bare_etcd.leader(folder) as etcd:
        if plan.wants(SINGLE):
            with grpc.insecure_channel(etcd.address, DIRECT) as channel:
                puts = bare_etcd.puts(corpus, etcd, channel, concurrent=False)
                (rounds,) = await in_turns(plan, [puts], plan.seconds)
            sheet.record(SINGLE, ETCD, p50_ms(rounds))
        if plan.wants(BESIDE_ETCD):
            async with grpc.aio.insecure_channel(etcd.address, DIRECT) as aio_channel:
                puts = bare_etcd.puts(corpus, etcd, aio_channel, concurrent=True)
                (rounds,) = await in_turns(plan, [puts], plan.seconds * _CONCURRENT_ROUNDS_LONGER)
            sheet.record(BESIDE_ETCD, ETCD, rate(rounds))
    for row in (SINGLE, BESIDE_ETCD):
        sheet.note(row, ETCD, "starts empty, and is called at its leader")


def run(plan: Plan, sheet: Sheet) -> None:
    plan.say(f"cluster: {OURS}")
    asyncio.run(_ours(plan, sheet))
    if ETCD in plan.peers and plan.wants(SINGLE, BESIDE_ETCD):
        plan.say(f"cluster: {ETCD}")
        asyncio.run(_etcd(plan, sheet))
    if AREEV_ON_POSTGRES in plan.peers and plan.wants(BESIDE_POSTGRES):
        plan.say(f"cluster: {AREEV_ON_POSTGRES}")
        areev_on_postgres.measure(plan, sheet, BESIDE_POSTGRES)
