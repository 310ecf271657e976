// Gathers all that the server knows about a key, a message id, a timer or a transaction.

import { ApiError, api, call, type Group, type Message, ofGroup, type Schemas, type Transaction } from "./client";
import { mayOnEverything } from "./grants";
import type { Snapshot } from "./monitor";

const PARALLEL_CALLS = 4;
/** The most messages that a story takes from one topic or transaction. */
export const STORY_LIMIT = 100;
/** It chooses those from this many pages of a lookup, of this size. */
const LOOKUP_PAGES = 5;
const LOOKUP_PAGE = 1000;
/** For each page of a search, the server looks through 10,000 dead letters. */
const LETTER_PAGES = 100;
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

/** Reads a list until it ends or is enough, and says whether it ended. */
async function readPages(
  load: (page?: string) => Promise<Schemas["MessagePage"]>,
  enough: (messages: Message[], pages: number) => boolean,
) {
  const messages: Message[] = [];
  let page: string | undefined;
  let pages = 0;
  do {
    const reply = await load(page);
    messages.push(...reply.messages);
    page = reply.next_page;
    pages++;
  } while (page && !enough(messages, pages));
  return { messages, ended: !page };
}

async function addByLookup(story: Story, topic: string, sought: { key: string } | { timer: string }): Promise<void> {
  const load = (page?: string) => {
    const params = { path: { topic }, query: { ...sought, limit: LOOKUP_PAGE, page } };
    return call(api.GET("/v1/topics/{topic}/lookup", { params }));
  };
  const { messages, ended } = await readPages(load, (_, pages) => pages === LOOKUP_PAGES);
  // A lookup goes by stage and queue, not by time.
  const earliest = messages.toSorted((a, b) => Date.parse(a.published_at) - Date.parse(b.published_at));
  for (const message of earliest.slice(0, STORY_LIMIT)) story.messages.set(message.id, message);
  if (!ended) story.gaps.add(`Only some of those in ${topic} are shown, which may not be the earliest.`);
  else if (messages.length > STORY_LIMIT) story.gaps.add(`Only the earliest ${STORY_LIMIT} in ${topic} are shown.`);
}

/** Adds a group's dead letters that the log no longer has. */
async function addDeadLetters(story: Story, group: Group, text: string): Promise<void> {
  const load = (page?: string) => {
    const params = { ...ofGroup(group), query: { search: text, limit: STORY_LIMIT, page } };
    return call(api.GET("/v1/topics/{topic}/groups/{group}/dead-letters", { params }));
  };
  const hasPlenty = (messages: Message[]) => messages.length >= STORY_LIMIT;
  const { messages, ended } = await readPages(load, (found, pages) => hasPlenty(found) || pages === LETTER_PAGES);
  for (const letter of messages) {
    const { id, consumer, attempt, error } = letter;
    const known = story.messages.get(id);
    // Only a message from a lookup has a state, and that one has every group's standing already.
    if (known?.state) continue;
    const standing = { group: group.name, consumer, status: "dead" as const, attempt, error };
    story.messages.set(id, { ...letter, groups: [...(known?.groups ?? []), standing] });
  }
  if (ended) return;
  const command = `halfpast dead-letters list ${group.topic} ${group.name} --search`;
  const extent = hasPlenty(messages) ? `up to the first ${messages.length} that match` : "among the oldest million";
  story.gaps.add(`The dead letters of ${group.name} were searched only ${extent}; "${command}" searches them all.`);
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
  if (NAME.test(id)) await lookIn(story, topics, ({ name }) => addByLookup(story, name, { timer: id }));
  if (UUID.test(id)) await lookIn(story, topics, ({ name }) => addMessage(story, name, id.toLowerCase()));
  // Spaces around the text are mostly from pasting, but a key may have them.
  const keys = new Set([id, text]);
  for (const key of keys) await lookIn(story, topics, ({ name }) => addByLookup(story, name, { key }));
  const trimmed = new Set(topics.filter(({ appended, stored }) => appended > stored).map(({ name }) => name));
  const withLetters = groups.filter(({ topic, dead }) => dead > 0 && trimmed.has(topic));
  for (const key of keys) await lookIn(story, withLetters, (group) => addDeadLetters(story, group, key));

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
