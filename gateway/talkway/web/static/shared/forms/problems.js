// What to tell a person about a value that can't be taken.

/** @import { Problem } from "../../lib/index.js" */
/** @import { Word } from "../words.js" */
/** @import { Shape } from "./shapes.js" */
import { t } from "../words.js";
import { kindOf } from "./shapes.js";

/** @type {Map<string, Word>} */
const BY_KEYWORD = new Map([
  ["minLength", "tooFewCharacters"],
  ["maxLength", "tooManyCharacters"],
  ["minimum", "atLeast"],
  ["maximum", "atMost"],
  ["exclusiveMinimum", "moreThan"],
  ["exclusiveMaximum", "lessThan"],
  ["multipleOf", "multipleOf"],
  ["minItems", "tooFewItems"],
  ["minProperties", "tooFewItems"],
  ["maxItems", "tooManyItems"],
  ["maxProperties", "tooManyItems"],
  ["uniqueItems", "repeatedItem"],
]);
/** @type {Map<string, Word>} */
const BY_FORMAT = new Map([
  ["email", "enterEmail"],
  ["uri", "enterAddress"],
  ["url", "enterAddress"],
  ["date", "enterDate"],
  ["time", "enterTime"],
  ["date-time", "enterDateAndTime"],
]);
const LIMIT = new Intl.NumberFormat(undefined, { maximumFractionDigits: 20 });

/** One character or class of a pattern, and how often it must come. */
const ATOM = /(\\.|\[(?:\\.|[^\]\\])+\]|[^\\[(){|*+?])(?:\{(\d+)(?:,\d*)?\}|([*+?]))?/gy;
const CHARACTERS = ["123456789", "ABCDEFGHJ", "abcdefghj", " -._/#+:@"];
const LONGEST_EXAMPLE = 40;

/**
 * @param {Problem} problem
 * @param {Shape} shape Of the field at which it is shown.
 */
export function problemText({ keyword, limit = 0 }, shape) {
  const { schema } = shape;
  const kind = kindOf(shape);
  const isChosen = kind === "choice" || kind === "union";
  if (keyword === "required") return t(isChosen ? "chooseOne" : "fillIn");
  if (keyword === "minItems" && kind === "choices") return t("tooFewChoices", { limit });
  const word = BY_KEYWORD.get(keyword) ?? BY_FORMAT.get(schema.format);
  if (word) return t(word, { limit: LIMIT.format(limit) });
  if (kind === "number" && keyword === "format") return t("tooManyDigits");
  if (kind === "number" && keyword === "type") {
    return t(schema.type === "integer" ? "enterWholeNumber" : "enterNumber");
  }
  if (keyword !== "pattern") return t("notAccepted");
  const example = schema.examples?.[0] ?? exampleOf(`${schema.pattern ?? "|"}`);
  return example ? t("enterLike", { example }) : t("wrongForm");
}

/**
 * Such as `ORD-1234` for `^ORD-\d{4}$`. One with groups or alternatives has none.
 * @param {string} pattern
 */
function exampleOf(pattern) {
  const body = pattern.replace(/^\^|\$$/g, "");
  const atoms = [...body.matchAll(ATOM)];
  if (atoms.map(([whole]) => whole).join("") !== body) return;
  let example = "";
  for (const [, atom, least, mark] of atoms) {
    const length = least ? Number(least) : mark === "+" ? 3 : mark ? 0 : 1;
    const fitting = charactersOf(atom);
    if (!fitting || example.length + length > LONGEST_EXAMPLE) return;
    example += "".padEnd(length, fitting);
  }
  return example;
}

/** @param {string} atom */
function charactersOf(atom) {
  if (/^(\\\W|[^.^$])$/.test(atom)) return atom.slice(-1);
  // Other escapes may mean something else in Python.
  if (/\\(?![dsw])\w/.test(atom)) return;
  try {
    const fits = new RegExp(atom, "g");
    return CHARACTERS.map((all) => all.match(fits)?.join("")).find(Boolean);
  } catch {
    return undefined;
  }
}
