import { Emitter } from "./emitter.js";

/** The page's `localStorage`. Merely reading it throws where the user has blocked it. */
export function browserStorage() {
  try {
    return globalThis.window?.localStorage ?? null;
  } catch {
    return null;
  }
}

/**
 * One person's JSON values, the same in each of their tabs. Until `open` says who that is, and
 * where the storage is full or missing, they are in memory alone.
 * @extends {Emitter<"change">}
 */
export class Saved extends Emitter {
  #storage;
  #join;
  #closing = new AbortController();
  /** @type {string | undefined} */
  #prefix;
  /** @type {Map<string, any>} */
  #values = new Map();

  /**
   * @param {Storage | null} storage
   * @param {(name: string, stored: any, early: any) => unknown} join For one set before `open`.
   */
  constructor(storage, join) {
    super();
    this.#join = join;
    this.#storage = storage;
    const hear = (/** @type {StorageEvent} */ { storageArea, key, newValue }) => {
      if (storageArea === storage && key) this.#read(key, newValue);
    };
    globalThis.addEventListener?.("storage", hear, { signal: this.#closing.signal });
  }

  get isOpen() {
    return Boolean(this.#prefix);
  }

  /** @param {string[]} person */
  isFor(person) {
    return this.#prefix === prefixOf(person);
  }

  /** @param {string[]} person */
  open(person) {
    if (this.isFor(person)) return;
    const early = this.#prefix ? [] : this.#values;
    this.#prefix = prefixOf(person);
    this.#values = new Map();
    const storage = this.#storage;
    for (const key of Object.keys(storage ?? {})) this.#read(key, storage?.getItem(key));
    for (const [name, value] of early) this.set(name, this.#join(name, this.get(name), value));
    this.emit("change");
  }

  /** Stops hearing other tabs. */
  close() {
    this.#closing.abort();
  }

  /** @param {string} name */
  get(name) {
    return this.#values.get(name);
  }

  /**
   * Each value whose name starts so, with the rest of its name.
   * @param {string} start
   * @returns {[string, any][]}
   */
  under(start) {
    const found = [...this.#values].filter(([name]) => name.startsWith(start));
    return found.map(([name, value]) => [name.slice(start.length), value]);
  }

  /**
   * @param {string} name
   * @param {unknown} value `undefined` removes it.
   */
  set(name, value) {
    if (value === this.#values.get(name)) return;
    this.#hold(name, value);
    if (!this.#prefix) return;
    const key = this.#prefix + name;
    if (value === undefined) return this.#storage?.removeItem(key);
    try {
      this.#storage?.setItem(key, JSON.stringify(value));
    } catch {
      // It is full. The older value must not come back: it may say that a refused message is due.
      this.#storage?.removeItem(key);
    }
  }

  /**
   * @param {string} key
   * @param {string | null | undefined} json
   */
  #read(key, json) {
    if (!this.#prefix || !key.startsWith(this.#prefix)) return;
    this.#hold(key.slice(this.#prefix.length), json ? JSON.parse(json) : undefined);
  }

  /**
   * @param {string} name
   * @param {unknown} value
   */
  #hold(name, value) {
    if (value === undefined) this.#values.delete(name);
    else this.#values.set(name, value);
    this.emit("change");
  }
}

/** @param {string[]} person */
function prefixOf(person) {
  return `talkway:${JSON.stringify(person)}:`;
}
