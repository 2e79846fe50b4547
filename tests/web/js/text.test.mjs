// The pages' pure rules for text.
import assert from "node:assert/strict";
import { test } from "node:test";
import { directionOf } from "../../../gateway/talkway/web/static/shared/text.js";
import {
  mended,
  split,
  wordsAdded,
} from "../../../gateway/talkway/web/static/shared/unfinished.js";

test("a text reads the way that most of its words do", () => {
  const texts = {
    rtl: [
      "iPhone שלי לא עובד",
      "iPhone 15 Pro Max נשבר",
      "WiFi لا يعمل",
      "התקנתי Microsoft Visual Studio Code",
      "קיבלתי שגיאה: could not connect to the server",
      "https://shop.test/a/long/path/of/words לא נפתח",
    ],
    ltr: ["Hello", "你好", "The word שלום means peace", "שלום is the Hebrew word for peace"],
    "": ["", "12:30 👍", "https://a.test"],
  };
  for (const [direction, samples] of Object.entries(texts)) {
    for (const text of samples) assert.equal(directionOf(text), direction, text);
  }
});

test("half-written marks are closed or left out", () => {
  for (const [open, shown] of [
    ["A **bo", "A **bo**"],
    ["A **bold*", "A **bold**"],
    ["A **", "A"],
    ["**A *b", "**A *b***"],
    ["**A *b*** c", "**A *b*** c"],
    ["~~A `b*[c", "~~A `b*[c`~~"],
    ["2*3 * snake_case *.txt \\*a", "2*3 * snake_case *.txt \\*a"],
    ["See [the page](https://a.te", "See"],
    ["See [it](https://a.test)", "See [it](https://a.test)"],
    ["See [it](https://a.test).", "See [it](https://a.test)."],
    ["See https://a.te", "See"],
    ["- a\n- **", "- a"],
    ["Prices:\n| a | b |\n|--", "Prices:"],
    ["| a |\n|---|\n| 1 |\n| 2", "| a |\n|---|\n| 1 |"],
  ]) {
    assert.equal(mended(open), shown, open);
  }
});

test("a text is cut only where a block is over", () => {
  const long = `- ${"a".repeat(700)}\n`;
  for (const [text, finished, open, fenced = false] of [
    ["a\nb\n\nc", ["a\nb\n\n"], "c"],
    ["a\n-", [], "a\n"],
    ["1. a\n\n2", [], "1. a\n\n"],
    ["1. a\n\n   b\n\n1. c\n\nd", ["1. a\n\n   b\n\n1. c\n\n"], "d"],
    ["Steps:\n1. a\n\n1. b", [], "Steps:\n1. a\n\n1. b"],
    ["```\n```\n a\n ```\nb", ["```\n```\n"], " a\n ```\nb", true],
    [`${long}- b`, [long], "- b"],
    ["a\n```p", [], "a\n"],
    ["a\n```py\nb\n\nc\n``", ["a\n"], "```py\nb\n\nc\n", true],
    ["````\n```\n\na", [], "````\n```\n\na", true],
    ["```\na\n```\nb", ["```\na\n```\n"], "b"],
  ]) {
    assert.deepEqual(split(text), { finished, open, fenced }, text);
  }
});

test("only words are added without the gateway", () => {
  assert.equal(wordsAdded("**A**", "**A** b, R&D"), " b, R&D");
  for (const [before, source] of [
    ["", "# A"],
    ["", "1. A"],
    ["A", "A\nb"],
    ["A", "A *b*"],
    ["A ww", "A www.a.test b"],
    ["**A**", "**A b**"],
  ]) {
    assert.equal(wordsAdded(before, source), undefined, source);
  }
});
