/** Which grains a read considers: from the options that people write to the message. */

import { create } from "@bufbuild/protobuf";

import { invalid } from "./errors.js";
import * as pb from "./gen/grainmesh_api/v1/service_pb.js";
import { type GrainType, type Time, withoutDate } from "./grains.js";
import { checkRequest } from "./options.js";
import { type Data, isMap, ValueWriter } from "./values.js";

type Operand = Data | Date | Date[];
type Operator = "eq" | "ne" | "gt" | "gte" | "lt" | "lte" | "in" | "contains" | "exists";

/** Such as `{ subject: "john", importance: { gt: 0.5 }, or: [...], not: {...} }`. */
export interface Where {
  [field: string]: Operand | Partial<Record<Operator, Operand>> | Where | Where[];
}

export interface Selection<T extends GrainType = GrainType> {
  type?: T;
  where?: Where;
  includeSuperseded?: boolean;
  includeExpired?: boolean;
  includeRetracted?: boolean;
  /** What was true at this time. */
  validAt?: Time;
  /** What the store believed at this time. */
  knownAt?: Time;
}

export const SELECTION = [
  ...["type", "where", "validAt", "knownAt"],
  ...["includeSuperseded", "includeExpired", "includeRetracted"],
];

type Quantifier = "allOf" | "anyOf" | "noneOf";

const QUANTIFIERS = new Map<string, Quantifier>([
  ["and", "allOf"],
  ["or", "anyOf"],
  ["not", "noneOf"],
]);
const MAX_DEPTH = 32;
const ISO_8601 = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i;

function group(quantifier: Quantifier, filters: pb.Filter[]): pb.Filter {
  return create(pb.FilterSchema, { kind: { case: quantifier, value: { filters } } });
}

function filterOf(where: unknown, writer: ValueWriter, depth: number): pb.Filter {
  if (!isMap(where)) throw invalid("where", "must be a plain object of fields");
  if (depth > MAX_DEPTH) {
    throw invalid("where", "the filter is nested deeper than the limit of 32 levels", "ERR_LIMIT");
  }
  const inner = depth + Number(Object.keys(where).length > 1);
  const filters = Object.entries(where).flatMap(([field, test]) => {
    const path = `where.${field}`;
    const quantifier = QUANTIFIERS.get(field);
    if (quantifier) {
      if (field !== "not" && !Array.isArray(test))
        throw invalid(path, "must be an array of filters");
      return group(
        quantifier,
        [test].flat().map((part) => filterOf(part, writer, inner + 1)),
      );
    }
    const tests = Object.entries(
      isMap(test) ? test : { [Array.isArray(test) ? "contains" : "eq"]: test },
    );
    if (!tests.length) throw invalid(path, "has no operator");
    // An undefined operand is refused: to leave its condition out would widen the result.
    return tests.map(([op, given]) => {
      const plain = (item: unknown) => withoutDate(field, item);
      const value = writer.value(Array.isArray(given) ? given.map(plain) : plain(given), path);
      return create(pb.FilterSchema, { kind: { case: "condition", value: { field, op, value } } });
    });
  });
  return filters.length === 1 && filters[0] ? filters[0] : group("allOf", filters);
}

/** Date.parse alone takes a time without a zone as local, and 30 February as 2 March. */
function parseTime(text: string): number {
  const day = ISO_8601.exec(text)?.[1];
  return day && new Date(day).toJSON()?.startsWith(day) ? Date.parse(text) : NaN;
}

function epochMs(time: Time | undefined, option: string): bigint | undefined {
  if (time === undefined) return undefined;
  const ms = typeof time === "string" ? parseTime(time) : time instanceof Date ? +time : time;
  if (Number.isSafeInteger(ms)) return BigInt(ms);
  throw invalid(option, "must be epoch milliseconds, a Date, or ISO 8601 with a time zone");
}

export function selectionOf(options: Selection): pb.Selection {
  const { type, where, includeSuperseded, includeExpired, includeRetracted } = options;
  if (type !== undefined && !type) throw invalid("type", "must not be empty", "ERR_EMPTY");
  const plain = { type, includeSuperseded, includeExpired, includeRetracted };
  checkRequest(pb.SelectionSchema, plain);
  return create(pb.SelectionSchema, {
    ...plain,
    where: where === undefined ? undefined : filterOf(where, new ValueWriter(), 1),
    validAt: epochMs(options.validAt, "validAt"),
    knownAt: epochMs(options.knownAt, "knownAt"),
  });
}
