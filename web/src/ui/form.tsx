import type { ComponentChildren, InputHTMLAttributes } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError } from "../api/client";
import { words } from "../lib/format";
import { Notice } from "./layout";

/** A form's fields by name. Those left empty are absent. */
export type Values = Record<string, string | undefined>;

export function valuesOf(form: HTMLFormElement): Values {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value) || undefined]));
}

/** Names the field that the server refused by its label, and not as the API does. */
function inOwnWords(error: Error, form: HTMLFormElement | null): Error {
  if (!(error instanceof ApiError) || !error.field) return error;
  const input = form?.elements.namedItem(error.field.replace(/\[\d+\]$/, "")) as HTMLInputElement | null;
  const label = input?.labels?.[0]?.textContent;
  return label ? new Error(error.message.replace(`${error.field}:`, `${label}:`)) : error;
}

interface FormProps {
  class?: string;
  /** The fields return to their defaults when this changes, as after Back. */
  resetOn?: unknown;
  onSubmit: (values: Values) => unknown;
  children: ComponentChildren;
}

/** A fast server has answered the first click of a double click before the second comes. */
function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail > 1 && (event.target as Element).closest('[type="submit"]')) event.preventDefault();
}

/** Runs one submission at a time, and shows why it failed. */
export function Form({ class: className = "stack", resetOn, onSubmit, children }: FormProps) {
  const [{ busy, error }, setState] = useState<{ busy?: boolean; error?: Error }>({});
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => {
    if (resetOn === undefined) return;
    for (const input of form.current?.querySelectorAll("input") ?? []) input.value = input.defaultValue;
  }, [resetOn]);
  const submit = async (event: Event) => {
    event.preventDefault();
    if (busy) return;
    setState({ busy: true });
    try {
      await onSubmit(valuesOf(event.currentTarget as HTMLFormElement));
      setState({});
    } catch (error) {
      setState({ error: inOwnWords(error as Error, form.current) });
    }
  };
  return (
    <form
      ref={form}
      class={className}
      onSubmit={submit}
      onClickCapture={ignoreSecondClick}
      aria-busy={busy}
      autocomplete="off"
    >
      {children}
      {error && <Notice>{error.message}</Notice>}
    </form>
  );
}

type FieldProps = { label: string; hint?: string } & InputHTMLAttributes<HTMLInputElement>;

export function Field({ label, hint, ...input }: FieldProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input id={id} spellcheck={false} aria-describedby={hint && `${id}-hint`} {...input} />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

interface SelectProps {
  label: string;
  name?: string;
  /** As [value, text]. */
  options: [string, string][];
  value?: string;
  onChange?: (value: string) => void;
}

export function Select({ label, name, options, value, onChange }: SelectProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} name={name} value={value} onChange={(event) => onChange?.(event.currentTarget.value)}>
        {options.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

/** A select that keeps its own value, for a form to read. */
export function Choice({ initial, ...select }: Pick<SelectProps, "label" | "name" | "options"> & { initial?: string }) {
  const [value, setValue] = useState(initial ?? select.options[0]?.[0]);
  return <Select {...select} value={value} onChange={setValue} />;
}

/** Options whose text is their value. */
export const plainOptions = (...values: string[]) => values.map((value): [string, string] => [value, words(value)]);

interface AreaProps {
  label: string;
  name: string;
  rows: number;
  placeholder?: string;
  defaultValue?: string;
}

export function Area({ label, ...area }: AreaProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <textarea id={id} spellcheck={false} {...area} />
    </div>
  );
}

/** A time in the browser's zone. Read it with {@link instant}. */
export function TimeField(props: Pick<FieldProps, "label" | "name" | "defaultValue" | "required" | "onInput">) {
  return <Field type="datetime-local" step={1} max="9999-12-31T23:59:59" {...props} />;
}

export const instant = (localTime?: string) => localTime && new Date(localTime).toISOString();
