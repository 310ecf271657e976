// The client of streams_test.go, which runs it in each browser and in Node. It reports every message that it gets.

/** The test's own server, which stands in for a site with Halfpast behind its proxy. */
declare const SITE: string;

/** The recipe in docs/reading.md, which the test puts before this file. */
declare function follow(
  streamURL: string,
  options: { getTicket: () => Promise<string>; onMessage: (message: Message) => void; onGap: () => void },
): () => void;

interface Message {
  body: string;
}

let reported: Promise<unknown> = Promise.resolve();

function report(text: string): void {
  reported = reported.then(() => fetch(`${SITE}/report`, { method: "POST", body: text }));
}

async function getTicket(kind: string): Promise<string> {
  const response = await fetch(`${SITE}/tickets/${kind}`, { method: "POST" });
  if (!response.ok) throw new Error(`no ticket: ${response.status}`);
  return response.text();
}

getTicket("bare").then((ticket) => {
  const source = new EventSource(`${SITE}/streams/bare?ticket=${ticket}`);
  source.onmessage = (event) => report((JSON.parse(event.data) as Message).body);
});

follow(`${SITE}/streams/recipe`, {
  getTicket: () => getTicket("recipe"),
  onMessage: (message) => report(message.body),
  onGap: () => report("a gap"),
});

export {};
