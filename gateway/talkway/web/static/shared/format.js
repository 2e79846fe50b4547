/** @import { Author } from "../lib/index.js" */
import { h } from "./dom.js";
import { t } from "./words.js";

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const NUMBER = new Intl.NumberFormat();

/** @type {Partial<Record<Author["role"], import("./words.js").Word>>} */
const ROLES = { user: "customer", viewer: "customer", agent: "assistant" };

/**
 * An id, such as `auth0|64f1…`, is no name to show to a customer.
 * @param {Author} author
 */
export function nameOf({ id, role, name }) {
  if (role === "agent") return name || t("assistant");
  return name || t("unnamed", { id, role: t(ROLES[role] ?? "staff") });
}

/**
 * @param {Author | undefined} reader Is "you", where their token has no name.
 * @param {Author} author
 */
export function nameFor(reader, author) {
  return !author.name && author.id === reader?.id ? t("byYou") : nameOf(author);
}

/** @param {number} value */
export function number(value) {
  return NUMBER.format(value);
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  if (bytes < 2 ** 20) return `${Math.round(bytes / 1024)} KB`;
  return `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

/** @param {string} name Such as `next-step`, `next_step` or `nextStep`. */
export function words(name) {
  const spaced = name.replace(/[-_]|(?<=[a-z])(?=[A-Z])/g, " ").toLowerCase();
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}

/** @param {string} at */
export function timestamp(at) {
  const date = new Date(at);
  const today = date.toDateString() === new Date().toDateString();
  return h("time", { datetime: at }, (today ? CLOCK : DATE).format(date));
}

/** @param {string} at Shown in the reader's own time zone. */
export function dateAndTime(at) {
  return DATE.format(new Date(at));
}

/** @param {number} ms */
function duration(ms) {
  const s = Math.floor(ms / 1000);
  if (s < 60) return t("seconds", { count: s });
  if (s < 3600) return t("minutes", { count: Math.floor(s / 60) });
  if (s < 86_400) return t("hours", { count: Math.floor(s / 3600) });
  return t("days", { count: Math.floor(s / 86_400) });
}

/** @param {HTMLTimeElement} time */
function tick(time) {
  const ms = Date.parse(time.dateTime) - Date.now();
  const ago = ms > -60_000 ? "now" : duration(-ms);
  const left = ms < 1000 ? t("expiring") : t("timeLeft", { time: duration(ms) });
  const text = time.dataset.ticks === "left" ? left : ago;
  if (time.textContent !== text) time.textContent = text;
  return time;
}

/**
 * The time since or until `at`, kept current.
 * @param {"ago" | "left"} direction
 * @param {string} at
 */
export function ticking(direction, at) {
  const time = h("time", {
    datetime: at,
    title: dateAndTime(at),
    "data-ticks": direction,
  });
  clocks.add(new WeakRef(time));
  return tick(time);
}

/** @type {Set<WeakRef<HTMLTimeElement>>} A query of the document would miss a shadow root's. */
const clocks = new Set();

setInterval(() => {
  for (const clock of clocks) {
    const time = clock.deref();
    if (!time) clocks.delete(clock);
    else if (time.isConnected) tick(time);
  }
}, 1000);

/** @param {string} preview Markdown's commonest marks only clutter one line. */
export function unmarked(preview) {
  return preview.replace(/\B(\*\*?|`)([^\s*].*?)\1\B/g, "$2");
}
