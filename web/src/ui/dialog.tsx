import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { reloadAll } from "../lib/load";
import { createStore, useStore } from "../lib/store";
import { Form, type Values } from "./form";
import type { Tone } from "./layout";

const TOAST_MS = 6000;

const dialog = createStore<ComponentChildren>(null);
const toast = createStore<{ text: string; tone: Tone } | null>(null);

export const openDialog = (content: ComponentChildren) => dialog.set(content);
addEventListener("hashchange", () => dialog.set(null));

/** Runs a change that needs no confirmation, and reports what it returns or throws. */
export async function act(change: () => Promise<string>): Promise<void> {
  try {
    toast.set({ text: await change(), tone: "good" });
  } catch (error) {
    toast.set({ text: (error as Error).message, tone: "bad" });
  }
  reloadAll();
}

export function Modal({ title, children }: { title: string; children: ComponentChildren }) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => element.current?.showModal(), []);
  return (
    <dialog ref={element} aria-label={title} onClose={() => dialog.set(null)}>
      <h2>{title}</h2>
      {children}
    </dialog>
  );
}

// Closing through the element, unlike removing it, returns the focus to where it was.
const close = () => document.querySelector("dialog")?.close();

export function CloseButton({ autofocus, children }: { autofocus?: boolean; children: string }) {
  return (
    <button type="button" onClick={close} autofocus={autofocus}>
      {children}
    </button>
  );
}

interface ConfirmProps {
  title: string;
  /** The text of the button that goes ahead. */
  verb: string;
  /** The text of the button that does not. */
  back?: string;
  danger?: boolean;
  disabled?: boolean;
  /** Makes the change, and returns what to tell the user. */
  run: (values: Values) => Promise<string>;
  children: ComponentChildren;
}

/** Asks before a change. Cancel has the focus, unless the change is harmless and has fields. */
export function Confirm({ title, verb, back = "Cancel", danger, disabled, run, children }: ConfirmProps) {
  const progress = useRef({ sent: false, closed: false }).current;
  useLayoutEffect(
    () => () => {
      progress.closed = true;
      if (progress.sent) toast.set({ text: `"${verb}" was already sent, and is not cancelled.`, tone: "warn" });
    },
    [],
  );
  const submit = async (values: Values) => {
    progress.sent = true;
    try {
      toast.set({ text: await run(values), tone: "good" });
      if (!progress.closed) close();
    } catch (error) {
      if (!progress.closed) throw error;
      toast.set({ text: (error as Error).message, tone: "bad" });
    } finally {
      progress.sent = false;
      reloadAll();
    }
  };
  return (
    <Modal title={title}>
      <Form onSubmit={submit}>
        {children}
        <footer>
          <CloseButton autofocus={danger}>{back}</CloseButton>
          <button type="submit" class={danger ? "danger" : "primary"} disabled={disabled}>
            {verb}
          </button>
        </footer>
      </Form>
    </Modal>
  );
}

/** A button that opens a dialog. */
export function Opens({
  dialog: content,
  kind,
  children,
}: {
  dialog: ComponentChildren;
  kind?: string;
  children: string;
}) {
  return (
    <button type="button" class={kind} onClick={() => openDialog(content)}>
      {children}
    </button>
  );
}

export function Overlays() {
  const shown = useStore(toast);
  useEffect(() => {
    // A warning stays until the outcome that it promises takes its place.
    if (shown?.tone === "warn") return undefined;
    const timer = shown && setTimeout(() => toast.set(null), TOAST_MS * (shown.tone === "bad" ? 2 : 1));
    return () => clearTimeout(timer ?? undefined);
  }, [shown]);
  useEffect(() => () => dialog.set(null), []);
  return (
    <>
      {useStore(dialog)}
      <div role="status">{shown && <p class={`toast ${shown.tone}`}>{shown.text}</p>}</div>
    </>
  );
}
