/** @import { Overview } from "./wire.js" */
import { backoffMs } from "./backoff.js";
import { needsOf } from "./needs.js";

export const PAGE = 100;
/** Rows from before a reconnect show until their page is back, so it mustn't take for ever. */
const PAGE_TIMEOUT_MS = 10_000;

/**
 * @typedef {object} ListQuery Without any, all conversations, the most recently active first.
 * @property {boolean} [waiting] Those that wait for staff, the longest first.
 * @property {boolean} [mine] Of those that wait, the ones that are assigned to this person.
 * @property {string} [search] Those with this text in their id, owner, title or preview.
 * @property {string} [id] That one alone.
 * @property {number} [size] How many rows it has at first.
 */

/**
 * @typedef {object} Source
 * @property {import("./client.js").Talkway} client
 * @property {Map<string, Overview>} overviews All that the inbox holds.
 * @property {(overview: Overview) => unknown} put
 * @property {() => void} onChange
 * @property {() => void} onClose
 */

/** @typedef {{at: number, id: string}} Place As the gateway orders a list, and names a `next`. */

/**
 * The first `size` conversations of a list. The inbox hears every change, so a stretch that has
 * been fetched once stays whole until the next reset. A change costs as much as `size`, no more.
 */
export class Listing {
  /** Whether the inbox holds all of the list. */
  complete = false;
  /** @type {Error | undefined} Why the last page failed. It is asked for again. */
  error;

  #query;
  #source;
  #size;
  /** @type {(Place & {overview: Overview})[]} In order, and up to a page more than `size`. */
  #rows = [];
  /** Whether the inbox holds matches beyond the last of the rows. */
  #trimmed = false;
  /** @type {Place | undefined} How far the pages have come. */
  #fetched;
  /** @type {Promise<void> | undefined} */
  #filling;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retry;
  #failures = 0;
  #restarts = 0;
  #closed = false;

  /**
   * @param {ListQuery} query
   * @param {Source} source
   */
  constructor({ size = 50, ...query }, source) {
    this.#query = query;
    this.#source = source;
    this.#size = size;
    this.#sort();
  }

  get rows() {
    return this.#rows.slice(0, this.#size).map((row) => row.overview);
  }

  /** Whether rows may still be missing among the first `size`. */
  get loading() {
    if (this.complete || this.#closed || !this.#size) return false;
    const last = this.#rows[this.#size - 1];
    return !last || !this.#fetched || this.#compare(last, this.#fetched) > 0;
  }

  /** Whether `showMore` may find more. */
  get more() {
    return this.#rows.length > this.#size || !this.complete;
  }

  /** @param {number} count */
  async showMore(count = PAGE) {
    this.#size += count;
    this.#sort();
    this.#stopWaiting();
    this.#source.onChange();
    await this.fill();
    if (this.error) throw this.error;
  }

  close() {
    this.#closed = true;
    this.#stopWaiting();
    this.#source.onClose();
  }

  // The rest is for the inbox.

  /** @param {boolean} complete Whether the replay brings every conversation. */
  restart(complete) {
    this.complete = complete;
    this.#fetched = undefined;
    this.#restarts++;
    this.#stopWaiting();
  }

  /** @param {string} id A conversation that has changed or gone. */
  update(id) {
    const rows = (this.#rows = this.#rows.filter((row) => row.id !== id));
    const row = this.#rowOf(this.#source.overviews.get(id));
    if (row) {
      const index = rows.findIndex((other) => this.#compare(row, other) < 0);
      if (index >= 0) rows.splice(index, 0, row);
      else if (!this.#trimmed) rows.push(row);
    }
    if (rows.splice(this.#size + PAGE).length) this.#trimmed = true;
    if (this.#trimmed && rows.length <= this.#size) this.#sort();
  }

  /** Fetches what is missing, unless it waits to try again. It never rejects. */
  async fill() {
    if (this.loading && !this.error) this.#filling ??= this.#fetchPages();
    await this.#filling;
  }

  async #fetchPages() {
    while (this.loading && !this.error) {
      const restarts = this.#restarts;
      const page = await this.#nextPage().catch((/** @type {Error} */ error) => error);
      // What it lists may have been erased while the subscription was down.
      if (restarts !== this.#restarts || this.#closed) continue;
      if (page instanceof Error) this.#failed(page);
      else this.#add(page);
      this.#source.onChange();
    }
    this.#filling = undefined;
  }

  /** @returns {Promise<{conversations: Overview[], next?: string}>} */
  async #nextPage() {
    const { waiting, mine, search, id } = this.#query;
    const place = this.#fetched && `${this.#fetched.at}.${this.#fetched.id}`;
    const fields = waiting ? { mine, after: place } : { search, id, before: place };
    const query = new URLSearchParams({ limit: `${PAGE}` });
    for (const [name, value] of Object.entries(fields)) if (value) query.set(name, `${value}`);
    const path = `v1/${waiting ? "inbox" : "conversations"}?${query}`;
    const signal = AbortSignal.timeout(PAGE_TIMEOUT_MS);
    return (await this.#source.client.fetch(path, { signal })).json();
  }

  /** @param {{conversations: Overview[], next?: string}} page */
  #add({ conversations, next }) {
    for (const overview of conversations) this.#source.put(overview);
    const [at, ...id] = next?.split(".") ?? [];
    if (next) this.#fetched = { at: Number(at), id: id.join(".") };
    this.complete = !next;
    this.#failures = 0;
  }

  /** @param {Error} error */
  #failed(error) {
    this.error = error;
    this.#retry = setTimeout(() => {
      this.#stopWaiting();
      this.fill();
    }, backoffMs(this.#failures++));
  }

  #stopWaiting() {
    clearTimeout(this.#retry);
    this.error = undefined;
  }

  #sort() {
    const rows = [...this.#source.overviews.values()].flatMap((each) => this.#rowOf(each) ?? []);
    this.#rows = rows.sort((a, b) => this.#compare(a, b));
    this.#trimmed = rows.splice(this.#size + PAGE).length > 0;
  }

  /** @param {Overview | undefined} overview */
  #rowOf(overview) {
    if (!overview || !this.#matches(overview)) return;
    const at = this.#query.waiting ? needsOf(overview)[0].since : overview.activeAt;
    return { at: Date.parse(at), id: overview.id, overview };
  }

  /** @param {Overview} overview */
  #matches(overview) {
    const { waiting, mine, search, id = overview.id } = this.#query;
    if (waiting) {
      const isWanted = !mine || overview.assignee === this.#source.client.actor?.id;
      return isWanted && needsOf(overview).length > 0;
    }
    const texts = [
      overview.id,
      overview.owner,
      overview.ownerName,
      overview.title,
      overview.preview,
    ];
    const isFound = !search || texts.some((it) => it?.toLowerCase().includes(search.toLowerCase()));
    return isFound && id === overview.id;
  }

  /**
   * @param {Place} a
   * @param {Place} b
   */
  #compare(a, b) {
    const rising = a.at - b.at || Number(a.id > b.id) - Number(a.id < b.id);
    return this.#query.waiting ? rising : -rising;
  }
}
