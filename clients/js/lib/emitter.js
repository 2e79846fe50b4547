/** @template {string} Name */
export class Emitter {
  /** @type {Set<{name: Name, listener: () => void}>} */
  #listeners = new Set();

  /**
   * An event carries nothing: the listener reads what it needs from the emitter.
   * @param {Name} name
   * @param {() => void} listener
   * @returns {() => void} Stops listening.
   */
  on(name, listener) {
    const entry = { name, listener };
    this.#listeners.add(entry);
    return () => void this.#listeners.delete(entry);
  }

  /**
   * @protected
   * @param {Name} name
   */
  emit(name) {
    for (const entry of this.#listeners) {
      // Deferred, so that a listener that throws cannot leave a frame half applied.
      if (entry.name === name) queueMicrotask(() => this.#listeners.has(entry) && entry.listener());
    }
  }
}
