/** What every call goes through: the token, a request id, retries, and our errors. */

import { randomBytes, randomInt, randomUUIDv7 } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { create, type DescMessage, type MessageInitShape } from "@bufbuild/protobuf";
import type { Transport } from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";

import { type GrainmeshError, invalid, Unavailable } from "./errors.js";
import { Link } from "./link.js";
import { checkKeys, checkRequest } from "./options.js";
import { errorOf } from "./status.js";

export interface ConnectOptions {
  /** A token's secret. Off loopback it turns TLS on. */
  token?: string;
  /** The path of a PEM file with the CAs to trust. It turns TLS on. */
  ca?: string;
  /** Turns TLS on without either of those, with the public CAs. */
  tls?: boolean;
  /** How long a call may take with all of its retries. By default, 30,000. */
  timeoutMs?: number;
  /** Who makes the writes, for the journal and for policies. A token names its own. */
  actor?: string;
}

const MAX_TIMEOUT_MS = 600_000; // well within the 15 minutes for which a request id is known
const FIRST_CONTACT_MS = 3000;
const OF_THE_SERVER = ["ERR_UNREACHABLE", "ERR_TLS", "ERR_DEADLINE", "ERR_CLOSED"];
const PASSING = [
  ...OF_THE_SERVER,
  ...["ERR_OVERLOADED", "ERR_NOT_READY", "ERR_NO_QUORUM", "ERR_CELL_DOWN", "ERR_WRONG_CELL"],
];
const OF_ONE_COPY = ["ERR_INTEGRITY", "ERR_STORAGE"];

function until<T>(signal: AbortSignal | undefined, promise: Promise<T>): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

export class Connection implements Transport {
  readonly timeoutMs: number;
  readonly #links: Link[];
  readonly #token: string | undefined;
  readonly #actor: string | undefined;
  #link: Link;
  #hasAnswered = false;
  #closed = false;

  constructor(address: string | readonly string[], options: ConnectOptions) {
    checkKeys(options, ["token", "ca", "tls", "timeoutMs", "actor"]);
    const { token, timeoutMs = 30_000 } = options;
    if (!(typeof timeoutMs === "number" && timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS)) {
      throw invalid("timeoutMs", `must be above 0 and at most ${MAX_TIMEOUT_MS}`);
    }
    if (token !== undefined && !(typeof token === "string" && /^[ -~]+$/.test(token))) {
      throw invalid("token", "must be printable ASCII, with no line break");
    }
    const addresses = Array.isArray(address) && address.length ? address : `${address}`.split(",");
    this.#links = addresses.map((each) => new Link(`${each}`.trim(), options));
    this.#link = this.#links[randomInt(this.#links.length)] as Link; // clients spread over routers
    this.#token = token;
    this.#actor = options.actor;
    this.timeoutMs = timeoutMs;
  }

  unary: Transport["unary"] = async (method, signal, timeoutMs, header, input) => {
    const request = this.#completed(method.input, input);
    const headers = this.#headers(header);
    const started = performance.now();
    const leftMs = () =>
      started + Math.min(timeoutMs ?? this.timeoutMs, MAX_TIMEOUT_MS) - performance.now();
    let spareCopies = this.#links.length - 1;
    let telling: GrainmeshError | undefined;
    for (let backoffMs = 20; ; backoffMs = Math.min(2 * backoffMs, 250)) {
      this.#checkWanted(signal);
      const link = this.#link;
      let error: GrainmeshError;
      try {
        const transport = await until(signal, link.ready());
        this.#checkWanted(signal);
        const patienceMs = Math.max(Math.ceil(leftMs()), 1);
        const reply = await transport.unary(method, signal, patienceMs, headers, request);
        this.#hasAnswered = true;
        return reply;
      } catch (cause) {
        this.#checkWanted(signal);
        error = this.#learn(link, cause);
      }
      // A last attempt that is cut short says less than the one before it.
      if (!telling || error.reason !== "ERR_DEADLINE") telling = error;
      const passing =
        PASSING.includes(error.reason) ||
        error.reason === "ERR_RATE_LIMIT" ||
        (OF_ONE_COPY.includes(error.reason) && spareCopies-- > 0);
      // Servers that have never answered are more likely wrong addresses than restarting.
      const hopeless =
        !this.#hasAnswered && performance.now() - started > FIRST_CONTACT_MS * this.#links.length;
      const pauseMs =
        Number(error.metadata.retry_after_ms ?? 0) + (backoffMs * (1 + Math.random())) / 2;
      if (!passing || hopeless || leftMs() <= pauseMs) throw telling;
      await sleep(pauseMs, undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  };

  /** A stream is not retried, since only its reader knows where to go on from. */
  stream: Transport["stream"] = async (method, signal, timeoutMs, header, input) => {
    this.#checkWanted(signal);
    const link = this.#link;
    const fail = (cause: unknown): never => {
      this.#checkWanted(signal);
      throw this.#learn(link, cause);
    };
    const checked: MessageInitShape<typeof method.input>[] = []; // our streams take one request
    for await (const request of input) checked.push(this.#completed(method.input, request));
    const transport = await until(signal, link.ready()).catch(fail);
    const reply = await transport
      .stream(method, signal, timeoutMs, this.#headers(header), createAsyncIterable(checked))
      .catch(fail);
    async function* messages() {
      try {
        yield* reply.message;
      } catch (cause) {
        fail(cause);
      }
    }
    return { ...reply, message: messages() };
  };

  close(): void {
    this.#closed = true;
    for (const link of this.#links) link.close();
  }

  /** Adds what makes the server know a retry, once for all attempts. */
  #completed<I extends DescMessage>(schema: I, input: MessageInitShape<I>): MessageInitShape<I> {
    checkRequest(schema, input);
    const request: Record<string, unknown> = { ...create(schema, input) };
    if (schema.field.requestId) request.requestId ||= randomUUIDv7();
    if (schema.field.actor && this.#actor) request.actor ||= this.#actor;
    if (schema.name === "CreateTokenRequest" && !(request.seed as Uint8Array).length) {
      request.seed = randomBytes(32);
    }
    return request as MessageInitShape<I>;
  }

  #headers(given: ConstructorParameters<typeof Headers>[0]): Headers {
    const headers = new Headers(given);
    if (this.#token) headers.set("authorization", `Bearer ${this.#token}`);
    return headers;
  }

  #checkWanted(signal: AbortSignal | undefined): void {
    signal?.throwIfAborted();
    if (this.#closed)
      throw new Unavailable("the client is closed", { reason: "ERR_CLIENT_CLOSED" });
  }

  /** Leaves a server that failed. */
  #learn(link: Link, cause: unknown): GrainmeshError {
    const error = errorOf(cause, link.address);
    this.#hasAnswered ||= !OF_THE_SERVER.includes(error.reason);
    if (link === this.#link && [...PASSING, ...OF_ONE_COPY].includes(error.reason)) {
      this.#link = this.#links[(this.#links.indexOf(link) + 1) % this.#links.length] as Link;
    }
    return error;
  }
}
