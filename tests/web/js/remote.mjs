// Runs each line of input as the body of an async function, and prints what it returns or throws.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import * as talkway from "../../../clients/js/lib/index.js";

const require = createRequire(new URL("../../../clients/js/", import.meta.url));
const AsyncFunction = (async () => {}).constructor;
const Socket = globalThis.WebSocket ?? require("ws");

Object.assign(globalThis, talkway, {
  Socket,
  connect: (url, token) => new talkway.Talkway({ url, token, WebSocket: Socket }),
  async until(condition) {
    while (!condition()) await sleep(10);
  },
  said: (conversation) =>
    [...conversation.transcript.records(), conversation.draft]
      .filter((record) => record?.content)
      .map((record) => talkway.textOf(record.content)),
});

for await (const line of createInterface({ input: process.stdin })) {
  const { code, values } = JSON.parse(line);
  Object.assign(globalThis, values);
  const outcome = await AsyncFunction(code)().then(
    (value) => ({ value: value ?? null }),
    (error) => ({ error: `${error.code}: ${error.stack}` }),
  );
  console.log(JSON.stringify(outcome));
}
process.exit();
