/** @import { Conversation, Overview, Talkway } from "../lib/index.js" */
import { explain } from "../shared/errors.js";

const PAGE = 30;

/**
 * The rows of a person's list, page by page, and those that its hits need. A customer has no inbox,
 * so the open conversation is the only one of which the page hears more.
 */
export class Overviews {
  /** @type {string[]} The conversations that the pages have had. */
  listed = [];
  /** @type {string | undefined} */
  next;
  loaded = false;
  problem = "";

  #client;
  #current;
  #search;
  #redraw;
  #closing = new AbortController();
  /** @type {Map<string, Overview>} */
  #byId = new Map();
  /** @type {Map<string, "asked" | "over" | "failed">} By what was looked up alone. */
  #lookups = new Map();

  /**
   * @param {Talkway} client
   * @param {Conversation | undefined} current
   * @param {string} search Keeps those with this text in their id, owner, title or preview.
   * @param {() => void} redraw
   */
  constructor(client, current, search, redraw) {
    this.#client = client;
    this.#current = current;
    this.#search = search;
    this.#redraw = redraw;
    this.loadMore();
  }

  get isLookingUp() {
    return [...this.#lookups.values()].includes("asked");
  }

  /** @param {string} id */
  get(id) {
    const overview = this.#byId.get(id);
    const current = id === this.#current?.id ? this.#current : undefined;
    if (current?.error) return;
    if (!overview) return void this.#lookUp(id, 0);
    if (!current?.loaded) return overview;
    const { title } = current.state;
    const { seq = 0 } = current.transcript.log().findLast(({ kind }) => kind === "redaction") ?? {};
    if (seq <= (overview.redactionSeq ?? 0)) return { ...overview, title };
    // Its preview may be what was erased.
    this.#lookUp(id, seq);
    return { ...overview, title, preview: "", redactionSeq: seq };
  }

  /** After a `problem`, it asks for what failed. */
  async loadMore() {
    const failed = [...this.#lookups].filter(([, state]) => state === "failed");
    for (const [key] of failed) this.#lookups.delete(key);
    this.problem = "";
    if (failed.length && this.loaded) return this.#redraw();
    try {
      const known = this.listed.length;
      // With a search, a page may be empty and not the last.
      do {
        const page = await this.#fetch({ search: this.#search, before: this.next });
        this.listed = [...new Set([...this.listed, ...page.conversations.map(({ id }) => id)])];
        this.next = page.next;
      } while (this.next && this.listed.length === known);
      this.loaded = true;
    } catch (error) {
      this.problem = explain(error);
    }
    this.#redraw();
  }

  close() {
    this.#closing.abort();
  }

  /**
   * @param {string} id
   * @param {number} redactionSeq It asks once for each.
   */
  async #lookUp(id, redactionSeq) {
    const key = `${id} ${redactionSeq}`;
    if (this.#lookups.has(key)) return;
    this.#lookups.set(key, "asked");
    try {
      await this.#fetch({ id });
      this.#lookups.set(key, "over");
    } catch (error) {
      this.#lookups.set(key, "failed");
      this.problem = explain(error);
    }
    this.#redraw();
  }

  /** @param {{id?: string, search?: string, before?: string}} fields */
  async #fetch(fields) {
    const query = new URLSearchParams({ limit: `${PAGE}` });
    for (const [name, value] of Object.entries(fields)) if (value) query.set(name, value);
    const { signal } = this.#closing;
    /** @type {{conversations: Overview[], next?: string}} */
    const page = await (await this.#client.fetch(`v1/conversations?${query}`, { signal })).json();
    for (const overview of page.conversations) this.#byId.set(overview.id, overview);
    return page;
  }
}
