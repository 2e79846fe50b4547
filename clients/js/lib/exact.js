// JSON whose numbers keep their digits. `JSON.parse` rounds `9007199254740993`.

/** One token of valid JSON. An empty object or list counts as one. */
export const TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

/** A number that a float would not give back as it was written. */
export class Digits {
  #text;

  /** @param {string} text A JSON number. */
  constructor(text) {
    this.#text = text;
  }

  toString() {
    return this.#text;
  }

  toJSON() {
    return Number(this.#text);
  }
}

/** @param {string} text A JSON number. */
export function exactNumber(text) {
  return `${Number(text)}` === text ? Number(text) : new Digits(text);
}

/**
 * @param {string} json
 * @returns {any}
 */
export function parseExact(json) {
  // This throws for what is not JSON, so the tokens below are sound.
  JSON.parse(json);
  /** @type {string[]} */
  const numbers = [];
  const indexed = json.replace(TOKEN, (it) => (/^[-\d]/.test(it) ? `${numbers.push(it) - 1}` : it));
  return JSON.parse(indexed, (_, it) => (typeof it === "number" ? exactNumber(numbers[it]) : it));
}

/**
 * @param {any} value JSON, in which a number may also be `Digits` or a `bigint`.
 * @returns {string}
 */
export function stringifyExact(value) {
  if (value instanceof Digits || typeof value === "bigint") return `${value}`;
  if (Array.isArray(value)) return `[${value.map(stringifyExact).join(",")}]`;
  if (typeof value !== "object" || !value || typeof value.toJSON === "function") {
    return JSON.stringify(value ?? null);
  }
  const members = Object.entries(value).flatMap(([name, each]) =>
    each === undefined ? [] : `${JSON.stringify(name)}:${stringifyExact(each)}`,
  );
  return `{${members.join(",")}}`;
}
