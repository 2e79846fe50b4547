/** @import { AssistantMessage, Author, Inbox, Talkway } from "../lib/index.js" */
/** @import { Markdown } from "../shared/markdown.js" */
import { MessageBox } from "../shared/box.js";
import { h, patch, perFrame, row } from "../shared/dom.js";
import { icon } from "../shared/icons.js";
import { Log } from "../shared/log.js";
import { button, faces, iconButton, pill, placeholder } from "../shared/widgets.js";
import { CausesView } from "./causes.js";
import { ContextView } from "./context.js";
import { DetailsView } from "./details.js";
import { handlingOf } from "./handling.js";
import { Routing } from "./routing.js";
import { Tabs } from "./tabs.js";
import { takeOver } from "./takeover.js";

/** @typedef {NonNullable<import("../lib/index.js").MessageDraft["mode"]>} Mode */

const VIEWS = {
  transcript: "Transcript",
  context: "Context",
  causes: "Causes",
  details: "Details",
};
/** By the command that each sends. The private one is first, so that it is the default. */
const MODES = { "add-note": "Note", reply: "Reply", "send-message": "Ask the agent" };
/** @type {{[mode: string]: string}} */
const HINTS = {
  "add-note": "Note for operators only…",
  reply: "Reply to the user…",
  "send-message": "The user sees this too…",
};

/** One open conversation: its views, and what an operator can do in it. */
export class Workspace {
  #client;
  #inbox;
  #conversation;
  #presence;
  #log;
  #box;
  #context;
  #causes;
  #details;
  #routing;
  #stopListening;
  #redraw = perFrame(() => this.#draw());
  #views = new Tabs("View", VIEWS, this.#redraw);
  #modes = new Tabs("Kind of message", MODES, () => this.#chooseMode(), "radio");
  #header = h("header");
  #strip = h("div");
  #panel = h("div", { class: "panel", role: "tabpanel" });
  element = h(
    "section",
    { class: "workspace", "aria-label": "Conversation" },
    this.#header,
    this.#views.element,
    this.#strip,
    this.#panel,
  );
  #handledByMe = false;
  /** @type {number | undefined} */
  #openedAt;
  /** @type {Mode | undefined} What the operator has chosen for an empty box. */
  #chosenMode;
  /** @type {unknown[]} What the hidden views were last drawn after. */
  #erasure = [];

  /**
   * @param {Talkway} client
   * @param {string} id
   * @param {Inbox} inbox
   * @param {Markdown} markdown
   */
  constructor(client, id, inbox, markdown) {
    this.id = id;
    this.#client = client;
    this.#inbox = inbox;
    const conversation = (this.#conversation = client.conversation(id));
    const presence = (this.#presence = client.presence(id));
    this.#context = new ContextView(conversation, this.#redraw);
    this.#causes = new CausesView(conversation, this.#redraw);
    this.#details = new DetailsView(conversation, this.#redraw);
    this.#routing = new Routing(client, conversation, this.#redraw);
    this.#box = new MessageBox({
      client,
      conversation,
      presence,
      modes: { element: this.#modes.element, chosen: () => this.#emptyMode },
      send: (fields) => {
        conversation.composer.send(fields);
        this.#log.showNewest();
      },
    });
    this.#log = new Log({
      client,
      conversation,
      markdown,
      focusBox: () => this.#box.focus(),
      empty: () => placeholder("chat", "No messages yet", "They appear here as they are written."),
      inspect: (answer) => this.#inspectors(answer),
    });
    conversation.composer.on("change", () => this.#drawBox());
    this.#stopListening = [client, inbox, conversation, conversation.composer, presence].map((it) =>
      it.on("change", this.#redraw),
    );
    const loadAgents = () => client.status === "online" && this.#routing.loadAgents();
    this.#stopListening.push(client.on("change", loadAgents));
    loadAgents();
    this.#redraw();
  }

  close() {
    for (const stop of this.#stopListening) stop();
    this.#log.close();
    this.#routing.close();
    this.#conversation.close();
    this.#presence.close();
  }

  /** @param {number | undefined} seq The record that the page's link names. */
  openAt(seq) {
    // Someone who is reading back stays there when they follow a link to this conversation.
    if (!seq && !this.#openedAt) return;
    this.#openedAt = seq;
    this.#views.select("transcript");
    this.#log.openAt(seq);
    this.#redraw();
  }

  /** Puts the focus in the box. */
  focus() {
    this.#views.select("transcript");
    this.#draw();
    this.#box.focus();
  }

  /** They have asked to write to the customer. A draft keeps its own mode. */
  answer() {
    this.#chosenMode = "reply";
    this.focus();
  }

  get #emptyMode() {
    return this.#chosenMode ?? (this.#handling.mine ? "reply" : "add-note");
  }

  get #me() {
    return /** @type {Author} */ (this.#client.actor);
  }

  get #handling() {
    return handlingOf(this.#conversation.state, this.#inbox.get(this.id), this.#me);
  }

  /** @param {AssistantMessage} answer */
  #inspectors(answer) {
    return [
      iconButton("eye", "What the model was shown", () => {
        this.#context.select(answer);
        this.#views.select("context");
      }),
      iconButton("links", "Causes of this turn", () => {
        this.#causes.select(answer.run);
        this.#views.select("causes");
      }),
    ];
  }

  #draw() {
    const { error } = this.#conversation;
    const name = error ? "transcript" : /** @type {keyof typeof VIEWS} */ (this.#views.value);
    const views = {
      transcript: this.#log,
      context: this.#context,
      causes: this.#causes,
      details: this.#details,
    };
    const view = views[name];
    this.#panel.ariaLabel = VIEWS[name];
    patch(this.#panel, [
      row(name, [], () => view.element),
      name === "transcript" && row("box", [], () => this.#box.element),
    ]);
    for (const each of this.#mayHoldErased() ? Object.values(views) : [view]) each.draw();
    this.#drawHeader();
    patch(this.#strip, this.#routing.rows());
    this.#drawBox();
  }

  /** A hidden view keeps its elements, so it must follow a redaction, a reset or a deletion too. */
  #mayHoldErased() {
    const { transcript } = this.#conversation;
    const before = this.#erasure;
    this.#erasure = [transcript, transcript.log().findLast(({ kind }) => kind === "redaction")];
    return this.#erasure.some((each, index) => each !== before[index]);
  }

  #drawHeader() {
    const conversation = this.#conversation;
    const { title, owner, handler, agent } = conversation.state;
    const { ownerName = owner } = this.#inbox.get(this.id) ?? {};
    const { error } = conversation;
    const { members } = this.#presence;
    const human = handler === "human";
    const { tone, text, mine } = this.#handling;
    const { isOffered } = this.#routing;
    const shownAgent = !error && (isOffered || agent !== "default") && agent;
    // Each button goes once it has worked, and what comes next is writing.
    const take = () => {
      this.answer();
      return takeOver(this.#client, this.id, () => conversation.state.run);
    };
    const handBack = () => {
      this.focus();
      return conversation.handOver("agent");
    };
    patch(this.#header, [
      row("title", [title, owner, ownerName, text, shownAgent, error], () =>
        h(
          "div",
          { class: "title" },
          h("h2", {}, title ?? ownerName ?? this.id),
          h(
            "p",
            {},
            owner && !error && pill(tone, text),
            shownAgent && h("span", { class: "agent", title: "Agent" }, icon("agent"), shownAgent),
            h("span", {}, title && owner && `${ownerName} · `, this.id),
          ),
        ),
      ),
      row("faces", [members], () => faces(members)),
      isOffered && row("route", [], () => this.#routing.button),
      human && !error && row("back", [], () => button({ class: "button" }, handBack, "Hand back")),
      owner &&
        !mine &&
        !error &&
        row("take", [], () => button({ class: "button" }, take, "Take over")),
    ]);
  }

  #chooseMode() {
    const { composer } = this.#conversation;
    this.#chosenMode = /** @type {Mode} */ (this.#modes.value);
    composer.update({ mode: this.#chosenMode });
    this.#drawBox();
  }

  #drawBox() {
    const { state, composer, loaded } = this.#conversation;
    const { mode, editing } = composer.draft;
    const { mine } = this.#handling;
    const unfit = state.handler === "human" ? "send-message" : "reply";
    const isOutdated = (loaded && this.#chosenMode === unfit) || (this.#handledByMe && !mine);
    // Only the operator turns a note into a reply, even once the box is emptied.
    if (mode && !editing) this.#chosenMode = mode;
    else if (!mode && isOutdated) this.#chosenMode = undefined;
    this.#handledByMe = mine;
    const shown = mode ?? this.#emptyMode;
    this.#modes.mark(shown);
    this.#modes.offer((each) => !editing && each !== unfit);
    this.#box.box.dataset.mode = shown;
    this.#box.input.placeholder = HINTS[shown] ?? "";
    this.#box.draw();
  }
}
