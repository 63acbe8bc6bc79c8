/** The options that calls share. A misspelled one is an error, since it might have set a scope. */

import { type DescMessage, ScalarType } from "@bufbuild/protobuf";

import { invalid } from "./errors.js";
import { Consistency, View } from "./gen/grainmesh_api/v1/service_pb.js";
import { checkText, isMap } from "./values.js";

export interface CallOptions {
  /** Ends the call with the signal's reason. A write may still be applied. */
  signal?: AbortSignal;
}

export interface NamespaceOptions extends CallOptions {
  /** "default" if the key is absent. */
  namespace?: string;
}

export interface ReadOptions extends NamespaceOptions {
  /** With "local", one replica answers from what it has. */
  consistency?: "linearizable" | "local";
}

export type Vector = readonly number[] | Float32Array | Float64Array;

export interface WriteOptions extends NamespaceOptions {
  /** A version 7 UUID, to repeat a call safely after it has thrown. By default, a new one. */
  requestId?: string;
}

export interface AddOptions extends WriteOptions {
  /** Without one, the store's model computes it. */
  vector?: Vector;
}

export function checkKeys(given: unknown, known: readonly string[], path = "options"): void {
  if (!isMap(given)) throw invalid(path, "must be a plain object");
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown !== undefined) {
    throw invalid(`${path}.${unknown}`, `is not known; there are ${known.join(", ")}`);
  }
}

/** Protobuf would write the text "false" as true, and anything at all as text. */
function checkScalar(type: ScalarType | undefined, given: unknown, path: string): void {
  if (given === undefined) return;
  if (type === ScalarType.BOOL && typeof given !== "boolean") {
    throw invalid(path, "must be true or false");
  }
  if (type === ScalarType.STRING) {
    if (typeof given !== "string") throw invalid(path, "must be text");
    checkText(given, path);
  }
}

/** As checkKeys, for a request, from which protobuf would drop what it does not know. */
export function checkRequest(schema: DescMessage, given: unknown, path = "request"): void {
  if (Array.isArray(given)) {
    return given.forEach((item, at) => checkRequest(schema, item, `${path}[${at}]`));
  }
  if (!isMap(given) || given.$typeName) return;
  checkKeys(
    given,
    schema.members.map((member) => member.localName),
    path,
  );
  for (const member of schema.members) {
    let value = given[member.localName];
    const choice = member.kind === "oneof" && isMap(value) ? value : undefined;
    const field = member.kind === "field" ? member : schema.field[String(choice?.case)];
    if (choice?.case !== undefined && !field)
      throw invalid(`${path}.${choice.case}`, "is not known");
    if (choice) value = choice.value;
    if (field?.name === "namespace" && "namespace" in given && value === undefined) {
      checkName(value); // it would be sent as the default namespace
    }
    if (field?.fieldKind === "scalar") checkScalar(field.scalar, value, field.localName);
    if (field?.fieldKind === "list" && Array.isArray(value) && field.scalar) {
      for (const item of value) checkScalar(field.scalar, item ?? null, field.localName);
    }
    if (!field?.message) continue;
    if (field.fieldKind === "map" && isMap(value)) value = Object.values(value);
    checkRequest(field.message, value, `${path}.${field.localName}`);
  }
}

export function checkName(name: unknown, path = "namespace"): string {
  if (typeof name === "string" && name) return checkText(name, path).normalize();
  throw invalid(path, `must be text that is not empty, and is ${JSON.stringify(name)}`);
}

/** `{ namespace: user.id }` with no id must not reach a namespace that everyone shares. */
export function namespaceOf(options: NamespaceOptions, ...known: string[]): string {
  checkKeys(options, ["namespace", "signal", ...known]);
  return "namespace" in options ? checkName(options.namespace) : "default";
}

export function choose<T>(option: string, given: string, choices: Record<string, T>): T {
  if (Object.hasOwn(choices, given)) return choices[given] as T;
  throw invalid(option, `must be one of ${Object.keys(choices).join(", ")}, not "${given}"`);
}

/** On the wire, 0 would mean the default. */
export function positive(option: string, given: number | undefined): number | undefined {
  if (given === undefined || (Number.isInteger(given) && given > 0)) return given;
  throw invalid(option, `must be a whole number above 0, not ${given}`, "ERR_RANGE");
}

export function vectorOf(vector: Vector | undefined, path = "vector"): number[] {
  if (vector === undefined) return [];
  const numbers = Array.from(vector ?? []);
  if (numbers.length && numbers.every((item) => typeof item === "number")) return numbers;
  throw invalid(path, "must be a flat array of numbers that is not empty");
}

export function reading(options: ReadOptions, ...known: string[]) {
  return {
    namespace: namespaceOf(options, "consistency", ...known),
    consistency: choose("consistency", options.consistency ?? "linearizable", {
      linearizable: Consistency.UNSPECIFIED,
      local: Consistency.LOCAL,
    }),
  };
}

export function readingGrains(options: ReadOptions, ...known: string[]) {
  return { ...reading(options, ...known), view: View.BLOB };
}

export function writing(options: WriteOptions, ...known: string[]) {
  return { namespace: namespaceOf(options, "requestId", ...known), requestId: options.requestId };
}

export function adding(options: AddOptions) {
  return { ...writing(options, "vector"), vector: vectorOf(options.vector) };
}
