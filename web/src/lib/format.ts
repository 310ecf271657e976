const UNIT_SECONDS: Record<string, number> = { d: 86400, h: 3600, m: 60, s: 1, ms: 0.001 };
/** The server counts timers and undecided transactions up to this. */
const COUNT_CAP = 10_000;

export const count = (n: number) => n.toLocaleString("en");
export const capped = (n: number) => count(n) + (n >= COUNT_CAP ? "+" : "");
export const plural = (n: number, noun: string, show = count) => `${show(n)} ${noun}${n === 1 ? "" : "s"}`;
export const words = (name: string) => name.replaceAll("_", " ");

export const perSecond = (n: number | null) =>
  n === null ? "–" : n.toLocaleString("en", { maximumFractionDigits: n < 100 ? 1 : 0 });

/** Reads one of the API's durations, such as 1h30m. */
export function seconds(duration: string): number {
  const parts = [...duration.matchAll(/([\d.]+)(ms|[dhms])/g)];
  return parts.reduce((total, [, n, unit = ""]) => total + Number(n) * (UNIT_SECONDS[unit] ?? 0), 0);
}

/** A length of time in its two largest units, such as 2h 5m. */
export function span(total: number): string {
  const whole = Math.floor(total);
  const parts = [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60, whole % 60].map(Math.floor);
  const first = parts.findIndex(Boolean);
  const shown = parts.map((n, i) => (n && i <= first + 1 ? `${n}${"dhms"[i]}` : ""));
  return shown.filter(Boolean).join(" ") || "<1s";
}

export function relative(time: string): string {
  const ahead = (Date.parse(time) - Date.now()) / 1000;
  if (Math.abs(ahead) < 1) return "now";
  return ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}

/** A time in the browser's zone, as 2026-12-25T12:30:00.000. */
export function local(time: string): string {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, -1);
}

/** The time of day, with the date unless it is today. */
export function clock(time: string, { precise = false } = {}): string {
  const [day, rest = ""] = local(time).split("T");
  const today = local(new Date().toISOString()).startsWith(`${day}T`);
  return (today ? "" : `${day} `) + (precise ? rest : rest.slice(0, 8));
}

export const shellQuote = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;
