/** The connection to one server. */

import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { isIPv4 } from "node:net";

import type { Transport } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";

import { invalid, Unavailable } from "./errors.js";

const ADDRESS = /^([\w.-]+|\[[0-9a-f:]+\]):\d{1,5}$/i;
const CONNECT_MS = 3000;
// A server refuses a larger message midway, and Node would go on waiting to send the rest.
const MAX_MESSAGE_BYTES = 64 * 2 ** 20;
const MAX_QUEUED_MB = 1024; // Node's default, 10, is less than one full batch
// Pings tell a frozen server from a busy one.
const PINGS = { pingIntervalMs: 2000, pingTimeoutMs: 3000 };

export interface Security {
  token?: string;
  ca?: string;
  tls?: boolean;
}

/** By its spelling alone, since any other name may resolve elsewhere the next time. */
function isLoopback(host: string): boolean {
  return isIPv4(host) ? host.startsWith("127.") : ["localhost", "[::1]"].includes(host);
}

function readAuthorities(path: string): Buffer {
  try {
    const pem = readFileSync(path);
    new X509Certificate(pem);
    return pem;
  } catch (error) {
    throw invalid("ca", `must be the path of a file of PEM certificates (${error})`);
  }
}

export class Link {
  readonly #url: string;
  readonly #ca: string | undefined;
  #session: Http2SessionManager;
  #transport: Transport;
  #opening: Promise<void> | undefined;
  #hasFailed = false;

  constructor(
    readonly address: string,
    { token, ca, tls }: Security,
  ) {
    const host = ADDRESS.exec(address)?.[1]?.toLowerCase();
    if (!host || !URL.canParse(`http://${address}`)) {
      throw invalid("address", `must be HOST:PORT, not "${address}"`);
    }
    const needsTls = ca !== undefined || (token !== undefined && !isLoopback(host));
    if (needsTls && tls === false) {
      throw invalid("tls", "cannot be false with ca, or with a token that would cross a network");
    }
    this.#url = `${needsTls || tls ? "https" : "http"}://${address}`;
    this.#ca = ca;
    [this.#session, this.#transport] = this.#prepare();
  }

  #prepare(): [Http2SessionManager, Transport] {
    const ca = this.#ca === undefined ? undefined : readAuthorities(this.#ca);
    const http2 = { ca, rejectUnauthorized: true, maxSessionMemory: MAX_QUEUED_MB };
    const session = new Http2SessionManager(this.#url, PINGS, http2);
    const options = { baseUrl: this.#url, writeMaxBytes: MAX_MESSAGE_BYTES, acceptCompression: [] };
    return [session, createGrpcTransport({ ...options, sessionManager: session })];
  }

  /** Connects apart from any call, so that a silent host does not use up a call's whole time. */
  async ready(): Promise<Transport> {
    await (this.#opening ??= this.#open().finally(() => (this.#opening = undefined)));
    return this.#transport;
  }

  async #open(): Promise<void> {
    if (this.#hasFailed) {
      try {
        [this.#session, this.#transport] = this.#prepare(); // the CA may have been renewed
      } catch {
        // Its file is being written, so the certificates that were read before stay.
      }
    }
    const session = this.#session;
    let timer: NodeJS.Timeout | undefined;
    const silence = new Promise((resolve) => (timer = setTimeout(resolve, CONNECT_MS, "error")));
    const state = await Promise.race([session.connect(), silence]);
    clearTimeout(timer);
    this.#hasFailed = state === "error";
    if (!this.#hasFailed) return;
    const cause = session.error() ?? new Error("no answer");
    session.abort();
    const said = cause instanceof Error ? cause.message.trim() : String(cause);
    const isTls = this.#url.startsWith("https") && /cert|ssl|tls/i.test(said);
    const hint = isTls
      ? "it must speak TLS, with a certificate for that name from a CA that is public or in ca"
      : "is Grainmesh running there?";
    throw new Unavailable(`cannot connect to ${this.address}; ${hint} (${said})`, {
      reason: isTls ? "ERR_TLS" : "ERR_UNREACHABLE",
      cause,
    });
  }

  close(): void {
    this.#session.abort();
  }
}
