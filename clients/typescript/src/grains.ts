/** Between plain fields and the grains on the wire. The server checks and encodes each grain. */

import { create } from "@bufbuild/protobuf";

import { invalid } from "./errors.js";
import type { CommonFields, FieldsByType } from "./gen/fields.js";
import { type Grain as GrainMessage, GrainSchema } from "./gen/grainmesh_api/v1/grain_pb.js";
import type { StoredGrain } from "./gen/grainmesh_api/v1/service_pb.js";
import type { Value } from "./gen/grainmesh_api/v1/value_pb.js";
import { unpack } from "./msgpack.js";
import { COMMON, type Shape, TIME_FIELDS, TYPES } from "./schema.js";
import { type Data, type DataMap, Float, isMap, ValueWriter } from "./values.js";

export type GrainType = keyof FieldsByType;

/** Epoch milliseconds, a Date, or ISO 8601 text with a zone. */
export type Time = number | Date | string;

/** Fields by name, of which any may be your own. In a new version, null removes one. */
export type Changes = Record<string, Data | Date | undefined>;

export type Fields<T extends GrainType> = FieldsByType<Time>[T] & Changes;

interface Held<Type, Declared> {
  hash: string;
  type: Type;
  namespace: string;
  fields: Declared & { created_at: number } & DataMap;
  blob: Uint8Array;
  storedAt: number;
  supersededBy: string | undefined;
  systemValidTo: number | undefined;
  verificationStatus: string;
  /** A Consensus grain that the store wrote itself. */
  tallied: boolean;
}

/** A stored grain. The type of an opaque one is its type byte, such as "0x0b". */
export type Grain<T extends GrainType | "opaque" = GrainType | "opaque"> = T extends GrainType
  ? Held<T, FieldsByType[T]>
  : Held<`0x${string}`, CommonFields>;

const HEADER_BYTES = 9;
const TYPE_BYTE = 2;

/** Leaves all but a Date in a time field as it is. */
export function withoutDate(field: string, value: unknown): unknown {
  return value instanceof Date && TIME_FIELDS.has(field) ? value.getTime() : value;
}

export function writeFields(fields: unknown, path: string, prefix = ""): Record<string, Value> {
  if (!isMap(fields)) throw invalid(prefix + path, "must be a plain object");
  const entries = Object.entries(fields);
  for (const entry of entries) entry[1] = withoutDate(...entry);
  return new ValueWriter().map(entries, prefix);
}

/** Every field goes by name, so that the server treats it as it does one from the Python SDK. */
export function writeGrain(type: string, fields: unknown, prefix = ""): GrainMessage {
  const kind = TYPES.find(({ name }) => name === type);
  if (!kind) {
    const renamed = TYPES.find(({ formerName }) => formerName && formerName === type);
    const hint = renamed
      ? `it is now "${renamed.name}"`
      : `use ${TYPES.map((t) => t.name).join(", ")}`;
    throw invalid(`${prefix}type`, `unknown grain type "${type}"; ${hint}`, "ERR_UNKNOWN_TYPE");
  }
  const grain = create(GrainSchema);
  grain.kind = { case: kind.name, value: create(kind.message) } as GrainMessage["kind"];
  grain.extra = writeFields(fields, "fields", prefix);
  return grain;
}

function expand(shape: Shape, packed: unknown): unknown {
  if (Array.isArray(packed)) return packed.map((item) => expand(shape, item));
  if (!isMap(packed)) return packed;
  // A foreign blob may have both "s" and "subject". The declared one is the field, so it goes last.
  const own: [string, unknown][] = [];
  const declared: [string, unknown][] = [];
  for (const [key, value] of Object.entries(packed)) {
    const field = shape.get(key);
    if (!field) own.push([key, value]);
    else if (field.shape) declared.push([field.name, expand(field.shape, value)]);
    else declared.push([field.name, field.isFloat && value instanceof Float ? value.value : value]);
  }
  return Object.fromEntries(own.concat(declared));
}

/** Reads a grain that came as a blob, the one form in which every grain can come. */
export function readGrain(stored: StoredGrain | undefined, namespace: string): Grain | undefined {
  if (stored?.form.case !== "blob") return undefined;
  const blob = new Uint8Array(stored.form.value); // a copy, or it would keep the whole reply alive
  const code = blob[TYPE_BYTE] ?? 0;
  const kind = TYPES.find((each) => each.code === code);
  const replacedAt = stored.status?.systemValidTo;
  return {
    hash: stored.hash,
    type: kind?.name ?? `0x${code.toString(16).padStart(2, "0")}`,
    namespace,
    fields: expand(kind?.shape ?? COMMON, unpack(blob.subarray(HEADER_BYTES))),
    blob,
    storedAt: Number(stored.storedAt),
    supersededBy: stored.status?.supersededBy,
    systemValidTo: replacedAt === undefined ? undefined : Number(replacedAt),
    verificationStatus: stored.status?.verificationStatus ?? "unverified",
    tallied: stored.tallied,
  } as Grain;
}
