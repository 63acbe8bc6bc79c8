/** From a failed gRPC call to one of our errors. */

import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { Code, ConnectError } from "@connectrpc/connect";

import * as errors from "./errors.js";

const KINDS: Partial<Record<Code, typeof errors.GrainmeshError>> = {
  [Code.InvalidArgument]: errors.InvalidArgument,
  [Code.NotFound]: errors.NotFound,
  [Code.Aborted]: errors.Conflict,
  [Code.PermissionDenied]: errors.Denied,
  [Code.Unauthenticated]: errors.Unauthenticated,
  [Code.Unavailable]: errors.Unavailable,
  [Code.ResourceExhausted]: errors.Overloaded,
};

/** The occurrences of a string or message field. The two details that we read have no others. */
function all(message: Uint8Array | undefined, wanted: number): Uint8Array[] {
  const reader = new BinaryReader(message ?? new Uint8Array());
  const found = [];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    if (number === wanted && type === WireType.LengthDelimited) found.push(reader.bytes());
    else reader.skip(type, number);
  }
  return found;
}

function text(message: Uint8Array | undefined, number: number): string {
  return new TextDecoder().decode(all(message, number)[0]);
}

function detail(error: ConnectError, type: string): Uint8Array | undefined {
  for (const each of error.details) {
    if ("type" in each && each.type === type) return each.value;
  }
  return undefined;
}

/** The error that the server raised, or else what went wrong on the way to it. */
export function errorOf(cause: unknown, peer: string): errors.GrainmeshError {
  if (cause instanceof errors.GrainmeshError) return cause;
  const error = ConnectError.from(cause);
  const said = error.rawMessage;
  const info = detail(error, "google.rpc.ErrorInfo");
  if (info) {
    return new (KINDS[error.code] ?? errors.GrainmeshError)(said, {
      reason: text(info, 1),
      field: text(all(detail(error, "google.rpc.BadRequest"), 1)[0], 1),
      metadata: Object.fromEntries(all(info, 3).map((entry) => [text(entry, 1), text(entry, 2)])),
    });
  }
  if (said.startsWith("serialize binary")) return errors.invalid("request", said);
  if (error.code === Code.Unimplemented || said.startsWith("parse binary")) {
    return new errors.GrainmeshError(`${peer} answered: ${said}`, { cause });
  }
  if (error.code === Code.DeadlineExceeded) {
    return new errors.Unavailable(`${peer} did not answer in time`, { reason: "ERR_DEADLINE" });
  }
  if (error.code === Code.ResourceExhausted) {
    return said.includes("larger than")
      ? errors.invalid("request", said, "ERR_LIMIT")
      : new errors.Overloaded(`${peer} is too busy (${said})`, { reason: "ERR_OVERLOADED" });
  }
  // The code says nothing here: a connection that is reset has that of a lost race, ABORTED.
  const hint = "is Grainmesh running there, and does it want TLS (the option ca)?";
  return new errors.Unavailable(`cannot reach ${peer}; ${hint} (${said})`, {
    reason: "ERR_UNREACHABLE",
    cause,
  });
}
