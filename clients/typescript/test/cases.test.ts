/** Faults that other memory stores have shipped. */

import assert from "node:assert/strict";
import { test } from "node:test";

import { Conflict, connect, InvalidArgument, NotFound, type RecallOptions } from "grainmesh";

import { all, COFFEE, db, EAST, fresh, given, hashes, MODES, times } from "./support.js";

async function assertEveryRead(options: RecallOptions<"belief">, expected: string[]) {
  const { k: _, ...selection } = options;
  const reads = MODES.map((mode) => db.recall("coffee", { ...options, mode, vector: EAST }));
  for (const found of await Promise.all([
    ...reads,
    db.recall("", options),
    all(db.scan(selection)),
  ])) {
    assert.deepEqual(hashes(found).sort(), expected.toSorted());
  }
  assert.equal(await db.count(selection), expected.length);
}

test("case: foo and foobar", async () => {
  const [foo, foobar] = [{ namespace: "foo" }, { namespace: "foobar" }];
  const own = await db.add("belief", COFFEE, { ...foo, vector: new Float32Array(EAST) });
  const other = await db.add("belief", COFFEE, { ...foobar, vector: EAST });
  await db.flush(foo);
  await assertEveryRead(foo, [own]);
  assert.deepEqual(await db.getMany([other], foo), [undefined]);
  for (const call of ["get", "history", "forget"] as const) {
    await assert.rejects(db[call](other, foo), NotFound);
  }
  const both = await db.recall("coffee", { namespaces: ["foo", "foobar"], explain: true });
  const homes = Object.fromEntries(both.map(({ grain }) => [grain.namespace, grain.hash]));
  assert.deepEqual(homes, { foo: own, foobar: other });
  assert.ok(both[0]?.explanation.keyword);
  assert.equal((await db.namespaces()).find(({ name }) => name === "foo")?.types.belief, 1n);
});

test("case: interleaved writes to two namespaces", async () => {
  const homes = [fresh(), fresh()];
  const added = await Promise.all(
    times(80, (at) => db.add("event", { content: "a" }, homes[at % 2])),
  );
  for (const [side, home] of homes.entries()) {
    const found = hashes(await all(db.scan({ ...home, pageSize: 16 })));
    assert.deepEqual(found.sort(), added.filter((_, at) => at % 2 === side).sort());
  }
});

test("case: a misspelled or missing option is named, and never widens a call", async () => {
  const wrong: [object, RegExp][] = [
    [{ namespce: "a" }, /namespce/],
    [{ namespace: undefined }, /namespace: must be text/],
    [{ namespace: "" }, /namespace: must be text/],
    [{ namespaces: [] }, /namespaces/],
    [{ where: { subjct: "john" } }, /subjct.*did you mean "subject"/],
    [{ where: { user_id: undefined } }, /where.user_id/],
    [{ where: { or: [{ subject: "a" }, { not: { usr_id: "a" } }] } }, /usr_id/],
    [{ where: { importance: { above: 1 } } }, /unknown operator 'above'/],
    [{ where: { subject: {} } }, /no operator/],
    [{ mode: "fuzzy" }, /mode/],
    [{ includeSuperseded: "false" }, /includeSuperseded: must be true or false/],
    [{ k: 0 }, /k: must/],
    [{ k: 2 ** 40 }, /int32/],
  ];
  for (const [options, message] of wrong) {
    await assert.rejects(db.recall("a", options), (error: Error) => {
      assert.match(error.message, message);
      return error instanceof InvalidArgument;
    });
  }
  await assert.rejects(
    db.stubs.memory.count({ selection: { wher: {} } } as object),
    /selection.wher/,
  );
  assert.throws(() => connect(given.address, { tokn: "a" } as object), /tokn/);
});

test("a value of the wrong kind is refused, and never widens an erasure", async () => {
  const own = { namespace: "kinds" };
  await db.add("event", { content: "Lunch with john" }, own);
  const { governance, memory } = db.stubs;
  for (const [call, message] of [
    [() => db.forgetSubject("john", { ...own, mentions: "false" } as object), /mentions: must/],
    [() => governance.dropNamespace({ namespace: undefined }), /namespace: must/],
    [() => governance.dropNamespace({ namespace: null } as object), /namespace: must/],
    [() => memory.count({ namespace: { id: 1 } } as object), /namespace: must/],
    [() => memory.recall({ namespaces: ["\ud800"] }), /surrogate/],
  ] as const) {
    await assert.rejects(call, message);
  }
  assert.equal(await db.count(own), 1);
});

test("case: equal content is forgotten in one namespace", async () => {
  const blob = Buffer.from(
    "01000200000000000082a7636f6e74656e74a6636f66666565a174a56576656e74",
    "hex",
  );
  const [a, b] = [fresh(), fresh()];
  const hash = await db.putBlob(blob, { ...a, vector: EAST });
  assert.equal(await db.putBlob(blob, { ...b, vector: EAST }), hash);
  await db.forget(hash, a);
  await assertEveryRead(a, []);
  await assertEveryRead(b, [hash]);
});

test("case: 3 beliefs among 500 matching events", async () => {
  const ns = fresh();
  await db.addBatch(
    times(500, () => ({ type: "event", fields: { content: "coffee" }, vector: EAST })),
    ns,
  );
  const beliefs = await db.addBatch(
    times(3, () => ({ type: "belief", fields: COFFEE, vector: [0, 1, 0, 0] })),
    ns,
  );
  await assertEveryRead({ ...ns, type: "belief", k: 3 }, beliefs);
  await assertEveryRead(
    { ...ns, where: { subject: { in: ["john"] }, not: { tags: ["x"] } }, k: 3 },
    beliefs,
  );
});

test("case: superseded and forgotten grains are in no result", async () => {
  const ns = fresh();
  const old = await db.add("belief", { ...COFFEE, importance: 0.5 }, { ...ns, vector: EAST });
  const now = await db.supersede(old, { importance: null }, { ...ns, vector: EAST });
  await assertEveryRead(ns, [now]);
  const versions = (await db.history(now, ns)).map((grain) => [
    grain.supersededBy,
    grain.fields.importance,
  ]);
  assert.deepEqual(versions, [
    [now, 0.5],
    [undefined, undefined],
  ]);
  await db.forget(now, ns);
  await assertEveryRead({ ...ns, includeSuperseded: true }, [old]);
  assert.deepEqual((await db.stubs.graph.listTriples({ ...ns, subject: "john" })).grains, []);
});

test("case: erasing a subject lists the derived grains", async () => {
  const ns = fresh();
  const premise = await db.add("belief", COFFEE, ns);
  const derived = await db.add("reasoning", { premises: [premise] }, ns);
  assert.deepEqual(await db.forgetSubject("john", ns), {
    erased: [premise],
    kept: [],
    derived: [derived],
  });
});

test("case: two writers supersede one version", async () => {
  const ns = fresh();
  const first = await db.add("belief", COFFEE, ns);
  const lost = (error: unknown) => `lost to ${error instanceof Conflict && error.winner}`;
  const outcomes = await Promise.all(
    times(2, (at) => db.supersede(first, { object: `${at}` }, ns).catch(lost)),
  );
  const winner = (await db.get(first, ns)).supersededBy;
  assert.deepEqual(outcomes.sort(), [winner, `lost to ${winner}`]);
});

test("case: scripts without spaces", async () => {
  const ns = fresh();
  for (const [content, query] of [
    ["我喜欢机器学习", "学习"],
    ["東京でラーメンを食べました", "ラーメン"],
    ["나는 커피를 좋아합니다", "커피"],
    ["ฉันชอบกินข้าวผัด", "ข้าวผัด"],
    ["मुझे हिन्दी पसंद है", "हिन्दी"],
  ]) {
    await db.add("event", { content }, ns);
    const hits = await db.recall(query, { ...ns, type: "event" });
    assert.deepEqual(
      hits.map((hit) => hit.grain.fields.content),
      [content],
    );
  }
});

test("case: an export imported into an empty store has the same history", async () => {
  const ns = fresh();
  const now = await db.supersede(await db.add("belief", COFFEE, ns), { object: "tea" }, ns);
  const { address, token, ca } = given.guarded;
  const other = connect(address, { token, ca });
  const { transfers } = await db.stubs.memory.export(ns);
  assert.equal((await other.stubs.memory.import({ ...ns, transfers })).added, 2n);
  assert.deepEqual(hashes(await other.history(now, ns)), hashes(await db.history(now, ns)));
});
