/** @typedef {string | (() => string | Promise<string>)} TokenSource */

/** The token in use. Everyone who needs a new one at the same time shares one call for it. */
export class Tokens {
  #source;
  /** @type {Promise<string> | undefined} */
  #token;

  /** @param {TokenSource} source */
  constructor(source) {
    this.#source = source;
  }

  get renewable() {
    return typeof this.#source === "function";
  }

  current() {
    const source = this.#source;
    if (typeof source !== "function") return Promise.resolve(source);
    return (this.#token ??= Promise.resolve()
      .then(source)
      .catch((error) => {
        this.#token = undefined;
        throw error;
      }));
  }

  /** Forgets the token, and says whether another can be had. */
  discard() {
    this.#token = undefined;
    return this.renewable;
  }
}
