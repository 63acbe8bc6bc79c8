import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { describe, test } from "node:test";
import { inspect } from "node:util";

import { connect, Denied, InvalidArgument, Unauthenticated, Unavailable } from "grainmesh";
import { MemoryService } from "grainmesh/v1/service";

import { COFFEE, db, fresh, given, relay, times } from "./support.js";

const { address, token, ca, otherCa } = given.guarded;

// These mostly wait, so they do it together.
describe("a connection", { concurrency: true }, () => {
  test("has a stub for every public method", () => {
    const methods = Object.values(db.stubs).map((stub) =>
      Object.keys(stub).sort().join().toLowerCase(),
    );
    const served = Object.values(given.services).map((names) => names.sort().join().toLowerCase());
    assert.deepEqual(methods.sort(), served.sort());
    assert.ok(MemoryService.typeName in given.services);
  });

  test("stores a write once if its reply is lost", async (t) => {
    const [ns, between] = [fresh(), await relay(t)];
    between.loses = /[0-9a-f]{64}/;
    const hash = await connect(between.address).add("belief", COFFEE, ns);
    assert.deepEqual([between.lost, await db.count(ns)], [1, 1]);
    between.loses = /[0-9a-f]{64}/;
    const next = await connect(between.address).supersede(hash, { object: "tea" }, ns);
    assert.deepEqual([between.lost, (await db.get(hash, ns)).supersededBy], [2, next]);
  });

  test("takes the caller's request id and actor", async () => {
    const time = Date.now().toString(16).padStart(12, "0");
    const requestId = `${time.slice(0, 8)}-${time.slice(8)}-7000-8000-000000000000`;
    const [ns, ann] = [fresh(), connect(given.address, { actor: "did:key:ann" })];
    const first = await ann.add("belief", COFFEE, { ...ns, requestId });
    assert.equal(await ann.add("belief", COFFEE, { ...ns, requestId }), first);
    assert.match(inspect(await db.stubs.governance.readJournal(ns), { depth: 5 }), /did:key:ann/);
  });

  test("moves to the address that answers", async (t) => {
    const routers = [await relay(t), await relay(t)];
    const [ns, client] = [fresh(), connect(routers.map((router) => router.address))];
    for (const down of [0, 1, 0]) {
      routers.forEach((router, at) => (router.isDown = at === down));
      routers[down]?.cut();
      await client.add("belief", COFFEE, ns);
    }
    assert.equal(await db.count(ns), 3);
  });

  test("gives up on a server that accepts and says nothing", async (t) => {
    const silent = createServer((socket) => socket.resume().on("error", () => {})).listen(
      0,
      "127.0.0.1",
    );
    await once(silent, "listening");
    t.after(() => silent.close());
    const client = connect(`127.0.0.1:${(silent.address() as AddressInfo).port}`, { ca });
    await assert.rejects(client.count(), { name: "Unavailable", message: /no answer/ });
  });

  test("watches without gaps or repeats while its connection is cut", async (t) => {
    const [ns, between] = [fresh(), await relay(t)];
    await db.add("belief", COFFEE, ns);
    const watcher = await connect(between.address).watch({ ...ns, cursor: "now" });
    const three = () =>
      db.addBatch(
        times(3, () => ({ type: "belief", fields: COFFEE })),
        ns,
      );
    const [written, seen] = [await three(), [] as string[]];
    for await (const change of watcher) {
      if (seen.push(change.hash) === 11) break;
      if (seen.length % 3) continue;
      if (seen.length === 6) between.cut();
      else between.loses = /added/;
      written.push(...(await three()));
    }
    const resumed = await db.watch({ ...ns, cursor: watcher.cursor });
    for (const source of [watcher, resumed]) {
      const { value } = await source[Symbol.asyncIterator]().next();
      assert.deepEqual([...seen, value.grain?.hash], written);
    }
    assert.equal(between.lost, 2);
  });

  test("ends a waiting call when it is aborted or closed", async () => {
    const [client, controller] = [connect(given.address), new AbortController()];
    const next = async (options: object) =>
      (await client.watch({ ...fresh(), ...options }))[Symbol.asyncIterator]().next();
    const [aborted, closed] = [next({ signal: controller.signal }), next({})];
    await client.count();
    controller.abort(new Error("enough"));
    await assert.rejects(aborted, /enough/);
    client.close();
    await assert.rejects(closed, { reason: "ERR_CLIENT_CLOSED" });
  });

  test("carries its token over TLS, on streams too", async () => {
    const [ns, admin] = [fresh(), connect(address, { token, ca })];
    const terms = { principal: "did:key:ann", verbs: ["read"], namespaces: [ns.namespace] };
    const reader = connect(address, {
      ca,
      token: (await admin.stubs.access.createToken(terms)).secret,
    });
    const hash = await admin.add("belief", COFFEE, ns);
    assert.equal((await reader.get(hash, ns)).hash, hash);
    await assert.rejects(reader.forget(hash, ns), Denied);
    const large = times(
      12,
      () => ({ type: "state", fields: { context: { a: "x".repeat(2 ** 20 - 99) } } }) as const,
    );
    await assert.rejects(connect(address, { ca }).addBatch(large), Unauthenticated);
    const first = (namespace: string) =>
      reader.stubs.memory.watch({ namespace })[Symbol.asyncIterator]().next();
    assert.equal((await first(ns.namespace)).value.changes[0].grain.hash, hash);
    await assert.rejects(first("other"), Denied);
    reader.close();
    assert.ok(!inspect(admin, { depth: 9, showHidden: true }).includes(token));
  });

  test("waits out a rate quota", async () => {
    const terms = { principal: "did:key:bob", verbs: ["read"], namespaces: ["default"] };
    const admin = connect(address, { token, ca });
    const { secret } = await admin.stubs.access.createToken({ ...terms, quota: { callsPerS: 8n } });
    const slow = connect(address, { ca, token: secret });
    assert.deepEqual(
      await Promise.all(times(12, () => slow.count())),
      times(12, () => 0),
    );
  });

  test("refuses a server that it cannot trust", async () => {
    const clients = [
      connect(address, { token, ca: otherCa }),
      connect(address, { token, tls: true }),
    ];
    await Promise.all([
      ...clients.map((client) => assert.rejects(client.count(), { reason: "ERR_TLS" })),
      assert.rejects(connect(address, { token }).count(), /does it want TLS/),
    ]);
  });

  test("never sends a token in clear to a host that is not spelled as loopback", async (t) => {
    const between = await relay(t);
    const elsewhere = between.address.replace("127.0.0.1", "127.1");
    assert.throws(() => connect(elsewhere, { token, tls: false }), InvalidArgument);
    await assert.rejects(connect(elsewhere, { token }).count(), Unavailable);
    assert.equal(between.heard[0]?.[0], 0x16); // a TLS handshake
    assert.ok(!Buffer.concat(between.heard).includes("HTTP/2"));
  });

  test("refuses bad settings at once", () => {
    for (const wrong of [
      "",
      "host",
      "http://127.0.0.1:1",
      "127.0.0.1:1@host:2",
      "127.0.0.1:99999",
      [],
    ]) {
      assert.throws(() => connect(wrong), { field: "address" });
    }
    assert.throws(() => connect(address, { token: "a\n" }), { field: "token" });
    assert.throws(() => connect(address, { ca: "package.json" }), { field: "ca" });
    assert.throws(() => connect(address, { timeoutMs: 0 }), { field: "timeoutMs" });
  });
});
