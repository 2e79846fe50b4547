import assert from "node:assert/strict";
import { test } from "node:test";
import { scripted, settle } from "./scripted.mjs";

test("the token travels in the hello and not in the address", async (t) => {
  const { sockets } = await scripted(t);
  await sockets[0].welcome();
  assert.equal(sockets[0].url, "wss://a.test/prefix/v1/ws");
  assert.deepEqual(sockets[0].sent, [{ type: "hello", protocol: 1, token: "t" }]);
});

test("the backoff resets only after a stable connection", async (t) => {
  const { sockets, drop, pass } = await scripted(t);
  let waited;
  for (let round = 0; round < 8; round++) {
    await sockets.at(-1).welcome();
    waited = await drop(1012);
  }
  assert.ok(waited >= 3750 && waited <= 15_000, `${waited}`);
  await sockets.at(-1).welcome();
  await pass(10_000);
  assert.ok((await drop(1012)) <= 500);
});

test("a socket that is never welcomed is replaced", async (t) => {
  const { sockets, pass } = await scripted(t);
  await pass(10_600);
  assert.deepEqual(
    sockets.map((socket) => socket.closed),
    [true, false],
  );
});

test("silence leads to a probe, and only an unanswered probe to a new socket", async (t) => {
  const { sockets, pass } = await scripted(t);
  const socket = await sockets[0].welcome();
  await pass(41_000);
  await socket.ack(socket.of("unsubscribe")[0]);
  await pass(39_000);
  assert.equal(socket.closed, false);
  await pass(6000);
  assert.deepEqual([socket.closed, sockets.length], [true, 2]);
});

test("timers that froze during a probe don't condemn the socket", async (t) => {
  const { sockets, pass } = await scripted(t);
  const socket = await sockets[0].welcome();
  await pass(41_000);
  t.mock.timers.setTime(Date.now() + 600_000);
  await pass(50);
  assert.deepEqual([socket.closed, socket.of("unsubscribe").length], [false, 2]);
});

for (const [code, reason] of [
  [4400, "invalid"],
  [4401, "unauthorized"],
]) {
  test(`close ${code} with a fixed token ends the client`, async (t) => {
    const { client, sockets, drop } = await scripted(t);
    const refused = assert.rejects(client.request({ type: "compact" }), { code: reason });
    await drop(code);
    await refused;
    assert.deepEqual([client.status, client.error.code, sockets.length], ["closed", reason, 1]);
  });
}

test("a refused token is replaced through the callback, also if that fails once", async (t) => {
  const tokens = ["old", undefined, "new"];
  const token = async () => tokens.shift() ?? Promise.reject(new Error("offline"));
  const { sockets, drop } = await scripted(t, { token });
  await drop(4401);
  assert.equal((await sockets[1].welcome()).sent[0].token, "new");
});

test("a token is refreshed on the open socket before each expiry", async (t) => {
  let count = 0;
  const { sockets, pass } = await scripted(t, { token: () => `t${count++}` });
  const expiry = () => ({ expiresAt: new Date(Date.now() + 10_000).toISOString() });
  const socket = await sockets[0].welcome(expiry());
  await pass(6000);
  await socket.ack(socket.of("refresh")[0], expiry());
  await pass(6000);
  assert.deepEqual(
    socket.of("refresh").map((frame) => frame.token),
    ["t1", "t2"],
  );
});

test("a command is resent under its id until its outcome is known", async (t) => {
  const { client, sockets, drop, pass } = await scripted(t);
  await sockets[0].welcome();
  const reply = client.request({ type: "compact" });
  await drop();
  const socket = await sockets[1].welcome();
  await socket.refuse(socket.of("compact")[0], "unavailable");
  await pass(500);
  const [first] = sockets[0].of("compact");
  assert.deepEqual(socket.of("compact"), [first, first]);
  await socket.ack(first, { seq: 3 });
  assert.equal((await reply).seq, 3);
});

test("what the gateway could not answer is refused without being sent", async (t) => {
  const { client, sockets } = await scripted(t);
  const socket = await sockets[0].welcome();
  await assert.rejects(client.request({ type: "x", text: "é".repeat(500) }), { code: "too_large" });
  await assert.rejects(client.request({ type: "x", id: "a b" }), { code: "invalid" });
  assert.deepEqual(socket.of("x"), []);
});

test("a long queue goes out in order, a window at a time", async (t) => {
  const { client, sockets } = await scripted(t);
  const ids = Array.from({ length: 300 }, (_, index) => `c${index}`);
  const replies = Promise.all(ids.map((id) => client.request({ type: "x", id })));
  const socket = await sockets[0].welcome();
  assert.equal(socket.of("x").length, 64);
  for (const id of ids) await socket.ack({ id });
  await replies;
  assert.deepEqual(
    socket.of("x").map((frame) => frame.id),
    ids,
  );
});

test("a subscription that is refused for now is asked for again", async (t) => {
  const { client, sockets, pass } = await scripted(t);
  const conversation = client.conversation("c");
  const socket = await sockets[0].welcome();
  await socket.refuse(socket.of("subscribe")[0], "unavailable", { retryable: true });
  await pass(500);
  await socket.refuse(socket.of("subscribe")[1], "forbidden");
  await settle();
  assert.equal(conversation.error.code, "forbidden");
});
