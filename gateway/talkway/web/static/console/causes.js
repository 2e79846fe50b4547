/** @import { Conversation, LogRecord, RunStarted } from "../lib/index.js" */
import { h, patch, row, svg } from "../shared/dom.js";
import { placeholder } from "../shared/widgets.js";
import { section } from "./context.js";
import { describe } from "./describe.js";

const ROW_PX = 38;
const GUTTER_PX = 84;

/** One turn's records in commit order, with an arc from each cause to its effect. */
export class CausesView {
  element = h("div", { class: "sheet scrolls" });

  #conversation;
  #redraw;
  /** @type {string | undefined} A run. Without one, the view follows the newest. */
  #selected;
  #picker = h("select", { "aria-label": "Turn" });

  /**
   * @param {Conversation} conversation
   * @param {() => void} redraw
   */
  constructor(conversation, redraw) {
    this.#conversation = conversation;
    this.#redraw = redraw;
    this.#picker.onchange = () => this.select(this.#picker.value);
  }

  /** @param {string} run */
  select(run) {
    this.#selected = run;
    this.#redraw();
  }

  draw() {
    const log = this.#conversation.transcript.log();
    const runs = log.filter((record) => record.kind === "run-started");
    const run = this.#selected ?? runs.at(-1)?.id;
    patch(
      this.#picker,
      runs.map((each) => {
        const label = this.#label(each);
        return row(each.id, [label], () => h("option", { value: each.id }, label));
      }),
    );
    if (!run) {
      const text = "Each answer appears here, with the records that led to it.";
      return patch(this.element, [
        row("none", [], () => placeholder("links", "No turns yet", text)),
      ]);
    }
    this.#picker.value = run;
    const records = turnOf(run, log);
    patch(this.element, [
      row("title", [], () => section("What led to what", this.#picker)),
      row("graph", records, () => graph(records)),
    ]);
  }

  /** @param {RunStarted} run */
  #label(run) {
    const cause = this.#conversation.transcript.get(run.causes[0])?.record;
    return `#${run.seq} ${cause ? describe(cause).text.slice(0, 48) : ""}`;
  }
}

/**
 * A run's own records, those that hang on its calls, waits and answers, and their direct causes.
 * A message that steered it counts even if it was withdrawn, since calls may have been skipped.
 * @param {string} run
 * @param {LogRecord[]} log
 */
function turnOf(run, log) {
  const own = new Set([run]);
  const causes = new Set();
  for (const record of log) {
    const { id, run: ofRun, call, wait } = /** @type {{[field: string]: any}} */ (record);
    if (![id, ofRun, call, wait, ...otherLinks(record)].some((link) => own.has(link))) continue;
    own.add(id);
    for (const cause of record.causes) causes.add(cause);
  }
  return log.filter(({ id }) => own.has(id) || causes.has(id));
}

/** @param {LogRecord} record */
function otherLinks(record) {
  switch (record.kind) {
    case "feedback":
      return [record.record];
    case "handover":
      return record.causes;
    case "user-message":
      return record.steers ? [record.during ?? ""] : [];
    case "message-withdrawn":
      return [record.message, record.replacement ?? ""];
    default:
      return [];
  }
}

/** @param {LogRecord[]} records */
function graph(records) {
  const places = new Map(records.map((record, index) => [record.id, index]));
  const y = (/** @type {number} */ index) => (index + 0.5) * ROW_PX;
  const x = GUTTER_PX - 10;
  const drawing = svg("svg", {
    width: GUTTER_PX,
    height: records.length * ROW_PX,
    "aria-hidden": "true",
  });

  const items = records.map((record, index) => {
    const from = record.causes.flatMap((id) => places.get(id) ?? []);
    const arcs = from.map((cause) => {
      const bend = x - Math.min(88, 20 * Math.sqrt(index - cause) + 2);
      return svg("path", {
        d: `M${x} ${y(cause)}C${bend} ${y(cause)} ${bend} ${y(index)} ${x} ${y(index)}`,
      });
    });
    drawing.prepend(...arcs);
    drawing.append(svg("circle", { cx: x, cy: y(index), r: 5, "data-role": record.author.role }));
    const light = (/** @type {boolean} */ on) =>
      arcs.forEach((arc) => arc.classList.toggle("lit", on));
    const { kind, text } = describe(record);
    return h(
      "li",
      { class: "record", onpointerenter: () => light(true), onpointerleave: () => light(false) },
      h("small", {}, `#${record.seq}`),
      h("b", {}, kind),
      h("span", { title: text }, text),
      from.length > 0 &&
        h("small", {}, `from ${from.map((cause) => `#${records[cause].seq}`).join(", ")}`),
    );
  });
  return h(
    "div",
    { class: "card graph" },
    drawing,
    h("ol", { "aria-label": "Records of the turn" }, items),
  );
}
