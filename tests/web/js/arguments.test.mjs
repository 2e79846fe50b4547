import assert from "node:assert/strict";
import test from "node:test";
import { correctedArguments, currentArguments } from "../../../clients/js/lib/index.js";

test("a correction keeps every other value as it was written", () => {
  const others = String.raw`"id":9007199254740993,"deep":[{"a":0.10,"b":-1E400},[],{}],"s":"1, \"2\""`;
  const json = `{ "euros": 120, ${others}, "__proto__": -0 }`;

  assert.equal(correctedArguments(json, { euros: 40 }), `{"euros":40,${others},"__proto__":-0}`);
});

test("a correction adds, removes and takes a bigint", () => {
  const changes = { a: undefined, b: 2n ** 64n, c: [null, { d: undefined }] };

  assert.equal(correctedArguments('{"a":1}', changes), '{"b":18446744073709551616,"c":[null,{}]}');
  assert.throws(() => correctedArguments('{"a":01}', {}), SyntaxError);
});

test("the current arguments are the wait's correction, or else its call's", () => {
  const state = {
    waits: [1, 2].map((n) => ({ id: `w${n}`, call: `c${n}` })),
    calls: [1, 2].map((n) => ({ id: `c${n}`, argumentsJson: `${n}` })),
  };
  const corrected = { ...state, corrections: [{ wait: "w2", argumentsJson: "3" }] };

  assert.equal(currentArguments(state, "w2"), "2");
  assert.deepEqual(
    ["w1", "w2", "w3"].map((wait) => currentArguments(corrected, wait)),
    ["1", "3", undefined],
  );
});
