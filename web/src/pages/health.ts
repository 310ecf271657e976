import type { Group, Topic } from "../api/client";
import { groupKey, lagIsGrowing, rate, type Snapshot } from "../api/monitor";
import { count, plural, relative, seconds, span } from "../lib/format";
import type { Tone } from "../ui/layout";

/** A group whose oldest unfinished message is this old is behind, even if its lag is steady. */
const BEHIND_SECONDS = 300;
/** A lag that is all younger than this is only the flow of a busier moment. */
const FRESH_SECONDS = 3;

export interface Concern {
  tone: Tone;
  label: string;
  text: string;
  /** The view of the group that has the remedy. */
  tab?: string;
}

/** What someone on call should know about a group, the worst first. */
export function concernsOf(group: Group, history: Snapshot["history"]): Concern[] {
  const concerns: Concern[] = [];
  const age = seconds(group.oldest_age);
  const idle = group.consumers.length === 0 && group.in_flight === 0 ? ", and no consumer is active" : "";
  const backlog = `${count(group.lag)} unfinished, the oldest for ${span(age)}`;

  if (group.error) concerns.push({ tone: "bad", label: "Unreadable", text: group.error });
  if (group.blocked > 0) {
    const text = `${plural(group.blocked, "message")} out of attempts; later ones of the same ${heldUp(group)} wait`;
    concerns.push({ tone: "bad", label: "Blocked", text, tab: "failing" });
  }
  if (group.dead > 0) {
    const text = `${plural(group.dead, "message")} to redrive or purge`;
    concerns.push({ tone: "bad", label: "Dead letters", text, tab: "dead-letters" });
  }
  if (group.retrying > 0 && rate(history, "finished", groupKey(group)) === 0) {
    const text = `${plural(group.retrying, "message")} to retry, and none is being finished`;
    concerns.push({ tone: "warn", label: "Failing", text, tab: "failing" });
  }
  if (group.paused) {
    concerns.push({ tone: "warn", label: "Paused", text: group.lag ? backlog : "Nothing is delivered" });
  } else if (age >= FRESH_SECONDS && lagIsGrowing(history, group)) {
    concerns.push({ tone: "warn", label: "Lag growing", text: backlog + idle });
  } else if (age >= BEHIND_SECONDS && group.blocked === 0) {
    concerns.push({ tone: "warn", label: "Behind", text: backlog + idle });
  }
  return concerns;
}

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
