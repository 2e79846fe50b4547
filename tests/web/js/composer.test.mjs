import assert from "node:assert/strict";
import { test } from "node:test";
import { scripted, settle } from "./scripted.mjs";

/** As `localStorage`, whose items are its own properties. */
class Storage {
  #isFull = false;
  fill() {
    this.#isFull = true;
  }
  getItem(key) {
    return this[key] ?? null;
  }
  setItem(key, value) {
    if (this.#isFull) throw new Error("QuotaExceededError");
    this[key] = value;
  }
  removeItem(key) {
    delete this[key];
  }
}

async function tab(t, storage, welcome) {
  t.mock.timers.reset();
  const script = await scripted(t, { storage });
  const { composer } = script.client.conversation("c");
  const socket = await script.sockets[0].welcome(welcome);
  async function write(text, mode) {
    composer.update({ text, mode });
    composer.send();
    await settle();
    return socket.sent.at(-1);
  }
  return { ...script, composer, socket, write };
}

test("a refusal that a full storage can't take leaves nothing there to send", async (t) => {
  const storage = new Storage();
  const first = await tab(t, storage);
  const command = await first.write("Hello");
  storage.fill();
  await first.socket.refuse(command, "forbidden");
  assert.equal(first.composer.failed.length, 1);

  const next = await tab(t, storage);
  await next.pass(5000);
  assert.deepEqual(next.socket.of("send-message"), []);
});

test("a token that names someone else sends nothing that the last person wrote", async (t) => {
  const storage = new Storage();
  const { composer, write, drop, sockets, pass } = await tab(t, storage);
  const command = await write("Ann's");
  composer.update({ text: "Ann's draft" });
  await drop();
  const bobs = await sockets.at(-1).welcome({ actor: { id: "bob", role: "user" } });
  await pass(5000);
  assert.deepEqual([bobs.of("send-message"), composer.draft.text], [[], ""]);

  const anns = await tab(t, storage);
  assert.deepEqual(anns.socket.of("send-message"), [command]);
  assert.equal(anns.composer.draft.text, "Ann's draft");
});

test("a refused note never joins a reply that is in the box", async (t) => {
  const { composer, socket, write } = await tab(t, new Storage());
  const note = await write("Private", "add-note");
  await socket.refuse(note, "invalid");
  composer.update({ text: "Dear Ann", mode: "reply" });
  assert.throws(() => composer.restore(note.id), { code: "draft_in_use" });

  composer.update({ text: "" });
  composer.restore(note.id);
  assert.deepEqual(composer.draft, { text: "Private", files: [], mode: "add-note" });
  assert.deepEqual(composer.failed, []);
});

test("what follows a refused message fails with it, and each is retried by itself", async (t) => {
  const { composer, socket, write } = await tab(t, new Storage());
  const first = await write("One");
  await write("Two");
  await socket.refuse(first, "forbidden");
  const codes = () => composer.failed.map(({ error }) => error.code);
  assert.deepEqual(codes(), ["forbidden", "missing_cause"]);

  composer.retry(composer.failed[1].command.id);
  await settle();
  const texts = socket.of("send-message").map(({ content }) => content[0].text);
  assert.deepEqual([texts, codes()], [["One", "Two"], ["forbidden"]]);
});

test("a page that loads in an outage has the drafts of a token that was accepted", async (t) => {
  const storage = new Storage();
  async function load(claims) {
    t.mock.timers.reset();
    const token = `a.${btoa(JSON.stringify({ sub: "ann", ...claims }))}.c`;
    const { client, sockets } = await scripted(t, { storage, token });
    return { composer: client.conversation("c").composer, socket: sockets[0] };
  }
  const first = await load({ org: 1, exp: 1 });
  await first.socket.welcome();
  first.composer.update({ text: "Earlier" });

  assert.equal((await load({ org: 1, exp: 2 })).composer.draft.text, "Earlier");
  const unknown = await load({ org: 2, exp: 2 });
  assert.equal(unknown.composer.draft.text, "");
  unknown.composer.update({ text: "Later" });
  await unknown.socket.welcome();
  assert.equal(unknown.composer.draft.text, "Earlier\n\nLater");
});
