// The endpoint that Halfpast asks about a transaction which was neither committed nor rolled back.
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { api, ok, type Schemas } from "./halfpast.js";

export type Verdict = "commit" | "rollback" | "unknown";

/** Registers a producer, and answers its check-backs on loopback until the server is closed. */
export async function answerChecks(producer: string, decide: (transaction: string) => Verdict): Promise<Server> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { secret = "" } = await ok(
    api.PUT("/v1/producers/{producer}", {
      params: { path: { producer } },
      body: { check_url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/check`, check_interval: "1s" },
    }),
  );
  const webhook = new Webhook(secret);

  // The signature covers the bytes as they were sent, so they are not parsed first.
  const verify = async (request: IncomingMessage) =>
    webhook.verify(await text(request), request.headers as Record<string, string>) as Schemas["CheckRequest"];

  return server.on("request", async (request, response) => {
    const check = await verify(request).catch(() => undefined);
    if (!check) return response.writeHead(401).end();
    const reply: Schemas["CheckReply"] = { state: decide(check.transaction_id) };
    return response.writeHead(200, { "Content-Type": "application/json" }).end(JSON.stringify(reply));
  });
}
