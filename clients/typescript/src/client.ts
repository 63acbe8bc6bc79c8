/** The calls that agents make most, with plain objects. `stubs` has all the others. */

import { create } from "@bufbuild/protobuf";

import { Connection, type ConnectOptions } from "./connection.js";
import { invalid } from "./errors.js";
import * as pb from "./gen/grainmesh_api/v1/service_pb.js";
import type { Changes, Fields, Grain, GrainType } from "./grains.js";
import { readGrain, writeFields, writeGrain } from "./grains.js";
import type { AddOptions, CallOptions, NamespaceOptions, ReadOptions } from "./options.js";
import type { Vector, WriteOptions } from "./options.js";
import { adding, checkKeys, checkName, choose, namespaceOf, positive } from "./options.js";
import { reading, readingGrains, vectorOf, writing } from "./options.js";
import { SELECTION, type Selection, selectionOf } from "./selection.js";
import { type Stubs, stubsOn } from "./stubs.js";
import { type ChangeKind, Watcher } from "./watch.js";

export type NewGrain = {
  [T in GrainType]: { type: T; fields: Fields<T>; vector?: Vector };
}[GrainType];

export interface RecallOptions<T extends GrainType> extends ReadOptions, Selection<T> {
  /** The most hits. By default, 10. */
  k?: number;
  mode?: "hybrid" | "keyword" | "vector";
  /** The query's vector. Without one, the store's model computes it. */
  vector?: Vector;
  /** In place of `namespace`: up to 100 to search as one. */
  namespaces?: readonly string[];
  /** Gives each hit the parts of its score. */
  explain?: boolean;
}

export interface Hit<T extends GrainType = GrainType> {
  grain: Grain<T>;
  score: number;
  explanation: Record<string, number>;
  /** The hyperedges that the grain is in. */
  hints: pb.Hint[];
}

/** `pending` counts the namespace's grains that still wait for a vector. */
export type Hits<T extends GrainType = GrainType> = Hit<T>[] & { readonly pending: number };

export interface WatchOptions extends NamespaceOptions, Pick<Selection, "type" | "where"> {
  /** That of an earlier change, or "now". By default, the namespace's beginning. */
  cursor?: string;
  kinds?: readonly ChangeKind[];
}

export interface Erasure {
  erased: string[];
  /** Those that a hold or a retention policy keeps. */
  kept: Awaited<ReturnType<Stubs["governance"]["forgetSubject"]>>["kept"];
  /** Other grains that were derived from the erased ones, or link to them. */
  derived: string[];
}

const MODES = { hybrid: pb.Mode.UNSPECIFIED, keyword: pb.Mode.KEYWORD, vector: pb.Mode.VECTOR };
const MAX_PAGE = 1000;
const WAIT_MS = 2000; // how long a server holds a call that waits

async function* pages<Page extends { nextPageToken: string }>(
  read: (pageToken: string) => Promise<Page>,
): AsyncGenerator<Page> {
  let pageToken = "";
  do {
    const page = await read(pageToken);
    yield page;
    pageToken = page.nextPageToken;
  } while (pageToken);
}

function grainsOf(stored: pb.StoredGrain[], namespace: string): Grain[] {
  return stored.flatMap((each) => readGrain(each, namespace) ?? []);
}

export class Client {
  /** Every method of every public service, with this client's token, retries and errors. */
  readonly stubs: Stubs;
  readonly #memory: Stubs["memory"];
  readonly #connection: Connection;

  constructor(address: string | readonly string[], options: ConnectOptions = {}) {
    this.#connection = new Connection(address, options);
    this.stubs = stubsOn(this.#connection);
    this.#memory = this.stubs.memory;
  }

  /** Stores a grain, and gives its address. */
  async add<T extends GrainType>(
    type: T,
    fields: Fields<T>,
    options: AddOptions = {},
  ): Promise<string> {
    const request = { ...adding(options), grain: writeGrain(type, fields) };
    return (await this.#memory.add(request, options)).hash;
  }

  /** Stores all or none, in one namespace. */
  async addBatch(batch: readonly NewGrain[], options: WriteOptions = {}): Promise<string[]> {
    const grains = batch.map((item, at) => {
      checkKeys(item, ["type", "fields", "vector"], `grains[${at}]`);
      return create(pb.NewGrainSchema, {
        form: { case: "grain", value: writeGrain(item.type, item.fields, `grains[${at}].`) },
        vector: vectorOf(item.vector, `grains[${at}].vector`),
      });
    });
    return (await this.#memory.addBatch({ ...writing(options), grains }, options)).hashes;
  }

  /** Stores a .mg blob byte for byte, in its own namespace unless one is given. */
  async putBlob(blob: Uint8Array, options: AddOptions = {}): Promise<string> {
    const request = { ...adding(options), namespace: options.namespace ?? "", blob };
    return (await this.#memory.putBlob(request, options)).hash;
  }

  /** Stores a new version. The loser of a race gets `Conflict`. */
  async supersede(hash: string, changes: Changes, options: AddOptions = {}): Promise<string> {
    const request = { ...adding(options), hash, changes: writeFields(changes, "changes") };
    return (await this.#memory.supersede(request, options)).hash;
  }

  /** Removes one grain for good. */
  async forget(
    hash: string,
    options: WriteOptions & { justification?: string } = {},
  ): Promise<void> {
    const request = { ...writing(options, "justification"), justification: options.justification };
    await this.#memory.forget({ ...request, hash }, options);
  }

  /** Erases every grain about a person; with `mentions`, also those that have the name anywhere. */
  async forgetSubject(
    subject: string,
    options: NamespaceOptions & { mentions?: boolean } = {},
  ): Promise<Erasure> {
    const namespace = namespaceOf(options, "mentions");
    const request = {
      namespace,
      subject: checkName(subject, "subject"),
      mentions: options.mentions,
    };
    const all = [];
    const erase = (pageToken: string) =>
      this.stubs.governance.forgetSubject({ ...request, pageToken }, options);
    for await (const page of pages(erase)) all.push(page);
    const erased = new Set(all.flatMap((page) => page.erased));
    const derived = new Set(
      all.flatMap((page) => page.derived).filter((hash) => !erased.has(hash)),
    );
    return { erased: [...erased], kept: all.flatMap((page) => page.kept), derived: [...derived] };
  }

  /** The grain, current or superseded. */
  async get(hash: string, options: ReadOptions = {}): Promise<Grain> {
    const request = { ...readingGrains(options), hash };
    return readGrain((await this.#memory.get(request, options)).grain, request.namespace) as Grain;
  }

  /** A grain or undefined for each address. */
  async getMany(
    hashes: readonly string[],
    options: ReadOptions = {},
  ): Promise<(Grain | undefined)[]> {
    const request = readingGrains(options);
    const found = new Map<string, Grain>();
    const wanted = [...new Set(hashes)];
    while (wanted.length) {
      const reply = await this.#memory.getMany(
        { ...request, hashes: wanted.splice(-MAX_PAGE) },
        options,
      );
      for (const grain of grainsOf(reply.grains, request.namespace)) found.set(grain.hash, grain);
      wanted.push(...reply.unread);
    }
    return hashes.map((hash) => found.get(hash));
  }

  /** All versions, oldest first, given any of them. */
  async history(hash: string, options: ReadOptions = {}): Promise<Grain[]> {
    const request = { ...readingGrains(options), hash };
    const versions = [];
    for await (const page of pages((pageToken) =>
      this.#memory.history({ ...request, pageToken }, options),
    )) {
      versions.push(...grainsOf(page.grains, request.namespace));
    }
    return versions;
  }

  /** Lists grains, newest first, a page at a time. */
  async *scan<T extends GrainType>(
    options: ReadOptions & Selection<T> & { pageSize?: number } = {},
  ): AsyncGenerator<Grain<T>> {
    const request = {
      ...readingGrains(options, ...SELECTION, "pageSize"),
      selection: selectionOf(options),
      pageSize: positive("pageSize", options.pageSize),
    };
    for await (const page of pages((pageToken) =>
      this.#memory.scan({ ...request, pageToken }, options),
    )) {
      yield* grainsOf(page.grains, request.namespace) as Grain<T>[];
    }
  }

  async count(options: ReadOptions & Selection = {}): Promise<number> {
    const request = { ...reading(options, ...SELECTION), selection: selectionOf(options) };
    return Number((await this.#memory.count(request, options)).count);
  }

  /** The best matches first. With neither a query nor a vector, the newest grains. */
  async recall<T extends GrainType>(query = "", options: RecallOptions<T> = {}): Promise<Hits<T>> {
    if (typeof query !== "string") throw invalid("query", "must be text; options come second");
    const request = {
      ...readingGrains(options, ...SELECTION, "k", "mode", "vector", "namespaces", "explain"),
      query,
      selection: selectionOf(options),
      k: positive("k", options.k),
      mode: choose("mode", options.mode ?? "hybrid", MODES),
      vector: vectorOf(options.vector),
      explain: options.explain,
      namespaces: [] as string[],
    };
    if ("namespaces" in options) {
      if (
        !Array.isArray(options.namespaces) ||
        !options.namespaces.length ||
        "namespace" in options
      ) {
        throw invalid("namespaces", "must be an array of one or more, in place of namespace");
      }
      request.namespaces = options.namespaces.map((name) => checkName(name, "namespaces"));
      request.namespace = "";
    }
    const reply = await this.#memory.recall(request, options);
    const hits = [];
    for (const { grain: stored, namespace: own, score, explanation, hints } of reply.hits) {
      const namespace = own || request.namespace || (request.namespaces[0] as string);
      const { signal, consistency } = options;
      // Once a reply is full its hits come bare, and such a grain may be gone by now.
      const grain =
        readGrain(stored, namespace) ??
        (await this.getMany([stored?.hash ?? ""], { namespace, signal, consistency }))[0];
      const parts = Object.fromEntries(explanation.map(({ name, value }) => [name, value]));
      if (grain) hits.push({ grain, score, explanation: parts, hints });
    }
    return Object.defineProperty(hits, "pending", { value: Number(reply.pending) }) as Hits<T>;
  }

  /** Resolves once the starting point is fixed, so that no later write is missed. */
  async watch(options: WatchOptions = {}): Promise<Watcher> {
    const request = {
      namespace: namespaceOf(options, "cursor", "type", "where", "kinds"),
      selection: selectionOf(options),
      kinds: [...(options.kinds ?? [])],
      view: pb.View.BLOB,
    };
    const after = (cursor: string) =>
      this.#memory.changes({ ...request, cursor }, this.#waiting(options));
    const { cursor = "" } = options;
    return new Watcher(
      after,
      request.namespace,
      cursor === "now" ? (await after(cursor)).cursor : cursor,
    );
  }

  /** Resolves when the grains written so far have their vectors. */
  async flush(options: NamespaceOptions = {}): Promise<void> {
    const request = { namespace: namespaceOf(options), waitMs: WAIT_MS };
    let [pending, mark] = [1n, 0n];
    while (pending) {
      ({ pending, mark } = await this.#memory.flush({ ...request, mark }, this.#waiting(options)));
    }
  }

  /** Each namespace with its counts, by name. */
  async namespaces(options: CallOptions = {}): Promise<pb.Namespace[]> {
    checkKeys(options, ["signal"]);
    const found = [];
    for await (const page of pages((pageToken) =>
      this.#memory.listNamespaces({ pageToken }, options),
    )) {
      found.push(...page.namespaces);
    }
    return found.sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** Ends the calls in progress too. A client that is idle does not keep its process alive. */
  close(): void {
    this.#connection.close();
  }

  #waiting({ signal }: CallOptions) {
    return { signal, timeoutMs: this.#connection.timeoutMs + WAIT_MS };
  }
}

/** A client of a server, or of a cluster's routers. It connects with its first call. */
export function connect(address: string | readonly string[], options: ConnectOptions = {}): Client {
  return new Client(address, options);
}
