import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";

import { type Data, Float, fromValue, InvalidArgument, type NewGrain, toValue } from "grainmesh";

import { all, COFFEE, db, fresh, given, hashes, times } from "./support.js";

const ADDRESS = "ab".repeat(32);
const NUMBERS = {
  big: 2n ** 63n - 1n,
  bigger: 2n ** 64n - 1n,
  low: -(2n ** 63n),
  int: 1,
  float: new Float(1),
  huge: 1e300,
  zero: -0,
  more: [null, true, new Uint8Array([120]), 0.5, -200, 2 ** 40, [], {}],
};

// tests/typescript/test_package.py has the same grains in Python.
const ONE_OF_EACH: NewGrain[] = [
  { type: "belief", fields: { ...COFFEE, importance: 1, tags: ["pii:name"], place: "cafe\u0301" } },
  { type: "event", fields: { content: "Hello", tags: [], valid_to: "2026-01-15T12:00+02:00" } },
  { type: "state", fields: { context: NUMBERS } },
  {
    type: "workflow",
    fields: { nodes: ["a", "b"], edges: [{ src: "a", dst: "b", max_cycles: 2 }] },
  },
  { type: "action", fields: { tool_name: "search", input: { q: "rain" }, content: new Float(72) } },
  { type: "observation", fields: { observer_id: "probe", observer_type: "thermometer" } },
  {
    type: "goal",
    fields: { description: "Ship", deadline: new Date(86_400_000), delegation_depth: 0 },
  },
  { type: "reasoning", fields: { premises: [ADDRESS], random_seed: 2n ** 63n - 1n } },
  {
    type: "consensus",
    fields: {
      participating_observers: ["did:key:a"],
      threshold: 1,
      agreement_count: 1,
      dissent_count: 0,
    },
  },
  {
    type: "consent",
    fields: { subject_did: "did:key:a", grantee_did: "did:key:b", scope: ["store"] },
  },
];

function nested(levels: number): Data {
  return levels ? { in: nested(levels - 1) } : 1;
}

test("each of the ten types gets Python's address, also when it is read and written again", async () => {
  const python = { namespace: "python" };
  const addresses: Record<string, string> = {};
  for (const { type, fields } of ONE_OF_EACH) {
    const hash = (addresses[type] = await db.add(type, { ...fields, created_at: 9 }, python));
    const grain = await db.get(hash, python);
    assert.equal(grain.type, type);
    assert.equal(createHash("sha256").update(grain.blob).digest("hex"), hash);
    assert.deepEqual(await db.addBatch([{ type, fields: grain.fields } as NewGrain], python), [
      hash,
    ]);
    assert.equal(await db.putBlob(grain.blob), hash);
  }
  assert.deepEqual(addresses, given.addresses);
  assert.equal(Object.keys(addresses).length, 10);
});

test("case: numbers keep their values and types", async () => {
  const ns = fresh();
  const first = await db.add("state", { context: NUMBERS, importance: 1 }, ns);
  assert.deepEqual((await db.get(first, ns)).fields.context, NUMBERS);
  assert.equal((await db.get(first, ns)).fields.importance, 1);
  const context = { ...NUMBERS, deep: nested(30), ["__proto__"]: { polluted: true } };
  assert.deepEqual(
    (await db.get(await db.supersede(first, { context }, ns), ns)).fields.context,
    context,
  );
  assert.deepEqual(fromValue(toValue(context)), context);
});

test("every width of integer, text, bytes, list and map comes back", async () => {
  const ns = fresh();
  const edges = times(63, (bit) => 2n ** BigInt(bit)).flatMap((n) => [n - 1n, n, -n, -n - 1n]);
  const context = {
    integers: edges.map((n) => (Number.isSafeInteger(Number(n)) ? Number(n) : n)),
    sized: [15, 16, 31, 32, 255, 256, 65_536].map((size) => [
      "é".repeat(size),
      new Uint8Array(size).fill(7),
      times(size, () => null),
    ]),
    map: Object.fromEntries(times(300, (at) => [`k${at}`, at])),
  };
  assert.deepEqual(
    (await db.get(await db.add("state", { context }, ns), ns)).fields.context,
    context,
  );
});

test("case: times in two zones are one instant", async () => {
  const ns = fresh();
  for (const created_at of [
    "2026-01-15T12:00+02:00",
    "2026-01-15T10:00Z",
    new Date(1768471200000),
  ]) {
    await db.add("belief", { ...COFFEE, created_at }, ns);
    assert.equal(await db.count({ ...ns, where: { created_at }, validAt: created_at }), 1);
  }
  await assert.rejects(
    db.add("belief", { ...COFFEE, created_at: "2026-01-15T10:00" }, ns),
    /no time zone/,
  );
  for (const validAt of ["2026-01-15T10:00", "2026-02-30T10:00Z", new Date(NaN)]) {
    await assert.rejects(db.count({ validAt }), /validAt.*time zone/);
  }
});

test("an opaque grain has its common fields", async () => {
  const ns = fresh();
  const hash = await db.putBlob(Buffer.from("01002a00000000000082a173a178a174a36e6577", "hex"), ns);
  const { type, fields } = await db.get(hash, ns);
  assert.deepEqual([type, fields], ["0x2a", { subject: "x", type: "new" }]);
});

test("results that fill several replies come whole", async () => {
  const ns = fresh();
  const fields = { content: "large", padding: new Uint8Array(900_000) };
  const stored = await db.addBatch(
    times(6, () => ({ type: "event", fields })),
    ns,
  );
  assert.deepEqual(hashes(await db.recall("large", ns)).sort(), stored.toSorted());
  assert.deepEqual(hashes(await all(db.scan(ns))).sort(), stored.toSorted());
  const found = await db.getMany([ADDRESS, ...stored], ns);
  assert.deepEqual(
    found.map((grain) => grain?.hash),
    [undefined, ...stored],
  );
});

test("what a grain cannot hold is refused by name, and nothing is stored", async () => {
  const ns = fresh();
  const cycle: Record<string, unknown> = {};
  Object.assign(cycle, { a: cycle, b: cycle });
  for (const value of [
    NaN,
    2n ** 64n,
    "\ud83d",
    new Date(),
    new Map(),
    [undefined],
    cycle,
    nested(31),
  ]) {
    await assert.rejects(
      db.add("state", { context: { value: value as Data } }, ns),
      (error) => error instanceof InvalidArgument && error.field.includes("context.value"),
    );
  }
  // @ts-expect-error a belief needs its object
  await assert.rejects(db.add("belief", { subject: "a", relation: "b" }, ns), { field: "object" });
  await assert.rejects(
    // @ts-expect-error importance is a number
    db.add("event", { content: "a", importance: "high" }, ns),
    /must be a number/,
  );
  // @ts-expect-error the name before OMS 1.2
  await assert.rejects(db.add("fact", COFFEE, ns), /unknown grain type.*belief/);
  await assert.rejects(db.add("event", { content: "x".repeat(2 ** 21) }, ns), {
    reason: "ERR_LIMIT",
  });
  await assert.rejects(db.add("event", { content: "x".repeat(given.maxMessageBytes) }, ns), {
    reason: "ERR_LIMIT",
  });
  assert.equal(await db.count(ns), 0);
});
