// A run's many calls are one line that opens. What the agent says and asks is never folded away.

/** @import { Entry } from "../lib/index.js" */
/** @import { CallState } from "./calls.js" */
/** @import { Rows } from "./dom.js" */
/** @import { LogOptions } from "./log.js" */
import { callName, statusPill } from "./calls.js";
import { h, row } from "./dom.js";
import { number } from "./format.js";
import { icon } from "./icons.js";
import { isReadable } from "./parts.js";
import { button } from "./widgets.js";
import { t } from "./words.js";

const FEWEST_CALLS = 3;
const BOUNDARIES = new Set(["run-started", "run-steered", "run-ended", "user-message"]);
/** The line counts the calls that ended so. */
const COUNTED = /** @type {const} */ ([
  "error",
  "unknown",
  "denied",
  "expired",
  "skipped",
  "cancelled",
]);

/**
 * @typedef {object} Item One record of the transcript. Only those that show are made into rows.
 * @property {Entry} entry
 * @property {(goesOn: boolean) => Rows} rows With `goesOn`, an answer needs no header.
 * @property {CallState} [call]
 */

export class Folds {
  #options;
  #onToggle;
  /** @type {Map<string, boolean>} Whether each is open, by a call that it had when first drawn. */
  #open = new Map();
  /** @type {string | undefined} */
  #wanted;

  /**
   * @param {LogOptions} options
   * @param {(line: HTMLElement) => void} onToggle
   */
  constructor(options, onToggle) {
    this.#options = options;
    this.#onToggle = onToggle;
  }

  /** @param {string | undefined} id Opens the fold that hides this record, now or once one does. */
  unfold(id) {
    this.#wanted = id;
  }

  /** @param {Item[]} items */
  rows(items) {
    /** @type {Item[][]} */
    const stretches = [[]];
    for (const item of items) {
      if (BOUNDARIES.has(item.entry.record.kind)) stretches.push([]);
      stretches[stretches.length - 1].push(item);
    }
    return stretches.flatMap((stretch) => this.#stretchRows(stretch));
  }

  /**
   * @param {Item[]} items
   * @returns {Rows}
   */
  #stretchRows(items) {
    const unfolded = (/** @type {Item[]} */ some) => some.flatMap((item) => item.rows(false));
    const folded = (/** @type {Item[]} */ some) => some.flatMap((item) => item.rows(true));
    const calls = items.flatMap((item) => item.call ?? []);
    if (calls.length < FEWEST_CALLS) return unfolded(items);
    const first = items.findIndex((item) => item.call);
    const end = items.findLastIndex((item) => item.call) + 1;
    const inner = items.slice(first, end);
    // It grows at both ends, as new records come and older pages load.
    const key = (calls.find(({ call }) => this.#open.has(call.id)) ?? calls[0]).call.id;
    const isWanted = inner.some((it) => it.entry.record.id === this.#wanted && !staysInSight(it));
    if (isWanted) this.#wanted = undefined;
    const isOpen = isWanted || (this.#open.get(key) ?? false);
    this.#open.set(key, isOpen);
    const line = this.#lineRow(key, isOpen, calls);
    // While it is closed, the line stands at the newest step, where a reader who follows it looks.
    const newest = inner.findLastIndex((item) => !item.call) + 1;
    // Staff reach each request through its answer's header.
    const opened = () =>
      this.#options.inspect ? unfolded(inner) : folded(inner.filter((item) => !isBlank(item)));
    const rows = isOpen
      ? [line, ...opened()]
      : [
          ...folded(inner.slice(0, newest).filter(staysInSight)),
          line,
          // Whoever has just decided sees what came of it.
          ...folded(inner.slice(newest).filter(({ call }) => call?.hasAsked)),
        ];
    return [...unfolded(items.slice(0, first)), ...rows, ...unfolded(items.slice(end))];
  }

  /**
   * @param {string} key
   * @param {boolean} isOpen
   * @param {CallState[]} calls
   */
  #lineRow(key, isOpen, calls) {
    const create = () => {
      const toggle = () => {
        this.#open.set(key, !this.#open.get(key));
        this.#onToggle(line);
      };
      const line = button({ class: "fold" }, toggle);
      return line;
    };
    const count = t("manyCalls", { count: number(calls.length) });
    const running = calls.filter(({ status }) => status === "running");
    const line = row(`fold ${key}`, [], create, [
      row("mark", [], () => icon("forward")),
      row("count", [count], () => h("b", {}, count)),
      ...COUNTED.map((status) => {
        const { length } = calls.filter((each) => each.status === status);
        return length > 0 && row(status, [length], () => statusPill(status, length));
      }),
      running.length > 0 && this.#runningRow(running),
    ]);
    const update = (/** @type {Element} */ element) => void (element.ariaExpanded = `${isOpen}`);
    return { ...line, update };
  }

  /** @param {CallState[]} running */
  #runningRow(running) {
    const { call, progress } = running.find((each) => each.progress) ?? running[0];
    const name = callName(this.#options, call);
    const values = { name, count: number(running.length - 1) };
    const text = t(running.length > 1 ? "manyRunning" : "oneRunning", values);
    return row("now", [text, progress], () =>
      h("span", { class: "now" }, h("b", {}, text), " ", progress && h("bdi", {}, progress)),
    );
  }
}

/** @param {Item} item */
function staysInSight({ entry: { record }, call }) {
  if (call) return call.status === "waiting" && call.hasAsked;
  return record.kind !== "assistant-message" || record.content.some(isReadable);
}

/** @param {Item} item */
function isBlank({ entry: { record } }) {
  return record.kind === "assistant-message" && !record.redacted && !record.content.length;
}
