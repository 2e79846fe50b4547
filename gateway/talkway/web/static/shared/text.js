// Which way a text reads. A browser goes by its first letter, so "iPhone" would turn a Hebrew
// sentence around.

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{1e800}-\u{1efff}]/u;
const ADDRESS = /(?:https?:\/\/|www\.)\S*|[\w.+-]{1,64}@[\w.-]+/gi;
const WORD = /\p{L}[\p{L}\p{M}'’]*/gu;
const SAMPLE_CHARS = 1000;
/** A text that opens in Hebrew may quote a whole English sentence, and is still Hebrew. */
const OPENING_WEIGHT = 4;

/** @param {string} text */
export function hasRightToLeft(text) {
  return RIGHT_TO_LEFT.test(text);
}

/**
 * The direction of most of its words, as a value for `dir`. It is empty if there are none.
 * @param {string} text
 * @returns {"ltr" | "rtl" | ""}
 */
export function directionOf(text) {
  const words = text.slice(0, SAMPLE_CHARS).replace(ADDRESS, " ").match(WORD) ?? [];
  if (!words[0]) return "";
  const isName = (word = "") => /\p{Lu}/u.test(word);
  // "iPhone Pro Max" counts once.
  const counted = words.filter((word, index) => !(isName(word) && isName(words[index - 1])));
  const rtl = counted.filter(hasRightToLeft).length;
  const weight = hasRightToLeft(words[0]) ? OPENING_WEIGHT : 1;
  return rtl * weight >= counted.length - rtl ? "rtl" : "ltr";
}

/** @param {string} text Each line keeps its end. */
export function linesOf(text) {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}
