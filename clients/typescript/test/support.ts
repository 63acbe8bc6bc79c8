/** tests/typescript starts the servers, and runs these files against the installed package. */

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect as dial, createServer, type Socket } from "node:net";
import type { TestContext } from "node:test";

import { connect } from "grainmesh";

export const given = JSON.parse(process.env.GRAINMESH_TEST ?? "") as {
  address: string;
  guarded: { address: string; token: string; ca: string; otherCa: string };
  /** What the Python SDK stored in the namespace "python". */
  addresses: Record<string, string>;
  maxMessageBytes: number;
  services: Record<string, string[]>;
};

export const db = connect(given.address);

export const COFFEE = { subject: "john", relation: "likes", object: "coffee" };
export const EAST = [1, 0, 0, 0];
export const MODES = ["keyword", "vector", "hybrid"] as const;

export const fresh = () => ({ namespace: randomUUID() });
export const times = <T>(length: number, make: (at: number) => T) =>
  Array.from({ length }, (_, at) => make(at));

export function hashes(found: ({ hash: string } | { grain: { hash: string } })[]): string[] {
  return found.map((one) => ("hash" in one ? one : one.grain).hash);
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

/** Stands between a client and the plaintext server, until the test ends. */
export async function relay(test: TestContext) {
  const sockets = new Set<Socket>();
  const state = {
    address: "",
    isDown: false,
    /** A reply that this matches is not passed on, and its connection is reset. */
    loses: undefined as RegExp | undefined,
    lost: 0,
    heard: [] as Buffer[],
    cut: () => sockets.forEach((socket) => socket.destroy()),
  };
  const server = createServer({ noDelay: true }, (client) => {
    if (state.isDown) return client.destroy();
    const upstream = dial({
      port: Number(given.address.split(":")[1]),
      host: "127.0.0.1",
      noDelay: true,
    });
    for (const [one, other] of [
      [client, upstream],
      [upstream, client],
    ] as const) {
      sockets.add(one.on("error", () => {}).on("close", () => other.destroy()));
    }
    client.on("data", (data: Buffer) => state.heard.push(data)).pipe(upstream);
    upstream.on("data", (data) => {
      if (!state.loses?.test(data.toString("latin1"))) return client.write(data);
      state.loses = undefined;
      state.lost++;
      return client.resetAndDestroy();
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  state.address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  test.after(() => (state.cut(), server.close()));
  return state;
}
