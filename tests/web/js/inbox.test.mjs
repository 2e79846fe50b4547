// Orders of arrival that a real gateway gives only by chance.
import assert from "node:assert/strict";
import { test } from "node:test";
import { scripted, settle } from "./scripted.mjs";

const channel = "inbox";
const reset = { type: "reset", channel, more: true };
const synced = { type: "synced", channel };
const wait = { kind: "wait", id: "w", seq: 1, prompt: "secret", roles: ["operator"] };
const resume = { kind: "resume", id: "y", seq: 2, wait: "w", decision: "deny", reason: "secret" };
const overview = (seq, fields) => ({ id: "c", seq, waits: [], calls: [], decided: [], ...fields });
const item = (overview) => ({ type: "inbox", channel, conversation: "c", overview });

/** `answer` gives the oldest unanswered HTTP request its body. */
async function opened(t, ...items) {
  const { client, sockets } = await scripted(t);
  const requests = [];
  client.fetch = (path) =>
    new Promise((resolve, reject) => requests.push({ path, resolve, reject }));
  const answer = (body) => settle(requests.shift().resolve({ json: async () => body }));
  const inbox = client.inbox();
  const socket = await sockets[0].welcome();
  await socket.ack(socket.of("subscribe")[0]);
  await socket.say(reset, ...items, synced);
  return { inbox, socket, answer, requests };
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

const at = (ms) => new Date(ms).toISOString();
const escalated = (ms, fields) =>
  overview(1, { id: `c.${ms}`, activeAt: at(ms), unansweredSince: at(ms), ...fields });
const range = (first, end) => Array.from({ length: end - first }, (_, n) => escalated(first + n));
const changed = (overview) => ({ ...item(overview), conversation: overview.id });
const ids = (overviews) => overviews.map(({ id }) => id);

test("a listing stays the oldest of many as they come and go, without a request", async (t) => {
  const { inbox, socket, requests } = await opened(t);
  await socket.say({ ...reset, more: false }, synced);
  const listing = inbox.list({ waiting: true, size: 3 });
  await socket.say(...range(0, 300).reverse().map(changed));
  assert.deepEqual(ids(listing.rows), ["c.0", "c.1", "c.2"]);
  const answered = range(0, 250).map((each) => ({ ...each, seq: 2, unansweredSince: undefined }));
  await socket.say(...answered.map(changed));
  assert.deepEqual([ids(listing.rows), listing.more], [["c.250", "c.251", "c.252"], true]);
  assert.deepEqual(requests, []);
});

test("rows that can't be fetched again after a reset go, and come back later", async (t) => {
  const { inbox, socket, answer, requests } = await opened(t);
  const listing = inbox.list({ waiting: true, size: 3 });
  await answer({ conversations: range(0, 2), next: "1.c.1" });
  assert.equal(requests[0].path, "v1/inbox?limit=100&after=1.c.1");
  await answer({ conversations: range(2, 4), next: "3.c.3" });
  await socket.say(reset, changed(escalated(0)), synced);
  assert.deepEqual(ids(listing.rows), ["c.0", "c.1", "c.2"]);

  await settle(requests.shift().reject(new Error("down")));
  assert.deepEqual([ids(inbox.conversations), listing.loading], [["c.0"], true]);
  await settle(t.mock.timers.tick(1000));
  await answer({ conversations: [escalated(0), escalated(2)] });
  assert.deepEqual([ids(listing.rows), listing.more], [["c.0", "c.2"], false]);
});

test("only what begins to wait arrives, and a node of release 0.1 is counted too", async (t) => {
  const { inbox, socket } = await opened(t);
  const arrivals = [];
  inbox.on("arrival", () => arrivals.push(inbox.arrived[0].overview.id));
  await socket.say(reset, changed(escalated(1)), synced);
  await socket.say(changed(escalated(1, { seq: 2 })), changed(escalated(2, { activeAt: at(9) })));
  await socket.say(changed(escalated(3, { unansweredSince: undefined, escalated: true })));
  assert.deepEqual([arrivals, inbox.counts.waiting], [["c.3"], 3]);
});
