export { LosslessNumber, parse as parseExact } from "lossless-json";
export type { Api, Schemas } from "./api.js";
export { Halfpast } from "./client.js";
export type { Subscription } from "./consume.js";
export type { Database, LocalTransaction, Verdict } from "./database.js";
export {
  ConnectionError,
  DeadLetter,
  HalfpastError,
  OutcomeUnknownError,
  OverruledError,
  RefusedError,
  ReleaseAfter,
  RetryAfter,
} from "./errors.js";
export type { Handler, Message, NewMessage } from "./message.js";
export type { Producer, Transaction } from "./producer.js";
export type { Batch, PublishOptions } from "./publish.js";
export { pushHandler } from "./push.js";
export type { ReadEvent, Reading } from "./read.js";
export type { Logger, Options } from "./transport.js";
export type { FetchHandler } from "./webhook.js";
