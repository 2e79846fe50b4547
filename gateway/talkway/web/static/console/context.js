/** @import { AssistantMessage, Conversation, LogRecord, ModelCall } from "../lib/index.js" */
/** @import { Turn } from "./chart.js" */
import { h, patch, row } from "../shared/dom.js";
import { Notice } from "../shared/errors.js";
import { number, words } from "../shared/format.js";
import { button, placeholder } from "../shared/widgets.js";
import { accountOf } from "./account.js";
import { tokenChart } from "./chart.js";
import { compactionCard, compactionsOf } from "./compactions.js";
import { OlderRecords } from "./older.js";

/** How full the model's context is, how it was compacted, and what each request held. */
export class ContextView {
  element = h("div", { class: "sheet scrolls" });

  #conversation;
  #redraw;
  /** @type {string | undefined} A `model-call` record. Without one, the view follows the newest. */
  #selected;
  #older;
  #picker = h("select", { "aria-label": "Request" });

  /**
   * @param {Conversation} conversation
   * @param {() => void} redraw
   */
  constructor(conversation, redraw) {
    this.#conversation = conversation;
    this.#redraw = redraw;
    this.#older = new OlderRecords(conversation, redraw);
    this.#picker.onchange = () => this.#choose(this.#picker.value);
  }

  /** @param {AssistantMessage} answer */
  select(answer) {
    const calls = this.#conversation.transcript
      .log()
      .filter((record) => record.kind === "model-call");
    const call = calls.findLast(({ run, seq }) => run === answer.run && seq < answer.seq);
    if (!call) throw new Notice("No request is on record for this answer.");
    this.#choose(call.id);
  }

  draw() {
    const conversation = this.#conversation;
    const { transcript, state, more } = conversation;
    const log = transcript.log();
    const turns = turnsOf(log);
    const turn = turns.find(({ call }) => call.id === this.#selected) ?? turns.at(-1);
    const compactions = compactionsOf(log, state);
    const choose = (/** @type {ModelCall} */ call) => this.#choose(call.id);
    const compact = () => conversation.request({ type: "compact" });
    const compacts = state.settings.contextStrategy === "CONTEXT_STRATEGY_COMPACTION";
    const older = () => conversation.loadOlder(1000);
    const redaction = log.findLast(({ kind }) => kind === "redaction");
    this.#older.forgetUnless(transcript, redaction);
    const text = "Each request to the model appears here, with what it held.";

    patch(
      this.#picker,
      turns.map(({ call, tokens }, index) =>
        row(call.id, [index, tokens], () =>
          h("option", { value: call.id }, `Request ${index + 1} · ${number(tokens)} tokens`),
        ),
      ),
    );
    this.#picker.value = turn?.call.id ?? "";
    patch(this.element, [
      row("figures", [state.settings, turn?.call, turn?.tokens], () =>
        figures(state.settings, turn),
      ),
      turn
        ? row("chart", [log.length, turn.call], () => tokenChart(turns, turn.call, choose))
        : row("none", [], () => placeholder("eye", "No requests yet", text)),
      more && row("older", [], () => button({ class: "link" }, older, "Load earlier records")),
      turn && row("shown", [], () => section("What the model was shown", this.#picker)),
      turn &&
        row("account", [turn.call, transcript, redaction, this.#older.found], () =>
          accountOf(turn.call, log, compactions, this.#older.finder(log)),
        ),
      row("compactions", [compacts], () =>
        section("Compactions", compacts && button({ class: "button" }, compact, "Compact now")),
      ),
      ...compactions
        .toReversed()
        .map((each) =>
          row(each.id, [each.status, each.summary, each.error], () => compactionCard(each)),
        ),
      !compactions.length && row("never", [], () => h("p", { class: "quiet" }, "None so far.")),
    ]);
    if (turn) this.#older.load(() => this.element.isConnected);
  }

  /** @param {string} id */
  #choose(id) {
    this.#selected = id;
    this.#redraw();
  }
}

/**
 * Each request with its size: the provider's count where the answer has one, else the estimate.
 * @param {LogRecord[]} log
 */
function turnsOf(log) {
  /** @type {Turn[]} */
  const turns = [];
  for (const record of log) {
    const last = turns.at(-1);
    if (record.kind === "model-call") {
      turns.push({ call: record, tokens: record.estimate?.tokens ?? 0, counted: false });
    } else if (
      record.kind === "assistant-message" &&
      record.usage?.promptTokens &&
      last?.call.run === record.run
    ) {
      Object.assign(last, { tokens: record.usage.promptTokens, counted: true });
    }
  }
  return turns;
}

/**
 * @param {import("../lib/index.js").JsonObject} settings
 * @param {Turn | undefined} turn
 */
function figures(settings, turn) {
  const { thresholdTokens, windowTokens, model } = turn?.call ?? {};
  const limit = thresholdTokens ?? windowTokens;
  return figuresOf([
    [turn?.counted ? "Input tokens" : "Estimated tokens", turn && number(turn.tokens)],
    [
      thresholdTokens ? "Of the threshold" : "Of the window",
      turn && limit && `${Math.round((100 * turn.tokens) / limit)}%`,
    ],
    ["Strategy", words(settings.contextStrategy?.replace("CONTEXT_STRATEGY_", "") ?? "")],
    ["Model", model],
  ]);
}

/** @param {[string, string | 0 | undefined][]} pairs */
export function figuresOf(pairs) {
  const items = pairs.map(([name, value]) =>
    h("div", {}, h("dt", {}, name), h("dd", { title: value || false }, value || "–")),
  );
  return h("dl", { class: "figures" }, items);
}

/**
 * @param {string} title
 * @param {Element | false} control
 */
export function section(title, control) {
  return h("header", { class: "section" }, h("h3", {}, title), control);
}
