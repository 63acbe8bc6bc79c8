/** A namespace's changes in order, without gaps or repeats. */

import type { ChangesResponse } from "./gen/grainmesh_api/v1/service_pb.js";
import { type Grain, readGrain } from "./grains.js";

export type ChangeKind = "added" | "superseded" | "forgotten" | "verified";

export interface Change {
  kind: ChangeKind;
  hash: string;
  /** The grain as it is now, unless it has been forgotten or hidden since. */
  grain: Grain | undefined;
  /** The address of the new version, if the kind is "superseded". */
  successor: string | undefined;
  timeMs: number;
  /** Watch from here to get the changes after this one. */
  cursor: string;
}

/**
 * Asks for the changes after its cursor, in a call that waits for one. That call is retried like
 * any other, on any router, and a slow reader holds nothing on the server.
 */
export class Watcher implements AsyncIterable<Change> {
  readonly #after: (cursor: string) => Promise<ChangesResponse>;
  readonly #namespace: string;
  #cursor: string;

  constructor(
    after: (cursor: string) => Promise<ChangesResponse>,
    namespace: string,
    cursor: string,
  ) {
    this.#after = after;
    this.#namespace = namespace;
    this.#cursor = cursor;
  }

  /** Where the next change comes from. After a break or an error, a new loop goes on from here. */
  get cursor(): string {
    return this.#cursor;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Change, never> {
    for (;;) {
      const page = await this.#after(this.#cursor);
      for (const { kind, grain, successor, timeMs, cursor } of page.changes) {
        this.#cursor = cursor;
        yield {
          kind: kind as ChangeKind,
          hash: grain?.hash ?? "",
          grain: readGrain(grain, this.#namespace),
          successor: successor || undefined,
          timeMs: Number(timeMs),
          cursor,
        };
      }
      this.#cursor = page.cursor;
    }
  }
}
