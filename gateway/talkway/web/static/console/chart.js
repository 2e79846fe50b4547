/** @import { ModelCall } from "../lib/index.js" */
import { h, svg } from "../shared/dom.js";
import { number } from "../shared/format.js";

const MAX_BARS = 60;

/** @typedef {{call: ModelCall, tokens: number, counted: boolean}} Turn */

/**
 * Tokens of each request against the limit, with a mark where a new summary came into use.
 * @param {Turn[]} all
 * @param {ModelCall} selected
 * @param {(call: ModelCall) => void} onSelect
 */
export function tokenChart(all, selected, onSelect) {
  const position = all.findIndex(({ call }) => call === selected);
  const from = Math.max(0, Math.min(all.length - MAX_BARS, position - MAX_BARS / 2));
  const turns = all.slice(from, from + MAX_BARS);
  const limit = selected.thresholdTokens ?? selected.windowTokens ?? 0;
  const limitName = `${selected.thresholdTokens ? "Threshold" : "Model's window"}: ${number(limit)}`;
  const most = Math.max(1, ...turns.map((turn) => turn.tokens));
  // A limit far above would flatten every bar.
  const drawsLimit = limit > 0 && limit <= most * 10;
  const top = roundUp(Math.max(most, drawsLimit ? limit : 0) * 1.05);
  const y = (/** @type {number} */ tokens) => `${100 - (100 * tokens) / top}%`;
  const slot = 100 / Math.max(turns.length, 12);

  const grid = [0, top / 2, top].flatMap((tokens) => [
    svg("line", { class: "grid", x1: 0, x2: "100%", y1: y(tokens), y2: y(tokens) }),
    svg("text", { x: -8, y: y(tokens), dy: 4, "text-anchor": "end" }, number(tokens)),
  ]);
  const bars = turns.flatMap(({ call, tokens, counted }, index) => {
    const label = `Request ${from + index + 1}: ${counted ? "" : "about "}${number(tokens)} tokens`;
    const before = all[from + index - 1]?.call;
    const x = `${index * slot}%`;
    const bar = svg(
      "rect",
      {
        class: `bar ${call === selected ? "selected" : ""}`,
        x: `${(index + 0.18) * slot}%`,
        y: y(tokens),
        width: `${0.64 * slot}%`,
        height: `${(100 * tokens) / top}%`,
        rx: 3,
        onclick: () => onSelect(call),
      },
      svg("title", {}, label),
    );
    const compacted = before && call.compaction && call.compaction !== before.compaction;
    return [compacted && svg("line", { class: "compacted", x1: x, x2: x, y1: 0, y2: "100%" }), bar];
  });
  const label = `Input tokens of ${turns.length} requests, at most ${number(most)}.`;
  return h(
    "figure",
    { class: "chart" },
    svg(
      "svg",
      { role: "img", "aria-label": label },
      grid,
      bars,
      drawsLimit && svg("line", { class: "limit", x1: 0, x2: "100%", y1: y(limit), y2: y(limit) }),
    ),
    h(
      "figcaption",
      {},
      h("span", { class: "key bar" }, "Input tokens of each request"),
      limit > 0 &&
        h("span", { class: "key limit" }, limitName, !drawsLimit && " (above the chart)"),
      turns.some(({ call }) => call.compaction) &&
        h("span", { class: "key compacted" }, "Compaction"),
    ),
  );
}

/** @param {number} value */
function roundUp(value) {
  const step = Math.max(2, 10 ** Math.floor(Math.log10(value)) / 5);
  return Math.ceil(value / step) * step;
}
