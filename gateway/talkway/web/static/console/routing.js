/** @import { Conversation, Talkway } from "../lib/index.js" */
/** @import { Rows } from "../shared/dom.js" */
import { h, patch, row } from "../shared/dom.js";
import { Notice } from "../shared/errors.js";
import { withRetries } from "../shared/retries.js";
import { iconButton, lineForm } from "../shared/widgets.js";

/** Hands a conversation to a chosen agent: a button for the header, and the strip that it opens. */
export class Routing {
  button = iconButton("swap", "Hand to an agent", () => this.#show(!this.#isOpen));

  #client;
  #conversation;
  #redraw;
  #isOpen = false;
  #closed = false;
  /** @type {Awaited<ReturnType<Talkway["agents"]["list"]>>} */
  #agents = [];
  #picker = h("select", { "aria-label": "Agent" });
  #reason = h("input", {
    "aria-label": "Reason for the handover",
    placeholder: "Reason…",
    maxlength: 4096,
  });
  #strip = h(
    "section",
    { class: "strip", "aria-label": "Hand to an agent" },
    lineForm(
      [this.#picker, this.#reason],
      "Hand over",
      () => this.#handOver(),
      () => this.#show(false),
    ),
  );

  /**
   * @param {Talkway} client
   * @param {Conversation} conversation
   * @param {() => void} redraw
   */
  constructor(client, conversation, redraw) {
    this.#client = client;
    this.#conversation = conversation;
    this.#redraw = redraw;
    this.button.ariaExpanded = "false";
  }

  /** Whether there is another agent to choose. */
  get isOffered() {
    const { state, error } = this.#conversation;
    return Boolean(state.owner) && !error && this.#agents.length > 1;
  }

  /** Until it succeeds, the last list stays. */
  async loadAgents() {
    const isWanted = () => !this.#closed && this.#client.status === "online";
    this.#agents = (await withRetries(() => this.#client.agents.list(), isWanted)) ?? this.#agents;
    this.#redraw();
  }

  close() {
    this.#closed = true;
  }

  /** @returns {Rows} */
  rows() {
    if (!this.#isOpen || !this.isOffered) return [];
    const options = this.#agents.map(({ name, description }) => {
      const isCurrent = name === this.#conversation.state.agent;
      const label = `${name}${isCurrent ? " (current)" : ""}${description ? `: ${description}` : ""}`;
      return { name, label };
    });
    const chosen = this.#picker.value;
    patch(this.#picker, [
      row("", [], () => h("option", { value: "" }, "Choose an agent…")),
      ...options.map(({ name, label }) =>
        row(name, [label], () => h("option", { value: name }, label)),
      ),
    ]);
    if (this.#picker.value !== chosen) this.#picker.value = chosen;
    return [row("routing", [], () => this.#strip)];
  }

  /** @param {boolean} isOpen */
  #show(isOpen) {
    this.#isOpen = isOpen;
    this.button.ariaExpanded = `${isOpen}`;
    this.#redraw();
    if (isOpen) this.loadAgents();
    else this.button.focus();
  }

  async #handOver() {
    const [agent, reason] = [this.#picker.value, this.#reason.value.trim() || undefined];
    if (!agent) throw new Notice("Choose an agent.");
    await this.#conversation.handOver("agent", { agent, reason });
    this.#picker.value = this.#reason.value = "";
    this.#show(false);
  }
}
