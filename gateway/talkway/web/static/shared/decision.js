/** @import { Author, JsonObject } from "../lib/index.js" */
/** @import { Row } from "./dom.js" */
/** @import { WaitOptions } from "./waits.js" */
import { correctedArguments } from "../lib/index.js";
import { argumentsAfter } from "./corrections.js";
import { h, patch, row } from "./dom.js";
import { nameOf } from "./format.js";
import { ArgumentFields } from "./forms/arguments.js";
import { checker } from "./forms/form.js";
import { Typed } from "./forms/typed.js";
import { attempt, button, isRepeat } from "./widgets.js";
import { t } from "./words.js";

/**
 * @typedef {WaitOptions & {isOwn: boolean, decide: import("./waits.js").Decide}} DecisionOptions
 *   With `isOwn`, this person asked for the call, and may only deny it.
 */

/** @type {WeakMap<Element, DecisionForm>} */
const forms = new WeakMap();

/**
 * The form outlives votes and corrections, so that its person can type on through them.
 * @param {DecisionOptions} options
 * @returns {Row}
 */
export function decisionRow(options) {
  const create = () => {
    const form = new DecisionForm(options);
    forms.set(form.element, form);
    return form.element;
  };
  const update = (/** @type {Element} */ element) => forms.get(element)?.draw(options);
  return { ...row("decide", [options.isOwn], create), update };
}

/**
 * Deny and Approve, with a reason and any fields to correct. An approval names the arguments that
 * the card shows, and after another person's correction it waits until that has been acknowledged.
 */
class DecisionForm {
  // Not a <form>: Enter in a field must not choose for the approver.
  element = h("div", { class: "deciding", tabindex: -1 });

  #options;
  #typed;
  #fields;
  #check;
  /** The `seq` of the newest correction that this person knows of. */
  #seen;
  /** That of their own vote, which the card may not show yet. */
  #votedAt = 0;
  #reason = h("input", {
    placeholder: t("reasonHint"),
    "aria-label": t("reason"),
    maxlength: 4096,
    dir: "auto",
  });
  #deny = this.#choice("button danger", () => this.#decide("deny"));
  #approve = this.#choice("button primary", () => this.#approveShown());

  /** @param {DecisionOptions} options */
  constructor(options) {
    const { client, conversation, wait, call, corrections, isOwn } = (this.#options = options);
    this.#typed = new Typed(client, conversation, wait.id);
    this.#seen = this.#kept.seen ?? corrections.at(-1)?.seq ?? 0;
    const isEditable = wait.editable?.length && call?.argumentsJson && !isOwn;
    this.#fields = isEditable ? new ArgumentFields(wait) : undefined;
    this.#check = checker(this.element);
    this.#deny.textContent = t("deny");
    this.element.oninput = () => this.#keep();
    this.#typed.follow(this.element, () => this.draw());
  }

  /** @param {DecisionOptions} [options] */
  draw(options = this.#options) {
    const { call, corrections, isOwn } = (this.#options = options);
    const { reason = "", entries = {}, seen = 0 } = this.#kept;
    this.#seen = Math.max(this.#seen, seen);
    if (this.#reason.value !== reason) this.#reason.value = reason;
    const fields = this.#fields;
    fields?.draw(argumentsAfter(call, corrections), entries);
    const [isChanged, unseen] = [this.#isChanged, this.#unseen];
    this.#approve.textContent = t(isChanged ? "approveChanged" : "approve");
    // Not `disabled`, which would drop the keyboard's focus. A click that was aimed at Approve may
    // land on Deny once the card has grown, so that waits too.
    this.#approve.ariaDisabled = unseen || (this.#hasVoted && !isChanged) ? "true" : null;
    this.#deny.ariaDisabled = unseen ? "true" : null;
    const undo = () => button({ class: "link" }, () => this.#undo(), t("undoChanges"));
    patch(this.element, [
      unseen && row("unseen", [unseen.id], () => this.#notice(unseen)),
      fields && row("fields", [], () => fields.element),
      isChanged && row("undo", [], undo),
      row("choices", [], () =>
        h("div", { class: "decision" }, this.#reason, this.#deny, !isOwn && this.#approve),
      ),
    ]);
  }

  /** @returns {{reason?: string, entries?: JsonObject, seen?: number}} */
  get #kept() {
    const kept = this.#typed.get() ?? {};
    // An earlier release kept only the reason.
    return typeof kept === "string" ? { reason: kept } : kept;
  }

  get #isChanged() {
    return Object.keys(this.#fields?.entries ?? {}).length > 0;
  }

  get #unseen() {
    const { client, corrections } = this.#options;
    const newest = corrections.at(-1);
    const isNews = newest && newest.seq > this.#seen && newest.author.id !== client.actor?.id;
    return isNews ? newest : undefined;
  }

  get #hasVoted() {
    const { client, votes, corrections } = this.#options;
    const isOnItsWay = this.#votedAt > (corrections.at(-1)?.seq ?? 0);
    return isOnItsWay || votes.some(({ author }) => author.id === client.actor?.id);
  }

  #keep(entries = this.#fields?.entries) {
    this.#typed.set({ reason: this.#reason.value, entries, seen: this.#seen });
    this.draw();
  }

  #undo() {
    this.#keep({});
  }

  /** @param {{seq: number, author: Author}} correction */
  #notice({ seq, author }) {
    const acknowledge = () => {
      this.#seen = seq;
      this.#keep();
    };
    return h(
      "p",
      { class: "news", role: "alert" },
      h("span", {}, t("correctedMeanwhile", { name: nameOf(author) })),
      button({ class: "button" }, acknowledge, t("seenCorrection")),
    );
  }

  /**
   * @param {string} kind
   * @param {() => Promise<unknown>} action
   */
  #choice(kind, action) {
    const element = h("button", { type: "button", class: kind });
    element.onclick = (event) => {
      if (isRepeat(event) || element.ariaDisabled) return;
      attempt(/** @type {Element} */ (element.parentElement), action);
    };
    return element;
  }

  #approveShown() {
    const { call, corrections } = this.#options;
    const [shown, fields] = [argumentsAfter(call, corrections), this.#fields];
    if (!shown || !fields || !this.#isChanged) {
      return this.#decide("approve", corrections.length ? shown : undefined);
    }
    return this.#check(
      (reading) => fields.read(reading),
      (changes) => this.#decide("approve", correctedArguments(shown, changes)),
    );
  }

  /**
   * @param {"approve" | "deny"} decision
   * @param {string} [argumentsJson]
   */
  async #decide(decision, argumentsJson) {
    if (this.#votedAt === Infinity) return;
    const reason = this.#reason.value.trim() || undefined;
    const ack = await this.#options.decide(decision, { reason, argumentsJson });
    this.#votedAt = ack?.closed ? Infinity : (ack?.seq ?? 0);
    this.#typed.set(undefined);
    this.draw();
  }
}
