import type { Group, Topic } from "../api/client";
import { plural, relative, words } from "../lib/format";
import type { Tone } from "../ui/layout";

export interface Concern {
  tone: Tone;
  label: string;
  text: string;
  /** The view of the group that has the remedy. */
  tab?: string;
}

const REMEDY_TABS: Record<string, string> = {
  blocked: "failing",
  held_up: "failing",
  retrying: "failing",
  dead_letters: "dead-letters",
};

const capitalized = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** The reasons for the server's verdict on a group, the worst first. */
export const concernsOf = (group: Group): Concern[] =>
  group.health.reasons.map(({ code, status, detail }) => ({
    tone: status === "warning" ? "warn" : "bad",
    label: capitalized(words(code)),
    text: capitalized(detail),
    tab: REMEDY_TABS[code],
  }));

/** What someone on call should know about a topic. */
export function topicConcerns({ errors, set_aside }: Topic): Concern[] {
  const concerns = errors.map(
    ({ job, error, since }): Concern => ({
      tone: "bad",
      label: `Job failing: ${job}`,
      text: `${error} (began ${relative(since)})`,
    }),
  );
  if (set_aside > 0) {
    concerns.push({ tone: "bad", label: "Set aside", text: `${plural(set_aside, "stored row")} could not be applied` });
  }
  return concerns;
}

export const heldUp = (group: Group) => (group.mode === "ordered" ? "key" : "queue");
