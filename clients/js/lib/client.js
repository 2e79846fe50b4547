/** @import { AckOf, Author, Command, JsonObject, Welcome } from "./wire.js" */
import { Agents } from "./agents.js";
import { Channels } from "./channels.js";
import { Connection } from "./connection.js";
import { Conversation } from "./conversation.js";
import { Drafts, joined } from "./drafts.js";
import { Emitter } from "./emitter.js";
import { TalkwayError } from "./errors.js";
import { Inbox } from "./inbox.js";
import { Outbox } from "./outbox.js";
import { People } from "./people.js";
import { Presence } from "./presence.js";
import { Requests } from "./requests.js";
import { browserStorage, Saved } from "./saved.js";
import { Tokens } from "./tokens.js";

const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

/**
 * @typedef {object} ClientOptions
 * @property {string | URL} url The gateway's HTTP address, with its path prefix if it has one.
 * @property {import("./tokens.js").TokenSource} token A function is called for each new token.
 * @property {new (url: string) => any} [WebSocket] For runtimes without a global one.
 * @property {Storage | null} [storage] Keeps drafts and the outbox: `localStorage` by default.
 * @property {() => string | undefined} [traceparent] Gives each command its W3C trace context.
 */

/**
 * @typedef {{day: string, agent: string, model: string, promptTokens: number,
 *   completionTokens: number, cachedTokens: number}} DailyUsage
 */

/** @typedef {{conversation: string, record: string, seq: number, excerpt: string}} SearchResult */
/** @typedef {{results: SearchResult[], next?: string}} SearchPage */

/**
 * One connection to a gateway, which outlives its sockets. It emits `change` when `status` does.
 * @extends {Emitter<"change">}
 */
export class Talkway extends Emitter {
  /** @type {"connecting" | "online" | "reconnecting" | "closed"} */
  status = "connecting";
  /** @type {Author | undefined} Whom the token names, once the gateway has accepted it. */
  actor;
  /** @type {string[]} The actor's groups. */
  groups = [];
  /** @type {string | undefined} The actor's tenant. */
  tenant;
  /** @type {string[] | undefined} The ids that the token is limited to. Each may end in `*`. */
  conversations;
  /** Whether a first message creates a conversation. */
  mayCreate = true;
  /** Whether this person may delete a conversation. A user may delete only their own. */
  mayDelete = false;
  /** Whether this person may redact a record. */
  mayRedact = false;
  /** The agents that a conversation can be handed to, and a tenant's own. */
  agents = new Agents(this);
  /** @type {JsonObject} The gateway's limits. */
  limits = {};
  /** @type {TalkwayError | undefined} Why it is closed. */
  error;
  /** @type {TalkwayError | undefined} Why the gateway refuses what the `token` function gives. */
  tokenError;

  #base;
  #tokens;
  #connection;
  #requests;
  #saved;
  #people;
  /** The token of the latest hello. */
  #tried = "";
  /** @type {Map<string, Conversation>} */
  #joined = new Map();
  #channels = new Channels();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #renewal;

  /** @param {ClientOptions} options */
  constructor({
    url,
    token,
    WebSocket = globalThis.WebSocket,
    storage = browserStorage(),
    traceparent,
  }) {
    super();
    if (!WebSocket) throw new TypeError("This runtime has no WebSocket. Pass one as an option.");
    this.#base = new URL(String(url).replace(/\/?$/, "/"), globalThis.location?.href);
    this.#tokens = new Tokens(token);
    this.#requests = new Requests(traceparent);
    this.#saved = new Saved(storage, joined);
    this.#people = new People(storage, this.#base.href);
    /** What this person is writing, in all conversations. */
    this.drafts = new Drafts(this.#saved);
    /** This person's messages that the gateway doesn't have, in all conversations. */
    this.outbox = new Outbox(this.#requests, this.#saved);
    this.#connection = new Connection({
      url: new URL("v1/ws", this.#base).href.replace(/^http/, "ws"),
      WebSocket,
      tokens: this.#tokens,
      onToken: (token) => {
        this.#tried = token;
        const person = !this.#saved.isOpen && this.#people.recall(token);
        if (person) this.#openFor(person);
      },
      onUp: (welcome) => this.#up(welcome),
      onDown: () => this.#down(),
      onBadToken: (error) => {
        this.tokenError = error;
        this.emit("change");
      },
      onRefused: (error) => this.#end(error),
      onFrame: (frame) => {
        if (frame.type !== "ack" && frame.type !== "error") return this.#channels.receive(frame);
        this.#channels.settle(frame);
        this.#requests.settle(frame);
      },
    });
  }

  /**
   * Joins a conversation, which need not exist yet. All callers share one object, which is
   * followed until each of them has closed it.
   * @param {string} id
   */
  conversation(id) {
    let conversation = this.#joined.get(id);
    if (!conversation || conversation.error) {
      conversation = new Conversation(this, id, () => {
        if (this.#joined.get(id) === conversation) this.#joined.delete(id);
      });
      this.#joined.set(id, conversation);
    }
    return conversation.retain();
  }

  /** @param {string} id The conversation. */
  presence(id) {
    return new Presence(this, id);
  }

  /** For operators. */
  inbox() {
    return new Inbox(this);
  }

  /**
   * The records that have all of these words and that this person may read, the newest first.
   * A page may be short or empty and still have a `next`, which is the next page's `before`.
   * @param {string} text
   * @param {{conversation?: string, limit?: number, before?: string, signal?: AbortSignal}} [options]
   * @returns {Promise<SearchPage>}
   */
  async search(text, { conversation, limit, before, signal } = {}) {
    const query = new URLSearchParams({ q: text });
    for (const [name, value] of Object.entries({ conversation, limit, before })) {
      if (value !== undefined) query.set(name, `${value}`);
    }
    return (await this.fetch(`v1/search?${query}`, { signal })).json();
  }

  /**
   * For `app`: the tenant's tokens, by day, agent and model.
   * @param {{since?: string, until?: string}} [days] As `YYYY-MM-DD` in UTC. Both are included.
   * @returns {Promise<DailyUsage[]>}
   */
  async usage({ since, until } = {}) {
    const query = new URLSearchParams({ ...(since && { since }), ...(until && { until }) });
    return (await (await this.fetch(`v1/usage?${query}`)).json()).usage;
  }

  /**
   * Sends any command, also later and again if need be. It takes effect once.
   * @template {string} Type
   * @param {Command & {type: Type}} command Gets an `id` if it has none.
   */
  request(command) {
    return /** @type {Promise<AckOf<Type>>} */ (this.#requests.request(command));
  }

  /**
   * Follows any channel, frame by frame, through reconnects.
   * @param {string} channel
   * @param {import("./channels.js").Listener} listener
   * @returns {() => void} Unsubscribes.
   */
  subscribe(channel, listener) {
    return this.#channels.subscribe(channel, listener);
  }

  /**
   * An HTTP request with the bearer token. A refusal is thrown as a `TalkwayError`.
   * @param {string} path Relative to the gateway's address, such as `v1/conversations`.
   * @param {RequestInit} [init]
   */
  async fetch(path, init = {}) {
    const url = new URL(`./${path}`, this.#base);
    const attempt = async () => {
      const headers = new Headers(init.headers);
      headers.set("Authorization", `Bearer ${await this.#tokens.current()}`);
      return fetch(url, { ...init, headers });
    };
    let response = await attempt();
    if (response.status === 401 && this.#tokens.discard()) response = await attempt();
    if (response.ok) return response;
    // A proxy's error page is not JSON.
    const refusal = await response.json().catch(() => ({ retryable: response.status >= 500 }));
    const message = refusal.message ?? `The gateway answered ${response.status}.`;
    throw new TalkwayError(refusal.code ?? "unavailable", message, refusal);
  }

  /** Calls the `token` function now, and goes on with what it gives. */
  async renewToken() {
    this.#tokens.discard();
    const token = await this.#tokens.current();
    if (this.status !== "online") return;
    const ack = await this.request({ type: "refresh", token });
    this.actor = ack.actor ?? this.actor;
    this.groups = ack.groups ?? this.groups;
    this.#renewBefore(ack.expiresAt);
  }

  /** Commands without a reply are rejected with `closed`. They may still have taken effect. */
  close() {
    this.#end(new TalkwayError("closed", "The client was closed."));
    // One that was refused goes on hearing other tabs, since its drafts may still be changed.
    this.#saved.close();
  }

  /** @param {Welcome} welcome */
  #up(welcome) {
    // The defaults stand in for a node of an earlier release.
    const { actor, groups = [], tenant = this.tenant ?? "", mayCreate = true } = welcome;
    const { conversations, limits, expiresAt } = welcome;
    const isStaff = actor.role === "operator" || actor.role === "app";
    const { mayDelete = actor.role === "app", mayRedact = isStaff } = welcome;
    Object.assign(this, {
      actor,
      groups,
      tenant,
      conversations,
      mayCreate,
      mayDelete,
      mayRedact,
      limits,
      status: "online",
      tokenError: undefined,
    });
    const person = [this.#base.href, tenant, actor.id];
    this.#people.remember(this.#tried, person);
    this.#openFor(person);
    const send = (/** @type {string} */ text) => this.#connection.send(text);
    this.#channels.attach(send);
    this.#requests.attach(send, limits, welcome.traces);
    this.#renewBefore(expiresAt);
    this.emit("change");
  }

  /** @param {string[]} person */
  #openFor(person) {
    // A new token may name someone else, who must neither send nor see what the last one wrote.
    if (this.#saved.isOpen && !this.#saved.isFor(person)) {
      this.outbox.suspend(new TalkwayError("unauthorized", "The token names another person."));
    }
    this.#saved.open(person);
    this.outbox.resume();
  }

  #down() {
    clearTimeout(this.#renewal);
    this.#channels.detach();
    this.#requests.detach();
    if (this.status !== "online") return;
    this.status = "reconnecting";
    this.emit("change");
  }

  /** @param {TalkwayError} error */
  #end(error) {
    if (this.status === "closed") return;
    Object.assign(this, { error, status: "closed" });
    clearTimeout(this.#renewal);
    this.#connection.close();
    this.#channels.close(error);
    this.#requests.close(error);
    this.emit("change");
  }

  /**
   * If renewing fails or the clock is wrong, the gateway closes the socket at the expiry, and the
   * next one gets a new token.
   * @param {string | undefined} expiresAt
   */
  #renewBefore(expiresAt) {
    clearTimeout(this.#renewal);
    const leftMs = Date.parse(expiresAt ?? "") - Date.now();
    if (!(this.#tokens.renewable && this.status === "online" && leftMs > 500)) return;
    this.#renewal = setTimeout(
      () => this.renewToken().catch(() => this.#renewBefore(expiresAt)),
      Math.min(Math.max(leftMs / 2, leftMs - 60_000), LONGEST_TIMEOUT_MS),
    );
  }
}
