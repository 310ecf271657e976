// The server's errors give their way out as HTTP, which is of no use to someone in the console.

const REWORDINGS: [RegExp, string][] = [
  // Each dialog that deletes has a box in place of that parameter.
  [/add \?force=true/, "tick the box"],
  [/ with \?force=true/, ""],
  [/; create it with PUT \/v1\/\S+$/, ""],
  [/has no check_url; set one with PUT \/v1\/\S+$/, "has no check URL; edit it to set one"],
  [/; GET \/v1\/\S+ lists them$/, ""],
  [/add delay, deliver_at or delay_level$/, "give it a delay"],
];

export const inConsoleWords = (detail: string) =>
  REWORDINGS.reduce((text, [pattern, words]) => text.replace(pattern, words), detail);
