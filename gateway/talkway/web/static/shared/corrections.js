// What an approver has changed in a call's arguments.

/** @import { Author, Correction, ToolCall, Wait } from "../lib/index.js" */
import { parseExact, stringifyExact } from "../lib/exact.js";
import { h } from "./dom.js";
import { nameFor, words } from "./format.js";
import { kindOf, membersOf, shapeOf } from "./forms/shapes.js";
import { icon } from "./icons.js";
import { revealed, valuesOf } from "./json.js";
import { t } from "./words.js";

/**
 * The arguments that the tool gets, unless they are hidden or erased.
 * @param {ToolCall | undefined} call
 * @param {Correction[]} corrections Oldest first.
 */
export function argumentsAfter(call, corrections) {
  return (corrections.at(-1) ?? call)?.argumentsJson;
}

/**
 * @param {string | undefined} json
 * @returns {Map<string, unknown>}
 */
export function valuesIn(json) {
  return new Map(Object.entries(parseExact(json || "{}") ?? {}));
}

/**
 * The arguments that may be corrected, each with what the tool's schema says of it.
 * @param {Wait} wait
 */
export function editableOf({ editable = [], parameters }) {
  const shape = shapeOf(parameters);
  const members = kindOf(shape) === "object" ? membersOf(shape) : [];
  return editable.map((key) => {
    const unlisted = { title: words(key), shape: shapeOf({}), required: false };
    return { ...(members.find((member) => member.key === key) ?? unlisted), key };
  });
}

/**
 * Who corrected, and each value beside the one that the model wrote.
 * @param {Correction} correction
 * @param {{wait: Wait, call?: ToolCall}} about
 * @param {Author} reader
 */
export function correctionLine({ author, argumentsJson }, { wait, call }, reader) {
  const isStaff = reader.role !== "user" && reader.role !== "viewer";
  const [before, after] = [call?.argumentsJson, argumentsJson].map(valuesIn);
  /** @param {unknown} value */
  const shown = (value) => {
    if (value === undefined) return "–";
    const json = stringifyExact(value);
    return isStaff ? h("code", {}, revealed(json)) : valuesOf(json);
  };
  const changes = (call?.argumentsJson && argumentsJson ? editableOf(wait) : [])
    .filter(({ key }) => stringifyExact([before.get(key)]) !== stringifyExact([after.get(key)]))
    .map(({ key, title }) =>
      h(
        "div",
        { class: "change" },
        h("span", {}, isStaff ? key : title),
        h("del", {}, shown(before.get(key))),
        icon("forward"),
        h("ins", {}, shown(after.get(key))),
      ),
    );
  const title = h("b", {}, t("correctedBy", { name: nameFor(reader, author) }));
  return h("div", { class: "outcome correction" }, icon("edit"), h("div", {}, title, changes));
}
