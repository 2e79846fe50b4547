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

/** @param {number} ms */
function duration(ms) {
  const s = Math.floor(ms / 1000);
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m`;
  return s < 86_400 ? `${Math.floor(s / 3600)}h` : `${Math.floor(s / 86_400)}d`;
}

/** @param {HTMLTimeElement} time */
function tick(time) {
  const ms = Date.parse(time.dateTime) - Date.now();
  const ago = ms > -60_000 ? "now" : duration(-ms);
  const left = ms < 1000 ? "expiring" : `${duration(ms)} left`;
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
  return tick(
    h("time", { datetime: at, title: DATE.format(new Date(at)), "data-ticks": direction }),
  );
}

setInterval(() => {
  for (const time of document.querySelectorAll("time[data-ticks]")) {
    tick(/** @type {HTMLTimeElement} */ (time));
  }
}, 1000);
