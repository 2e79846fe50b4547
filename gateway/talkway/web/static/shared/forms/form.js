// A form for an agent's question, made from its JSON Schema. The gateway checks the answer.

/** @import { JsonObject, Problem, TalkwayError } from "../../lib/index.js" */
/** @import { Reading } from "./fields.js" */
/** @import { Typed } from "./typed.js" */
import { h } from "../dom.js";
import { attempt, isRepeat } from "../widgets.js";
import { t } from "../words.js";
import { field, MOST_FIELDS } from "./fields.js";
import { problemText } from "./problems.js";
import { kindOf, shapeOf } from "./shapes.js";

/**
 * @param {JsonObject | undefined} schema
 * @param {Typed} typed
 * @param {(value: unknown) => Promise<unknown>} send
 */
export function answerForm(schema = { type: "string" }, typed, send) {
  const shape = shapeOf(schema);
  const isForm = kindOf(shape) === "object" && !shape.nullable;
  const title = isForm ? "" : `${schema.title ?? t("yourAnswer")}`;
  const fieldWith = (/** @type {unknown} */ entry) =>
    field({ shape, title, entry, required: true, budget: MOST_FIELDS });
  let answer = fieldWith(typed.get());
  const onclick = (/** @type {MouseEvent} */ event) => isRepeat(event) && event.preventDefault();
  const submit = h("button", { class: "button primary", onclick }, t("sendAnswer"));
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(submit, () => check((reading) => answer.read([], reading), send));
  };
  const oninput = () => typed.set(answer.entry());
  const attributes = { class: "answer", novalidate: true, onsubmit, oninput };
  const form = h("form", attributes, answer.element, submit);
  const check = checker(form);
  typed.follow(form, (entry) => {
    if (entry === undefined) return;
    const old = answer.element;
    answer = fieldWith(entry);
    old?.replaceWith(answer.element ?? "");
  });
  return form;
}

/**
 * Gives a function that reads a form and sends it. Each problem that the reading or the gateway
 * finds shows at its field.
 * @param {Element} form
 */
export function checker(form) {
  /** @type {Reading["places"]} */
  let places = new Map();

  /**
   * @template Value
   * @param {(reading: Reading) => Value} read
   * @param {(value: Value) => Promise<unknown>} send
   */
  async function check(read, send) {
    for (const { frame } of places.values()) frame.show("");
    /** @type {Reading} */
    const reading = { places: new Map(), problems: [] };
    const value = read(reading);
    places = reading.places;
    if (reading.problems.length) return show(reading.problems);
    await send(value).catch((/** @type {TalkwayError} */ error) => {
      if (error.problems) show(error.problems);
      // A rule over several arguments belongs to no field.
      if (!form.querySelector("[aria-invalid]")) throw error;
    });
  }

  /** @param {Problem[]} problems Of several at one field, the first is shown. */
  function show(problems) {
    for (const problem of problems.toReversed()) {
      const { path } = problem;
      const within = [[], ...path.map((_, index) => path.slice(0, index + 1))];
      const place = within.map((it) => places.get(JSON.stringify(it))).findLast(Boolean);
      place?.frame.show(problemText(problem, place.shape));
    }
    const first = /** @type {HTMLElement | null} */ (form.querySelector("[aria-invalid]"));
    first?.focus();
    // The form has grown, and in the next frame the transcript follows its end.
    const reveal = () => first?.closest(".field, fieldset")?.scrollIntoView({ block: "nearest" });
    requestAnimationFrame(() => requestAnimationFrame(reveal));
  }

  return check;
}
