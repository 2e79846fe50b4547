// A client on sockets that a test answers by hand, with a clock that the test moves.
import { setImmediate } from "node:timers/promises";
import { Talkway } from "../../../clients/js/lib/index.js";

export const settle = () => setImmediate();

export async function scripted(t, options = {}) {
  t.mock.timers.enable({ apis: ["setTimeout", "Date"] });
  const sockets = [];
  class WebSocket {
    sent = [];
    closed = false;
    constructor(url) {
      this.url = url;
      sockets.push(this);
    }
    send = (text) => this.sent.push(JSON.parse(text));
    close = () => (this.closed = true);
    of = (type) => this.sent.filter((frame) => frame.type === type);

    async say(...frames) {
      for (const frame of frames) this.onmessage({ data: JSON.stringify(frame) });
      await settle();
    }
    async welcome(fields) {
      this.onopen();
      const actor = { id: "ann", role: "user" };
      const limits = { frameBytes: 1000 };
      await this.say({ type: "welcome", actor, heartbeatS: 20, limits, ...fields });
      return this;
    }
    ack = (command, fields) => this.say({ type: "ack", id: command.id, ...fields });
    refuse = (command, code, fields) =>
      this.say({ type: "error", id: command.id, code, ...fields });
  }
  const client = new Talkway({ url: "https://a.test/prefix", token: "t", WebSocket, ...options });
  t.after(() => client.close());
  await settle();

  async function pass(ms) {
    for (let passed = 0; passed < ms; passed += 50) {
      t.mock.timers.tick(50);
      await settle();
    }
  }
  /** Closes the newest socket, and says how long the client took to open another. */
  async function drop(code = 1006) {
    const [count, start] = [sockets.length, Date.now()];
    sockets.at(-1).onclose({ code });
    while (sockets.length === count && client.status !== "closed") await pass(50);
    return Date.now() - start;
  }
  return { client, sockets, pass, drop };
}
