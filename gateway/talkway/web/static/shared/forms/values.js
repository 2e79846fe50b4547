// A JSON value as a person reads it: names and values, with no braces.

/** @import { Shape } from "./shapes.js" */
import { h } from "../dom.js";
import { words } from "../format.js";
import { branchFor, isObject, itemOf, kindOf, labelOf, membersOf } from "./shapes.js";

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const NOTHING = "–";

/**
 * @param {unknown} value
 * @param {Shape} given It supplies titles and labels, where it has them.
 * @param {(text: string) => string} [shown] Changes each text.
 * @returns {HTMLElement}
 */
export function valueView(value, given, shown = (text) => text) {
  const shape = given.branches?.[branchFor(given, value)] ?? given;
  if (Array.isArray(value) && value.length) {
    const item = itemOf(shape);
    const items = value.map((each) => h("li", {}, valueView(each, item, shown)));
    return h("ul", { class: "values" }, items);
  }
  if (isObject(value) && Object.keys(value).length) {
    const members = kindOf(shape) === "object" ? membersOf(shape) : [];
    const byKey = new Map(members.map((member) => [member.key, member]));
    const item = itemOf(shape);
    const pairs = Object.entries(value).map(([key, each]) => {
      const { title = words(key), shape = item } = byKey.get(key) ?? {};
      return h("div", {}, h("dt", {}, shown(title)), h("dd", {}, valueView(each, shape, shown)));
    });
    return h("dl", { class: "values" }, pairs);
  }
  return h("span", { class: "text" }, shown(textOf(value, shape)) || NOTHING);
}

/**
 * @param {unknown} value
 * @param {Shape} shape
 */
function textOf(value, { options, schema }) {
  if (typeof value === "object") return "";
  const option = options?.find((option) => option.value === value);
  if (option || typeof value !== "string") return option?.label ?? labelOf(value);
  if (schema.format === "password") return "••••••";
  const moment = schema.format === "date-time" && Date.parse(value);
  return moment ? MOMENT.format(moment) : value;
}
