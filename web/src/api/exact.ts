// JSON.parse rounds 9007199254740993, shortens 1.10, reorders numeric keys and
// resolves escapes. So a message body is only ever handled as text.

export interface Token {
  text: string;
  start: number;
}

/** Splits valid JSON into strings, punctuation and literals. */
export function* tokens(json: string): Generator<Token> {
  const next = /["{}[\],:]|[^\s"{}[\],:]+/g;
  for (let match = next.exec(json); match; match = next.exec(json)) {
    if (match[0] === '"') {
      let at = next.lastIndex;
      while (at < json.length && json[at] !== '"') at += json[at] === "\\" ? 2 : 1;
      next.lastIndex = at + 1;
    }
    yield { text: json.slice(match.index, next.lastIndex), start: match.index };
  }
}

export const opens = (text: string) => text === "{" || text === "[";
export const closes = (text: string) => text === "}" || text === "]";

/** Rewrites a reply so that each message's `body` is a string that holds its JSON text. */
export function quoteBodies(reply: string): string {
  const path: string[] = []; // the key under which each open object or array stands
  let [key, previous, result, copied] = ["", "", "", 0];
  let body: { start: number; depth: number } | undefined;

  for (const { text, start } of tokens(reply)) {
    if (!body && previous === ":" && key === '"body"' && path.at(-1) !== '"properties"') {
      body = { start, depth: path.length };
    }
    if (text === ":") key = previous;
    else if (opens(text)) path.push(previous === ":" ? key : "");
    else if (closes(text)) path.pop();

    if (body?.depth === path.length) {
      const end = start + text.length;
      result += reply.slice(copied, body.start) + JSON.stringify(reply.slice(body.start, end));
      copied = end;
      body = undefined;
    }
    previous = text;
  }
  return result + reply.slice(copied);
}

/** The reverse, for one message whose `body` is JSON text. Throws if the text is not one JSON value. */
export function unquoteBody({ body, ...rest }: { body?: unknown }): string {
  const fields = JSON.stringify(rest);
  if (typeof body !== "string") return fields;
  try {
    JSON.parse(body);
  } catch (cause) {
    throw new Error(`The body is not JSON (${(cause as Error).message}). Text needs quotes round it.`);
  }
  return `{"body":${body}${fields === "{}" ? "" : ","}${fields.slice(1)}`;
}
