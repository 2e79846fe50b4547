// Whom a token names, where the gateway can't be asked: it is away, or the token has expired.

/** These differ between two tokens for the same person. */
const FLEETING = new Set(["exp", "iat", "nbf", "jti", "auth_time", "nonce", "sid"]);

/**
 * What a token says of itself. Only the gateway can tell whether that is true.
 * @param {string} token
 * @returns {import("./wire.js").JsonObject}
 */
export function claimsOf(token) {
  try {
    const payload = token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/");
    return JSON.parse(atob(payload)) ?? {};
  } catch {
    return {};
  }
}

/** Remembers, for each `sub`, whom the gateway last took such a token to name. */
export class People {
  #storage;
  #gateway;

  /**
   * @param {Storage | null} storage
   * @param {string} gateway
   */
  constructor(storage, gateway) {
    this.#storage = storage;
    this.#gateway = gateway;
  }

  /**
   * @param {string} token
   * @returns {string[] | undefined}
   */
  recall(token) {
    const { key, digest } = this.#describe(token);
    const known = JSON.parse(this.#storage?.getItem(key) ?? "{}");
    return known.digest === digest ? known.person : undefined;
  }

  /**
   * @param {string} token
   * @param {string[]} person
   */
  remember(token, person) {
    const { key, digest } = this.#describe(token);
    try {
      if (claimsOf(token).sub) this.#storage?.setItem(key, JSON.stringify({ digest, person }));
    } catch {
      // It is full, and so would keep nothing for them either.
    }
  }

  /** @param {string} token Any claim may be the one that names the tenant. */
  #describe(token) {
    const claims = claimsOf(token);
    const lasting = JSON.stringify(Object.entries(claims).filter(([name]) => !FLEETING.has(name)));
    const digest = [...lasting].reduce((sum, it) => (Math.imul(sum, 31) + it.charCodeAt(0)) | 0, 0);
    return { key: `talkway:person:${JSON.stringify([this.#gateway, claims.sub])}`, digest };
  }
}
