import { Code } from "./code";
import { Field, type Values } from "./form";

type Stored = Record<string, string | number | undefined>;

/** Splits what people type as a list, with commas or spaces. */
export const listOf = (text = "") => text.split(/[\s,]+/).filter(Boolean);

/**
 * Reads a form of settings for a PUT. A field that was left alone is undefined, so that it does not undo a change that
 * someone else has made meanwhile. One that was emptied is null, which restores the default.
 */
export function changesOf(values: Values, stored: Stored) {
  const text = (name: string) => {
    const typed = values[name]?.trim() ?? "";
    return typed === `${stored[name] ?? ""}` ? undefined : typed || null;
  };
  const parsed =
    <T,>(parse: (typed: string) => T) =>
    (name: string) => {
      const typed = text(name);
      return typeof typed === "string" ? parse(typed) : typed;
    };
  return { text, number: parsed(Number), list: parsed(listOf) };
}

interface SettingProps {
  stored: Stored;
  label: string;
  name: string;
  /** What applies when it is left empty. */
  fallback: string;
  /** Makes it a number, in steps of this. */
  step?: number | "any";
}

export function Setting({ stored, label, name, fallback, step }: SettingProps) {
  const kind = step ? ({ type: "number", min: 0, step } as const) : {};
  return <Field label={label} name={name} placeholder={fallback} defaultValue={`${stored[name] ?? ""}`} {...kind} />;
}

/** A signing secret, out of sight until it is asked for. */
export function Secret({ secret }: { secret?: string }) {
  if (!secret) return null;
  return (
    <details>
      <summary>Signing secret</summary>
      <Code text={secret} />
    </details>
  );
}
