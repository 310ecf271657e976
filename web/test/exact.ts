import assert from "node:assert/strict";
import { test } from "node:test";
import { quoteBodies, unquoteBody } from "../src/api/exact";

const BODIES = [
  "9007199254740993",
  "1.10",
  "-0",
  "1E400",
  "null",
  '""',
  '"\\u0041\\\\"',
  '"\\"body\\":{["',
  "[]",
  '{"2":1,"1":2,"1":3}',
  '{"body":{"body":[1.0,{"properties":{}}]}}',
];

export function exactTests(): void {
  test("a body survives in both directions", () => {
    for (const body of BODIES) {
      const fields = { tag: "body", keys: ["body", ":"], properties: { body: "a property", properties: "}" } };
      const message = { body, ...fields };
      const reply = `{"messages": [${unquoteBody(message)}, {"body" : ${body} }, ${unquoteBody({ body })}]}`;
      assert.deepEqual(JSON.parse(quoteBodies(reply)), { messages: [message, { body }, { body }] });
    }
  });

  test("a body of 4 MiB of escapes is read", () => {
    const body = JSON.stringify("\n".repeat(2 << 20));
    assert.ok(JSON.parse(quoteBodies(`{"body":${body}}`)).body === body);
  });

  test("a body cannot add a field to its message", () => {
    assert.throws(() => unquoteBody({ body: '1,"delay":"1h"' }), /not JSON/);
  });
}
