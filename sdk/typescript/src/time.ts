// Waiting, and ending a wait. AbortSignal.any is not used, as in Node 20 a long-lived signal keeps every signal that
// was derived from it.

/** A longer timer would fire at once. */
const longestTimerMs = 2 ** 31 - 1;

/** Each signal gets one listener, because Node warns of a leak at the eleventh, and many calls may share a signal. */
const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `listener` when the signal is aborted, or now if it already is. Returns a function that undoes that. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  if (!signal || signal.aborted) return () => {};
  const waiting = listeners.get(signal) ?? new Set();
  if (!listeners.has(signal)) {
    listeners.set(signal, waiting);
    signal.addEventListener("abort", () => {
      for (const call of waiting) call();
    });
  }
  waiting.add(listener);
  return () => waiting.delete(listener);
}

/** An abort controller that follows a parent signal and a timer, until it is closed. */
export class Scope extends AbortController {
  #timer: ReturnType<typeof setTimeout> | undefined;
  readonly #leaveParent: () => void;

  /** With `lingerMs`, the scope ends that long after its parent. */
  constructor(parent?: AbortSignal, lingerMs = 0) {
    super();
    this.#leaveParent = onAbort(parent, () => (lingerMs > 0 ? this.endIn(lingerMs) : this.abort(parent?.reason)));
  }

  /** Sets the timer, in place of any earlier one. */
  endIn(ms: number): this {
    this.clearTimer();
    const end = () => this.abort(new DOMException(`timed out after ${ms} ms`, "TimeoutError"));
    this.#timer = setTimeout(end, Math.min(ms, longestTimerMs));
    return this;
  }

  clearTimer(): void {
    clearTimeout(this.#timer);
  }

  close(): void {
    this.clearTimer();
    this.#leaveParent();
  }
}

/** Settles as the promise does, or rejects when the signal is aborted. The work behind the promise goes on. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal?.reason));
    promise.then(resolve, reject).finally(stopListening);
  });
}

/** Waits that long, or until the signal is aborted. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  const scope = new Scope(signal).endIn(ms);
  await new Promise<void>((resolve) => onAbort(scope.signal, resolve));
  scope.close();
}

/** Lets one task wait for a condition that other tasks change. */
export class Bell {
  #wake = () => {};

  ring(): void {
    this.#wake();
  }

  /** Waits until `ready` is true, or the signal is aborted. It looks again at each ring. */
  async until(ready: () => boolean, signal?: AbortSignal): Promise<void> {
    const stopListening = onAbort(signal, () => this.ring());
    while (!ready() && !signal?.aborted) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    stopListening();
  }
}

const unitMs: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Reads a duration that the server has accepted. An older server echoes a setting just as it was written. */
export function parseDuration(text: string): number {
  const compact = text.toLowerCase().replaceAll(" ", "");
  let total = 0;
  for (const [, amount, unit = ""] of compact.matchAll(/([\d.]+)([a-z]*)/g)) {
    total += Number(amount) * (unitMs[unit] ?? Number.NaN);
  }
  if (!(total > 0)) throw new RangeError(`${JSON.stringify(text)} is not a duration`);
  return total;
}

/** Rounds up, so that nothing happens early. */
export function formatDuration(ms: number): string {
  return `${Math.ceil(ms)}ms`;
}
