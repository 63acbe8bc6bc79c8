/** The errors that every call throws. They are those of the Python SDK. */

export interface ErrorDetails extends ErrorOptions {
  reason?: string;
  field?: string;
  metadata?: Record<string, string>;
}

export class GrainmeshError extends Error {
  /** A stable code for programs, the OMS one where OMS has one. */
  readonly reason: string;
  /** The path of the input at fault, or "". */
  readonly field: string;
  readonly metadata: Readonly<Record<string, string>>;

  constructor(message: string, details: ErrorDetails = {}) {
    super(message, details);
    this.name = new.target.name;
    this.reason = details.reason ?? "ERR_INTERNAL";
    this.field = details.field ?? "";
    this.metadata = details.metadata ?? {};
  }
}

/** The input is wrong or past a limit. Nothing was written. */
export class InvalidArgument extends GrainmeshError {}

/** The namespace holds no grain with that address. */
export class NotFound extends GrainmeshError {}

/** Another write came first. Nothing was written. */
export class Conflict extends GrainmeshError {
  /** The address of the grain that superseded the target first. */
  get winner(): string | undefined {
    return this.metadata.winner;
  }
}

/** The token or the store's rules forbid the call. */
export class Denied extends GrainmeshError {}

/** The token is missing, unknown, expired or revoked. */
export class Unauthenticated extends Denied {}

/** The store cannot be reached. A write may have been applied. */
export class Unavailable extends GrainmeshError {}

/** The server stayed too busy, or a rate quota stayed used up. */
export class Overloaded extends Unavailable {}

export function invalid(field: string, cause: string, reason = "ERR_SCHEMA"): InvalidArgument {
  return new InvalidArgument(`${field}: ${cause}`, { field, reason });
}
