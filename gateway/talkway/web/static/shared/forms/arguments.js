// The fields in which an approver corrects a call.

/** @import { JsonObject, Wait } from "../../lib/index.js" */
/** @import { Field, Reading } from "./fields.js" */
/** @import { Member } from "./shapes.js" */
import { stringifyExact } from "../../lib/exact.js";
import { editableOf, valuesIn } from "../corrections.js";
import { h, patch, row } from "../dom.js";
import { keepingCaret } from "../focus.js";
import { field, MOST_FIELDS } from "./fields.js";
import { isObject, kindOf } from "./shapes.js";

/** A field shows its argument's current value until someone types into it. */
export class ArgumentFields {
  element = h("div", { class: "answer" });

  #members;
  /** @type {Map<string, {field: Field, json: string, untouched: string}>} `untouched` is an entry. */
  #shown = new Map();

  /** @param {Wait} wait */
  constructor(wait) {
    this.#members = editableOf(wait);
  }

  /** By name, for those that differ from their arguments: what is typed, and over what. */
  get entries() {
    return Object.fromEntries(
      this.#touched.map(([key, it]) => [key, { entry: it.field.entry(), over: it.untouched }]),
    );
  }

  /**
   * A field that holds the right thing already stays, with its caret.
   * @param {string | undefined} argumentsJson
   * @param {JsonObject} entries
   */
  draw(argumentsJson, entries) {
    const values = valuesIn(argumentsJson);
    const rows = this.#members.map((member) => {
      const { key } = member;
      const [value, old] = [values.get(key), this.#shown.get(key)];
      const json = stringifyExact(value);
      const untouched = old?.json === json ? old.untouched : entryOf(fieldFor(member, value));
      const typed = Object.hasOwn(entries, key) ? entries[key] : undefined;
      const entry = typed && merged(JSON.parse(typed.over), typed.entry, JSON.parse(untouched));
      const stays =
        old &&
        entryOf(old.field) === (JSON.stringify(entry) ?? untouched) &&
        (typeof entry === "string" || old.json === json);
      const field = stays ? old.field : fieldFor(member, value, entry);
      this.#shown.set(key, { field, json, untouched });
      return row(key, [field], () => field.element ?? h("div"));
    });
    keepingCaret(this.element, () => patch(this.element, rows));
  }

  /**
   * The changed arguments. The others aren't read, since a field may not hold all of a value.
   * @param {Reading} reading
   */
  read(reading) {
    const exact = { ...reading, exact: true };
    return Object.fromEntries(this.#touched.map(([key, it]) => [key, it.field.read([key], exact)]));
  }

  get #touched() {
    return [...this.#shown].filter(([, { field, untouched }]) => entryOf(field) !== untouched);
  }
}

/**
 * A three-way merge of entries, so that typing into one field of an argument doesn't undo a
 * colleague's change to another. Where both have changed the same thing, `mine` wins.
 * @param {any} base
 * @param {any} mine
 * @param {any} theirs
 * @returns {any}
 */
function merged(base, mine, theirs) {
  if (JSON.stringify(mine) === JSON.stringify(base)) return theirs;
  const all = [base, mine, theirs];
  // Items have no identity: a colleague may have put others in their places.
  const isList = Array.isArray(base) && base.length > 1 && isObject(base[0]);
  if (!isList && all.every((it) => Array.isArray(it) && it.length === base.length)) {
    return Array.from(mine, (each, index) => merged(base[index], each, theirs[index]));
  }
  // A row has the `json` that it began with. With another, it has taken a removed one's place.
  if (!all.every(isObject) || mine.json !== base.json) return mine;
  const members = Object.keys(mine).map((key) => [key, merged(base[key], mine[key], theirs[key])]);
  return Object.fromEntries(members);
}

/** @param {Field} field */
function entryOf(field) {
  return JSON.stringify(field.entry());
}

/**
 * @param {Member} member
 * @param {unknown} value
 * @param {unknown} [entry]
 */
function fieldFor({ shape, title, required }, value, entry) {
  // A schema without a type gets a box for text, which would turn any other value into a string.
  const unresolved =
    shape.unresolved || (kindOf(shape) === "text" && typeof (value ?? "") !== "string");
  return field({
    shape: { ...shape, unresolved },
    title,
    required,
    value,
    entry,
    budget: MOST_FIELDS,
  });
}
