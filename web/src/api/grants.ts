// What the signed-in key may do, so that it is not offered the rest. The server alone enforces it.

import { type Group, identity, type Schemas } from "./client";

type Action = Schemas["Action"];

const matches = (patterns: string[] = [], name: string) =>
  patterns.some((pattern) => (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : pattern === name));

const grantsOf = (action: Action) =>
  identity.get()?.grants.filter(({ actions }) => actions.includes(action) || actions.includes("admin")) ?? [];

export const mayOnTopic = (action: Action, topic: string) =>
  grantsOf(action).some(({ topics, groups }) => !groups && matches(topics, topic));

export const mayOnGroup = (action: Action, { topic, name }: Pick<Group, "topic" | "name">) =>
  grantsOf(action).some(({ topics, groups = ["*"] }) => matches(topics, topic) && matches(groups, name));

export const mayOnProducer = (action: Action, producer: string) =>
  grantsOf(action).some(({ producers }) => matches(producers, producer));

export const mayOnSomeTopic = (action: Action) =>
  grantsOf(action).some(({ topics, groups }) => !groups && topics?.length);
export const mayOnSomeGroup = (action: Action) => grantsOf(action).some(({ topics }) => topics?.length);
export const mayOnSomeProducer = (action: Action) => grantsOf(action).some(({ producers }) => producers?.length);
export const mayOnAnything = (action: Action) => grantsOf(action).length > 0;
export const mayOnEverything = (action: Action) => mayOnTopic(action, "*") && mayOnProducer(action, "*");

/** The title of an empty list, which says that there are none only if the key would see them. */
export const noneYet = (things: string) =>
  mayOnEverything("read") ? `No ${things} yet` : `No ${things} that this key may read`;

/** Namespaces are for the admin token alone. */
export const isAdminToken = () => identity.get()?.name === "admin" && mayOnEverything("admin");
