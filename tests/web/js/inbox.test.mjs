// Orders of arrival that a real gateway gives only by chance.
import assert from "node:assert/strict";
import { test } from "node:test";
import { scripted, settle } from "./scripted.mjs";

const channel = "inbox";
const reset = { type: "reset", channel, more: true };
const synced = { type: "synced", channel };
const wait = { kind: "wait", id: "w", seq: 1, prompt: "secret" };
const resume = { kind: "resume", id: "y", seq: 2, wait: "w", decision: "deny", reason: "secret" };
const overview = (seq, fields) => ({ id: "c", seq, waits: [], calls: [], decided: [], ...fields });
const item = (overview) => ({ type: "inbox", channel, conversation: "c", overview });

/** `answer` gives the oldest unanswered HTTP request its body. */
async function opened(t, ...items) {
  const { client, sockets } = await scripted(t);
  const requests = [];
  client.fetch = () => new Promise((resolve) => requests.push(resolve));
  const answer = (body) => settle(requests.shift()({ json: async () => body }));
  const inbox = client.inbox();
  const socket = await sockets[0].welcome();
  await socket.ack(socket.of("subscribe")[0]);
  await socket.say(reset, ...items, synced);
  return { inbox, socket, answer };
}

test("neither a late overview nor a late page brings a deleted conversation back", async (t) => {
  const { inbox, socket, answer } = await opened(t, item(overview(1)));
  const loading = inbox.loadOlder();
  await socket.say(item(undefined), item(overview(2)));
  await answer({ conversations: [overview(2)] });
  await loading;
  assert.deepEqual(inbox.conversations, []);
});

test("a page from before a reset is asked for again", async (t) => {
  const { inbox, socket, answer } = await opened(t);
  const loading = inbox.loadOlder();
  await socket.say(reset, synced);
  await answer({ conversations: [overview(1, { title: "secret" })] });
  await answer({ conversations: [overview(2)] });
  await loading;
  assert.deepEqual(inbox.conversations, [overview(2)]);
});

test("a decision that was being fetched during a redaction comes without its words", async (t) => {
  const { inbox, socket, answer } = await opened(t, item(overview(1, { waits: [wait] })));
  await socket.say(item(overview(3)), item(overview(4, { redactionSeq: 4 })));
  await answer({ records: [resume] });
  assert.equal(inbox.decisions[0].resume.decision, "deny");
  assert.doesNotMatch(JSON.stringify(inbox.decisions), /secret/);
});

test("a decision that was being fetched during a deletion is dropped", async (t) => {
  const { inbox, socket, answer } = await opened(t, item(overview(1, { waits: [wait] })));
  await socket.say(item(overview(3)), item(undefined));
  await answer({ records: [resume] });
  assert.deepEqual(inbox.decisions, []);
});

test("a decision after the newest redaction keeps its words", async (t) => {
  const open = overview(1, { waits: [wait], redactionSeq: 1 });
  const { inbox, socket } = await opened(t, item(open));
  await socket.say(item(overview(2, { decided: [resume], redactionSeq: 1 })));
  assert.equal(inbox.decisions[0].resume.reason, "secret");
});
