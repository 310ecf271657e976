// Gathers all that the server knows about a key, a message id or a transaction.

import { ApiError, api, call, type Group, type Message, ofGroup, type Transaction } from "./client";
import { mayOnEverything } from "./grants";
import type { Snapshot } from "./monitor";

const PARALLEL_CALLS = 4;
/** The most messages that a story takes from one topic or transaction. */
export const STORY_LIMIT = 100;
/** The most that it chooses those from. */
const LOOKUP_LIMIT = 1000;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
const NAME = /^[A-Za-z0-9][A-Za-z0-9_.:-]{0,126}$/;

export interface Story {
  messages: Map<string, Message>;
  transactions: Map<string, Transaction>;
  /** Why the story may be incomplete. */
  gaps: Set<string>;
}

const newStory = (): Story => ({ messages: new Map(), transactions: new Map(), gaps: new Set() });

/** Looks in a few places at a time. Nothing there is no fault. */
async function lookIn<T>(story: Story, places: Iterable<T>, look: (place: T) => Promise<void>): Promise<void> {
  const queue = [...places].values();
  const work = async () => {
    for (const place of queue) {
      await look(place).catch((error: Error) => {
        if (!(error instanceof ApiError && error.status === 404)) story.gaps.add(error.message);
      });
    }
  };
  await Promise.all(Array.from({ length: PARALLEL_CALLS }, work));
}

async function addMessage(story: Story, topic: string, id: string): Promise<void> {
  if (story.messages.has(id)) return;
  const message = await call(api.GET("/v1/topics/{topic}/messages/{id}", { params: { path: { topic, id } } }));
  story.messages.set(message.id, message);
}

async function addByKey(story: Story, topic: string, key: string): Promise<void> {
  const params = { path: { topic }, query: { key, limit: LOOKUP_LIMIT } };
  const { messages, next_page } = await call(api.GET("/v1/topics/{topic}/lookup", { params }));
  // A lookup goes by stage and queue, not by time.
  const earliest = messages.toSorted((a, b) => Date.parse(a.published_at) - Date.parse(b.published_at));
  for (const message of earliest.slice(0, STORY_LIMIT)) story.messages.set(message.id, message);
  if (next_page) story.gaps.add(`Only some of those in ${topic} are shown, which may not be the earliest.`);
  else if (messages.length > STORY_LIMIT) story.gaps.add(`Only the earliest ${STORY_LIMIT} in ${topic} are shown.`);
}

/** Adds a group's dead letters that the log no longer has. They have no index by key, so they are read through. */
async function addDeadLetters(story: Story, group: Group, texts: string[]): Promise<void> {
  const params = { ...ofGroup(group), query: { limit: LOOKUP_LIMIT } };
  const { messages, next_page } = await call(api.GET("/v1/topics/{topic}/groups/{group}/dead-letters", { params }));
  for (const letter of messages) {
    const { id, order_key, timer, keys = [], consumer, attempt, error } = letter;
    const known = story.messages.get(id);
    // Only a message from a lookup has a state, and that one has every group's standing already.
    if (known?.state || ![id, order_key, timer, ...keys].some((name) => name && texts.includes(name))) continue;
    const standing = { group: group.name, consumer, status: "dead" as const, attempt, error };
    story.messages.set(id, { ...letter, groups: [...(known?.groups ?? []), standing] });
  }
  if (next_page) story.gaps.add(`Only the oldest dead letters of ${group.name} were searched.`);
}

async function addTimer(story: Story, topic: string, timer: string): Promise<void> {
  const { id } = await call(api.GET("/v1/topics/{topic}/timers/{timer}", { params: { path: { topic, timer } } }));
  await addMessage(story, topic, id);
}

/** Adds the transaction that a key such as shop/order-1 names. */
async function addTransaction(story: Story, key: string): Promise<void> {
  if (story.transactions.has(key)) return;
  const [producer = "", transaction = ""] = key.split("/");
  const params = { path: { producer, transaction } };
  story.transactions.set(key, await call(api.GET("/v1/producers/{producer}/transactions/{transaction}", { params })));
}

async function addMessagesOfTransactions(story: Story): Promise<void> {
  const members = [...story.transactions.values()].flatMap(({ id, messages }) => {
    if (messages.length > STORY_LIMIT) story.gaps.add(`Only the first ${STORY_LIMIT} messages of ${id} are shown.`);
    return messages.slice(0, STORY_LIMIT);
  });
  await lookIn(story, members, ({ topic, id }) => addMessage(story, topic, id));
}

export async function search(text: string, { topics, groups, producers }: Snapshot): Promise<Story> {
  const story = newStory();
  const id = text.trim();
  if (!mayOnEverything("read")) story.gaps.add("This key may not read every topic and producer.");
  if (NAME.test(id)) await lookIn(story, producers, ({ name }) => addTransaction(story, `${name}/${id}`));
  await addMessagesOfTransactions(story);
  const withTimers = topics.filter(({ timers }) => timers > 0);
  if (NAME.test(id)) await lookIn(story, withTimers, ({ name }) => addTimer(story, name, id));
  if (UUID.test(id)) await lookIn(story, topics, ({ name }) => addMessage(story, name, id.toLowerCase()));
  // Spaces around the text are mostly from pasting, but a key may have them.
  for (const key of new Set([id, text])) await lookIn(story, topics, ({ name }) => addByKey(story, name, key));
  const trimmed = new Set(topics.filter(({ appended, stored }) => appended > stored).map(({ name }) => name));
  const withLetters = groups.filter(({ topic, dead }) => dead > 0 && trimmed.has(topic));
  await lookIn(story, withLetters, (group) => addDeadLetters(story, group, [id, text]));

  const sources = [...story.messages.values()].flatMap((m) => (m.producer ? `${m.producer}/${m.transaction_id}` : []));
  await lookIn(story, new Set(sources), (key) => addTransaction(story, key));
  // What was prepared along with a key's messages, such as an order's timeout, is part of its story too.
  if (!story.messages.has(id.toLowerCase())) await addMessagesOfTransactions(story);
  return story;
}

export async function storyOfTransaction(producer: string, id: string): Promise<Story> {
  const story = newStory();
  await addTransaction(story, `${producer}/${id}`);
  await addMessagesOfTransactions(story);
  return story;
}
