import assert from "node:assert/strict";
import { test } from "node:test";
import { allowsEdit, allowsRegenerate } from "../../../clients/js/lib/index.js";
import { emptyState } from "../../../clients/js/lib/state.js";
import { scripted, settle } from "./scripted.mjs";

const channel = "conversations/c";
const reset = { type: "reset", channel, more: true };
const synced = { type: "synced", channel, state: emptyState() };
const delta = (text, part = 0) => ({
  type: "delta",
  channel,
  message: "a",
  part,
  partType: "text",
  text,
});
const message = (seq, id = `m${seq}`) => ({
  type: "record",
  channel,
  cursor: `${seq}.x`,
  record: { kind: "user-message", id, seq, causes: [], content: [] },
});
const ids = (conversation) => conversation.transcript.records().map((record) => record.id);

async function joined(t) {
  const script = await scripted(t);
  const conversation = script.client.conversation("c");
  const rejoin = async (...frames) => {
    const socket = await script.sockets.at(-1).welcome();
    await socket.ack(socket.of("subscribe")[0]);
    await socket.say(...frames);
    return socket;
  };
  return { ...script, conversation, rejoin, socket: await rejoin(reset, message(50), synced) };
}

test("it resumes from its cursor, and the draft is replaced rather than doubled", async (t) => {
  const { conversation, socket, drop, rejoin } = await joined(t);
  await socket.say(delta("Hel"));
  await drop();
  const draft = { type: "draft", channel, message: "a", content: [{ type: "text", text: "Hell" }] };
  const next = await rejoin(draft, synced, delta("o"));
  assert.equal(next.of("subscribe")[0].after, "50.x");
  assert.deepEqual(conversation.draft.content, [{ type: "text", text: "Hello" }]);
  await next.say(message(51, "a"));
  assert.equal(conversation.draft, undefined);
});

test("a reset drops everything, also a page of history that was on its way", async (t) => {
  const { conversation, socket } = await joined(t);
  const loading = conversation.loadOlder();
  await socket.say(delta("lost"), reset, message(41, "other"), synced);
  await socket.ack(socket.of("history")[0], { records: [message(49).record], more: true });
  await loading;
  assert.deepEqual([ids(conversation), conversation.draft], [["other"], undefined]);
});

test("unknown frames and kinds, and parts that it may not see, do no harm", async (t) => {
  const { conversation, socket } = await joined(t);
  const future = {
    type: "record",
    channel,
    record: { kind: "poll", id: "p", seq: 51, causes: [] },
  };
  await socket.say({ type: "news" }, { type: "news", channel }, future, delta("seen", 1));
  assert.deepEqual(ids(conversation), ["m50", "p"]);
  assert.deepEqual(
    conversation.draft.content.map((part) => part.text),
    ["", "seen"],
  );
});

test("messages written offline go out in order, each caused by the one before", async (t) => {
  const { conversation, drop, rejoin } = await joined(t);
  await drop();
  conversation.send("one", { id: "one" });
  conversation.send("two", { id: "two" });
  const socket = await rejoin(synced);
  await socket.ack({ id: "one" }, { seq: 51 });
  await socket.ack({ id: "two" }, { seq: 52 });
  assert.deepEqual(
    socket.of("send-message").map((frame) => frame.causes),
    [["m50"], ["one"]],
  );
  await socket.say(message(51, "one"));
  assert.deepEqual(
    conversation.pending.map((item) => item.command.id),
    ["two"],
  );
});

test("a message is not sent without its cause", async (t) => {
  const { conversation, socket } = await joined(t);
  const outcomes = Promise.allSettled([conversation.send("one"), conversation.send("two")]);
  await settle();
  await socket.refuse(socket.of("send-message")[0], "busy");
  assert.deepEqual(
    (await outcomes).map(({ reason }) => reason.code),
    ["busy", "missing_cause"],
  );
  assert.deepEqual([socket.of("send-message").length, conversation.pending], [1, []]);
});

test("joining again at once ignores what the old subscription still brings", async (t) => {
  const { client, conversation, socket } = await joined(t);
  conversation.close();
  const again = client.conversation("c");
  await socket.say(message(51));
  assert.deepEqual(ids(again), []);
});

test("callers share a conversation, which is followed until the last has closed it", async (t) => {
  const { client, conversation, socket } = await joined(t);
  assert.equal(client.conversation("c"), conversation);
  conversation.close();
  await socket.say(message(51));
  assert.deepEqual([ids(conversation), socket.of("unsubscribe")], [["m50", "m51"], []]);
  conversation.close();
  assert.equal(socket.of("unsubscribe").length, 1);
});

test("a redaction also erases kinds and fields that this release doesn't know", async (t) => {
  const { conversation, socket } = await joined(t);
  const frame = (record) => ({ type: "record", channel, record: { causes: [], ...record } });
  await socket.say(
    frame({ kind: "poll", id: "p", seq: 51, question: "secret" }),
    frame({ ...message(52).record, subject: "secret" }),
    frame({ kind: "redaction", id: "d1", seq: 53, record: "p", recordSeq: 51 }),
    frame({ kind: "redaction", id: "d2", seq: 54, record: "m52", recordSeq: 52 }),
  );
  assert.deepEqual(conversation.transcript.log().slice(1, 3), [
    { kind: "poll", id: "p", seq: 51, causes: [], redacted: true },
    { ...message(52).record, redacted: true },
  ]);
});

test("nothing is offered by a gateway that doesn't say what may be edited", async (t) => {
  const { client, conversation, socket } = await joined(t);
  await socket.say({ ...synced, state: { ...synced.state, editable: undefined } }, message(51));
  const { editable } = conversation.state;
  assert.equal(allowsEdit(editable, client.actor, message(51).record), false);
  assert.equal(allowsRegenerate(editable, client.actor), false);
});

test("progress lasts until its call's result, its claim's end or the next subscribe", async (t) => {
  const { conversation, socket, drop, rejoin } = await joined(t);
  const progress = (call, text) => ({ type: "progress", channel, call, text });
  const record = (seq, fields) => ({
    ...message(seq),
    record: { id: `r${seq}`, seq, causes: [], author: { role: "agent" }, ...fields },
  });
  const heard = [];
  for (const name of ["progress", "change"]) conversation.on(name, () => heard.push(name));
  const before = conversation.progress;

  await socket.say(progress("a", "1"), progress("b", "1"), progress("c", "1"), progress("a", "2"));
  assert.deepEqual([before.size, new Set(heard)], [0, new Set(["progress"])]);
  await socket.say(progress("b", ""), record(51, { kind: "tool-result", call: "c" }));
  assert.deepEqual([...conversation.progress], [["a", "2"]]);
  await drop();
  const next = await rejoin(progress("d", "1"), synced);
  assert.deepEqual([...conversation.progress], [["d", "1"]]);
  await next.say(record(52, { kind: "run-released" }));
  assert.equal(conversation.progress.size, 0);
});

test("a gateway of the first release gets no new field, and its state needs none", async (t) => {
  const { conversation, socket } = await joined(t);
  const { steering, editable, ...state } = emptyState();
  await socket.say({ ...synced, state }, message(51));
  conversation.composer.update({ text: "Hi" });
  conversation.composer.send({ whenBusy: undefined });
  await settle();

  const [sent] = socket.of("send-message");
  assert.deepEqual(Object.keys(sent).sort(), ["causes", "content", "conversation", "id", "type"]);
  assert.equal(conversation.deliveryOf("m51"), undefined);
});
