// What a JSON Schema asks for, without its references and wrappers. Only the gateway checks values.

/** @import { JsonObject } from "../../lib/index.js" */
import { Digits } from "../../lib/exact.js";
import { words } from "../format.js";
import { t } from "../words.js";

/** References may go in circles, or double at each step. */
const MOST_STEPS = 1000;

/**
 * @typedef {object} Shape
 * @property {JsonObject} schema Its keywords, with those of what it refers to.
 * @property {JsonObject} root The question's schema.
 * @property {boolean} [nullable]
 * @property {{value: unknown, label: string}[]} [options] All the values that it allows.
 * @property {Shape[]} [branches] Those of a union.
 * @property {string} [model] The title of what it refers to, which is often a class's name.
 * @property {boolean} [unresolved] It refers to something that can't be found here.
 */

/** @typedef {{key: string | number, title: string, shape: Shape, required: boolean}} Member */

/**
 * Its members and items are left as they are, so a recursive schema is followed only on demand.
 * @param {unknown} schema
 * @param {any} [root]
 * @returns {Shape}
 */
export function shapeOf(schema, root = schema, budget = { steps: MOST_STEPS }) {
  if (!isObject(schema)) return { schema: {}, root };
  if (budget.steps-- < 0) return { schema: {}, root, unresolved: true };
  const inner = (/** @type {unknown} */ part) => shapeOf(part, root, budget);
  const { $ref, allOf = [], anyOf, oneOf, ...own } = schema;
  const values = "const" in own ? [own.const] : own.enum;
  const types = Array.isArray(own.type) && own.type.map((type) => ({ ...own, type }));
  // Beside `properties`, branches only say which of those go together.
  const branches = !values && (types || (!own.properties && (anyOf ?? oneOf)));
  if (types) delete own.type;

  /** @type {Shape[]} */
  const parts = [allOf].flat().map(inner);
  if (typeof $ref === "string") {
    const target = pointedAt($ref, root);
    const { title, ...rest } = target ?? {};
    parts.push(target ? { ...inner(rest), model: title } : { schema: {}, root, unresolved: true });
  }
  if (branches) parts.push(unionOf(branches.map(inner), root));
  if (values) parts.push(choiceOf(values, root));
  else if (own.type === "boolean") parts.push(choiceOf([true, false], root));
  else if (own.type === "null") parts.push(choiceOf([null], root));
  return [...parts, { schema: own, root }].reduce(merged);
}

/** @param {Shape} shape */
export function kindOf(shape) {
  const { type, properties, additionalProperties, items, prefixItems } = shape.schema;
  if (shape.unresolved) return "json";
  if (shape.options) return "choice";
  if (shape.branches) return "union";
  if (properties && (Object.keys(properties).length || !additionalProperties)) return "object";
  if (type === "object") return "map";
  if (prefixItems || Array.isArray(items)) return "tuple";
  if (type === "array") return itemOf(shape).options ? "choices" : "list";
  return type === "number" || type === "integer" ? "number" : "text";
}

/**
 * An object's properties, or a tuple's places.
 * @param {Shape} shape
 * @returns {Member[]}
 */
export function membersOf({ schema, root }) {
  const { properties, required, items, prefixItems = items } = schema;
  const entries = properties ? Object.entries(properties) : [...prefixItems.entries()];
  return entries.map(([key, member]) => {
    const shape = shapeOf(member, root);
    const isRequired = !properties || (Array.isArray(required) && required.includes(key));
    return { key, shape, title: titleOf(key, shape.schema.title), required: isRequired };
  });
}

/** @param {Shape} shape A list's, or a map's. */
export function itemOf({ schema, root }) {
  return shapeOf(schema.items ?? schema.additionalProperties, root);
}

/**
 * The member that tells this branch of a union from the others, such as `kind: "card"`.
 * @param {Shape} branch
 */
export function tagOf(branch) {
  const members = kindOf(branch) === "object" ? membersOf(branch) : [];
  return members.find(({ shape }) => {
    const [first, second] = shape.options ?? [];
    return typeof first?.value === "string" && !second && !shape.nullable;
  });
}

/**
 * The first branch that a value seems to be of, or -1.
 * @param {Shape} union
 * @param {any} value
 */
export function branchFor({ branches = [] }, value) {
  const type = Array.isArray(value) ? "array" : value instanceof Digits ? "number" : typeof value;
  return branches.findIndex((branch) => {
    const tag = tagOf(branch);
    const { options } = tag?.shape ?? branch;
    if (options) return options.some((it) => it.value === (tag ? value?.[tag.key] : value));
    return value !== null && `${branch.schema.type}`.replace("integer", "number") === type;
  });
}

/**
 * @param {unknown} value
 * @returns {value is JsonObject}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** @param {unknown} value */
export function labelOf(value) {
  if (typeof value === "boolean") return t(value ? "yes" : "no");
  if (typeof value !== "string") return JSON.stringify(value);
  return /^[a-z]+(_[a-z0-9]+)+$/i.test(value) ? words(value) : value;
}

/**
 * @param {string | number} key
 * @param {unknown} title
 */
function titleOf(key, title) {
  if (typeof key === "number") return `${title ?? t("itemNumber", { number: key + 1 })}`;
  // Where there is none, Pydantic makes one up: "Ordernumber" for `orderNumber`.
  const spaced = key.toLowerCase().replaceAll("_", " ").trim();
  const madeUp = spaced.replace(/(?<![a-z])[a-z]/g, (letter) => letter.toUpperCase());
  return title && title !== madeUp ? `${title}` : words(key);
}

/**
 * @param {string} reference
 * @param {JsonObject} root
 */
function pointedAt(reference, root) {
  const [start, ...steps] = reference.split("/");
  if (start !== "#") return undefined;
  const names = steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  return names.reduce((schema, name) => schema?.[name], root);
}

/**
 * @param {unknown[]} values
 * @param {JsonObject} root
 * @returns {Shape}
 */
function choiceOf(values, root) {
  const given = values.filter((value) => value !== null);
  const options = given.map((value) => ({ value, label: labelOf(value) }));
  return { schema: {}, root, options, nullable: given.length < values.length };
}

/**
 * @param {Shape[]} all
 * @param {JsonObject} root
 * @returns {Shape}
 */
function unionOf(all, root) {
  const nullable = all.some((branch) => branch.nullable);
  const branches = all.flatMap((it) => it.branches ?? it).filter((it) => it.options?.length !== 0);
  if (branches.length === 1) return { ...branches[0], nullable };
  if (branches.every((branch) => branch.options)) {
    const options = branches.flatMap(({ options = [], schema: { title } }) =>
      title && options.length === 1 ? [{ ...options[0], label: `${title}` }] : options,
    );
    return { schema: {}, root, options, nullable };
  }
  if (branches.every((branch) => ["number", "text"].includes(kindOf(branch)))) {
    // One box does for these. A number or a string is how Pydantic writes a Decimal.
    const isPlain = (/** @type {Shape} */ { schema }) => !schema.format && !schema.pattern;
    const widest =
      branches.find(({ schema }) => schema.type === "number") ??
      branches.find((branch) => kindOf(branch) === "text" && isPlain(branch));
    if (widest) return { ...widest, nullable };
  }
  return { schema: {}, root, branches, nullable };
}

/**
 * @param {Shape} a
 * @param {Shape} b It wins where both have a keyword.
 * @returns {Shape}
 */
function merged(a, b) {
  const schema = { ...a.schema, ...b.schema };
  if (a.schema.properties && b.schema.properties) {
    schema.properties = { ...a.schema.properties, ...b.schema.properties };
  }
  if (a.schema.required) schema.required = [a.schema.required, b.schema.required ?? []].flat();
  return { ...a, ...b, schema };
}
