import type { Schemas } from "./api.js";

/** The parent of the errors that this package defines. */
export class HalfpastError extends Error {
  override name = "HalfpastError";
}

/** A reply with a status other than 2xx. */
export class RefusedError extends HalfpastError {
  override name = "RefusedError";
  readonly status: number;
  /** The problem's code. It is missing if the reply was not Halfpast's, as when it came from a proxy. */
  readonly code: Schemas["ProblemCode"] | (string & {}) | undefined;
  /** The field, parameter or header at fault. */
  readonly field: string | undefined;
  /** Where a filter fails, in characters from 1. */
  readonly position: number | undefined;
  /** How long the server asked the caller to wait, or 0. */
  readonly retryAfterMs: number;

  constructor(status: number, problem: Partial<Schemas["Problem"]>, retryAfterMs = 0) {
    super(`${problem.detail} (${problem.code ?? `HTTP ${status}`})`);
    this.status = status;
    this.code = problem.code;
    this.field = problem.field;
    this.position = problem.position;
    this.retryAfterMs = retryAfterMs;
  }
}

/** No whole reply came. */
export class ConnectionError extends HalfpastError {
  override name = "ConnectionError";
}

/** The write may or may not have happened. After any other error from a publish, nothing was written. */
export class OutcomeUnknownError extends HalfpastError {
  override name = "OutcomeUnknownError";

  constructor(what: string, cause: unknown) {
    super(`the outcome of ${what} is unknown: ${textOf(cause)}`, { cause });
  }
}

/** An operator, or `on_exhausted: "rollback"`, had already decided the opposite of the local transaction's outcome. */
export class OverruledError extends HalfpastError {
  override name = "OverruledError";
  readonly transactionId: string;
  /** The server's state, which stands. */
  readonly state: "committed" | "rolled_back";

  constructor(transactionId: string, state: "committed" | "rolled_back", cause: unknown) {
    super(`transaction ${transactionId} is ${state} on the server, and its local transaction is not`, { cause });
    this.transactionId = transactionId;
    this.state = state;
  }
}

/** A handler throws this to have its message come again after a delay, in place of the group's backoff. */
export class RetryAfter extends Error {
  override name = "RetryAfter";
  readonly delayMs: number;

  constructor(delayMs: number, message = "the handler asked to try again", options?: ErrorOptions) {
    super(message, options);
    this.delayMs = wholeMs(delayMs);
  }
}

/** A handler throws this to say "not yet": its message comes again after a delay, at no cost in attempts. */
export class ReleaseAfter extends Error {
  override name = "ReleaseAfter";
  readonly delayMs: number;

  constructor(delayMs: number) {
    super("the handler put the message off");
    this.delayMs = wholeMs(delayMs);
  }
}

function wholeMs(delayMs: number): number {
  if (!Number.isFinite(delayMs)) throw new RangeError(`${delayMs} is not a number of milliseconds`);
  return Math.max(0, Math.ceil(delayMs));
}

/** A handler throws this to have its message dead-lettered at once. */
export class DeadLetter extends Error {
  override name = "DeadLetter";
}

export function textOf(thrown: unknown): string {
  if (thrown instanceof Error) return String(thrown.message || thrown.name);
  try {
    return String(thrown);
  } catch {
    return "a thrown value that has no text";
  }
}

export function hasCode(error: unknown, code: Schemas["ProblemCode"]): boolean {
  return error instanceof RefusedError && error.code === code;
}
