/** Free-form data, in which integers of 64 bits and floats stay what they are. */

import { invalid } from "./errors.js";
import type { Value } from "./gen/grainmesh_api/v1/value_pb.js";

/** A float with a whole value, such as 1.0. The plain number 1 is an integer. */
export class Float {
  constructor(readonly value: number) {}

  valueOf(): number {
    return this.value;
  }

  toJSON(): number {
    return this.value;
  }

  toString(): string {
    return isInteger(this.value) ? this.value.toFixed(1) : String(this.value);
  }
}

export type Data =
  null | boolean | number | bigint | Float | string | Uint8Array | Data[] | DataMap;

/** As in JSON, a key whose value is undefined is left out. */
export interface DataMap {
  [key: string]: Data | undefined;
}

const MAX_DEPTH = 32;
const MAX_ITEMS = 2 ** 20; // each takes at least a byte of a grain

function isInteger(number: number): boolean {
  return Number.isSafeInteger(number) && !Object.is(number, -0);
}

export function ofFloat(number: number): number | Float {
  return isInteger(number) ? new Float(number) : number;
}

export function ofInteger(integer: bigint): number | bigint {
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}

export function isMap(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  // Not a comparison with Object.prototype, of which a test runner's sandbox has its own.
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Encoding would silently turn half a character into U+FFFD, and so two names into one. */
export function checkText(text: string, path: string): string {
  if (text.isWellFormed()) return text;
  throw invalid(path, "text has half of a surrogate pair", "ERR_CORRUPT");
}

/** Writes the values of one grain or filter, and refuses a cycle before it has been walked far. */
export class ValueWriter {
  #room = MAX_ITEMS;

  value(data: unknown, path: string, depth = 2): Value {
    if (--this.#room < 0) throw invalid(path, "is larger than the limit of 1 MiB", "ERR_LIMIT");
    return { $typeName: "grainmesh.v1.Value", kind: this.#kind(data, path, depth) };
  }

  /** `depth` is the level of the map itself. */
  map(entries: [string, unknown][], prefix: string, depth = 1): Record<string, Value> {
    const fields: Record<string, Value> = Object.create(null);
    for (const [key, item] of entries) {
      const path = prefix + key;
      if (item !== undefined) fields[checkText(key, path)] = this.value(item, path, depth + 1);
    }
    return fields;
  }

  #kind(data: unknown, path: string, depth: number): Value["kind"] {
    switch (typeof data) {
      case "string":
        return { case: "stringValue", value: checkText(data, path) };
      case "boolean":
        return { case: "boolValue", value: data };
      case "number":
        return isInteger(data)
          ? { case: "intValue", value: BigInt(data) }
          : { case: "doubleValue", value: data };
      case "bigint":
        if (BigInt.asIntN(64, data) === data) return { case: "intValue", value: data };
        if (BigInt.asUintN(64, data) === data) return { case: "uintValue", value: data };
        throw invalid(path, "the integer does not fit in 64 bits", "ERR_RANGE");
    }
    if (data === null) return { case: "nullValue", value: 0 };
    if (data instanceof Float) return { case: "doubleValue", value: data.value };
    if (data instanceof Uint8Array) return { case: "bytesValue", value: data };
    if (depth > MAX_DEPTH) {
      throw invalid(path, "is nested deeper than the limit of 32 levels", "ERR_LIMIT");
    }
    if (Array.isArray(data)) {
      const values = Array.from(data, (item, at) => this.value(item, `${path}[${at}]`, depth + 1));
      return { case: "listValue", value: { $typeName: "grainmesh.v1.ValueList", values } };
    }
    if (isMap(data)) {
      const fields = this.map(Object.entries(data), `${path}.`, depth);
      return { case: "mapValue", value: { $typeName: "grainmesh.v1.ValueMap", fields } };
    }
    const found = typeof data === "object" ? `a ${data.constructor?.name}` : typeof data;
    const kinds = "text, a number, true, false, null, bytes, an array or a plain object";
    throw invalid(path, `must be ${kinds}, not ${found}`);
  }
}

/** The message for a request of the stubs. */
export function toValue(data: Data): Value {
  return new ValueWriter().value(data, "value");
}

export function fromValue(message: Value | undefined): Data {
  if (!message) return null;
  const { kind } = message;
  switch (kind.case) {
    case undefined:
    case "nullValue":
      return null;
    case "intValue":
    case "uintValue":
      return ofInteger(kind.value);
    case "doubleValue":
      return ofFloat(kind.value);
    case "listValue":
      return kind.value.values.map(fromValue);
    case "mapValue":
      return fromValues(kind.value.fields);
    default:
      return kind.value;
  }
}

export function fromValues(fields: Record<string, Value>): DataMap {
  return Object.fromEntries(Object.entries(fields).map(([key, item]) => [key, fromValue(item)]));
}
