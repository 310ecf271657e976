import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { closes, opens, tokens } from "../api/exact";
import { count } from "../lib/format";
import { Icon } from "./icon";

/** Longer JSON is shown as it came: an element for each token would stall the page. */
const MAX_COLOURED = 50_000;
/** Laying out more text than this stalls it too, above all in scripts that may break a line at any character. */
const MAX_SHOWN = 50_000;

/** Indents and colours JSON text without changing any of its tokens. */
function layOut(json: string): ComponentChildren[] {
  const all = [...tokens(json)].map((token) => token.text);
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(depth)}`;
  return all.map((text, i) => {
    const [before = "", after = ""] = [all[i - 1], all[i + 1]];
    if (opens(text)) {
      depth++;
      return closes(after) ? text : text + newLine();
    }
    if (closes(text)) {
      depth--;
      return opens(before) ? text : newLine() + text;
    }
    if (text === ",") return `,${newLine()}`;
    if (text === ":") return ": ";
    return <span class={after === ":" ? "json-key" : text[0] === '"' ? "json-string" : "json-literal"}>{text}</span>;
  });
}

export function Code({ text, json }: { text: string; json?: boolean }) {
  const [copied, setCopied] = useState(false);
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return (
    <div class="code">
      <pre>{json && text.length < MAX_COLOURED ? layOut(text) : text.slice(0, MAX_SHOWN)}</pre>
      {text.length > MAX_SHOWN && (
        <p class="muted cut-short">
          Only the first {count(MAX_SHOWN)} of {count(text.length)} characters are shown. A copy or a download has all.
        </p>
      )}
      {/* Browsers offer the clipboard only on HTTPS and loopback. */}
      {isSecureContext && (
        <button type="button" class="quiet" onClick={copy} aria-label={copied ? "Copied" : "Copy"} title="Copy">
          <Icon name={copied ? "check" : "copy"} />
        </button>
      )}
    </div>
  );
}
