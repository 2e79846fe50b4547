/** @import { TokenSource } from "../lib/tokens.js" */
import { Chat } from "../chat/chat.js";
import { Talkway } from "../lib/index.js";
import { h, patch, row } from "../shared/dom.js";
import { iconButton, placeholder } from "../shared/widgets.js";
import { setWords, t } from "../shared/words.js";
import { Launcher, rememberOpen, wasLeftOpen } from "./launcher.js";
import { claimedBy, fetchToken } from "./tokens.js";

const GATEWAY = new URL("../..", import.meta.url);
const STYLES = new URL("element.css", import.meta.url);
/** How long the chat stays as it is while a new `token` function hasn't said whose it is. */
const UNCONFIRMED_MS = 1000;

/** `<talkway-chat>`: the chat page's code, in a shadow root on any site. */
export class TalkwayChat extends HTMLElement {
  static observedAttributes = ["token-url", "conversation", "launcher", "open"];

  #root = this.attachShadow({ mode: "open" });
  /** @type {TokenSource | null | undefined} */
  #token;
  /**
   * When a source is replaced, all who wait for it share the next one's `newest` answer.
   * @type {{ controller: AbortController, newest?: Promise<string> }}
   */
  #asking = { controller: new AbortController() };
  /** @type {Parameters<typeof setWords>[0]} */
  #words = {};
  /** @type {{client?: Talkway, chat?: Chat, frame: HTMLElement, draw(): void} | undefined} */
  #shown;
  #restartIsDue = false;
  /** Whether the site had no token to give, when it was last asked. */
  #isSignedOut = false;
  /** @type {string | undefined} Whom the client's first token named. */
  #person;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #unconfirmed;

  constructor() {
    super();
    this.#root.append(h("link", { rel: "stylesheet", href: STYLES.href }));
    // A site's script may have set these before the element was defined.
    for (const name of /** @type {const} */ (["token", "words", "conversation", "open"])) {
      if (!Object.hasOwn(this, name)) continue;
      const value = this[name];
      delete (/** @type {any} */ (this)[name]);
      Object.assign(this, { [name]: value });
    }
  }

  /** A JWT, or a function that gives one. It counts before `token-url`. */
  get token() {
    return this.#token;
  }

  set token(token) {
    const [before, client] = [this.#token, this.#shown?.client];
    this.#token = token;
    if (token === before) return;
    this.#asking.controller.abort();
    this.#asking = { controller: new AbortController() };
    if (!token || !client || !this.#person || this.#isLocked(client)) {
      this.#restart();
    } else {
      // The same person keeps their socket, their place in the transcript and the focus.
      this.#unconfirmed ??= setTimeout(() => this.#restart(), UNCONFIRMED_MS);
      client.renewToken().catch(() => client === this.#shown?.client && this.#restart());
    }
  }

  /** Texts by their keys. They hold for the whole page. */
  get words() {
    return this.#words;
  }

  set words(words) {
    if (JSON.stringify(words) === JSON.stringify(this.#words)) return;
    setWords((this.#words = words ?? {}));
    this.#restart();
  }

  /** The conversation that is open. */
  get conversation() {
    return this.#shown?.chat?.thread?.conversation.id ?? this.getAttribute("conversation");
  }

  set conversation(id) {
    if (id) this.setAttribute("conversation", id);
    else this.removeAttribute("conversation");
  }

  /** Whether a launcher's chat shows. */
  get open() {
    return this.hasAttribute("open");
  }

  set open(open) {
    this.toggleAttribute("open", Boolean(open));
  }

  connectedCallback() {
    if (this.hasAttribute("token")) {
      console.error("talkway-chat: token is a property, not an attribute. Set it, or token-url.");
    }
    if (this.hasAttribute("launcher") && wasLeftOpen()) this.open = true;
    this.#restart();
  }

  disconnectedCallback() {
    this.#restart();
  }

  /**
   * @param {string} name
   * @param {string | null} before
   * @param {string | null} value
   */
  attributeChangedCallback(name, before, value) {
    if (value === before) return;
    // Whether the visitor shut it or the site did.
    if (name === "open" && !this.open) rememberOpen(false);
    if (name === "conversation") this.#shown?.chat?.route();
    else if (name === "open") this.#shown?.draw();
    else this.#restart();
  }

  /** Once for all that a script changes together. What was typed is in the client's storage. */
  #restart() {
    if (this.#restartIsDue) return;
    this.#restartIsDue = true;
    queueMicrotask(() => {
      this.#restartIsDue = this.#isSignedOut = false;
      this.#shown?.chat?.close();
      this.#shown?.client?.close();
      this.#shown?.frame.remove();
      clearTimeout(this.#unconfirmed);
      this.#shown = this.#person = this.#unconfirmed = undefined;
      if (this.isConnected) this.#start();
    });
  }

  #start() {
    const heading = h("h2", {}, t("title"));
    const [tools, body] = [h("div", { class: "bar" }), h("div", { class: "main", tabindex: -1 })];
    const launcher = this.hasAttribute("launcher")
      ? new Launcher(() => toggle(!this.open))
      : undefined;
    const shut = launcher && iconButton("close", t("closeChat"), () => toggle(false), "shut");
    const header = h(
      "div",
      { class: "header" },
      h("div", { class: "brand" }, heading),
      tools,
      shut,
    );
    const [signIn, toasts] = [
      h("div", { class: "cover" }),
      h("div", { class: "toasts", role: "alert" }),
    ];
    const panel = h(
      "section",
      { class: "chat", "aria-label": t("title"), part: "panel" },
      header,
      body,
      signIn,
      toasts,
    );
    // The styles show it, once they have loaded.
    const frame = h("div", { class: "frame" }, launcher?.element, panel);
    frame.style.visibility = "hidden";
    const hasToken = Boolean(this.#token || this.getAttribute("token-url"));
    const client = hasToken
      ? new Talkway({ url: GATEWAY, token: () => (this.#asking.newest = this.#nextToken()) })
      : undefined;

    const draw = () => {
      panel.hidden = Boolean(launcher) && !this.open;
      const isLocked = this.#isLocked(client);
      launcher?.draw(this.open, isLocked ? undefined : client, chat?.thread?.conversation);
      // Whoever sits here now may be someone else.
      body.inert = tools.inert = isLocked;
      if (isLocked) heading.textContent = t("title");
      const text = () => placeholder("lock", t("signedOutTitle"), t("signedOutText"));
      patch(signIn, [isLocked && row("text", [], text)]);
    };
    const toggle = (/** @type {boolean} */ open) => {
      this.open = open;
      if (open) rememberOpen(true);
      (open ? body : launcher?.element)?.focus();
      if (open) chat?.focus();
    };
    const chat =
      client &&
      new Chat(client, {
        heading,
        tools,
        body,
        named: () => this.getAttribute("conversation"),
        onSwitch: (id) => {
          if (this.hasAttribute("conversation")) this.conversation = id;
          this.dispatchEvent(new CustomEvent("conversationchange", { detail: id, bubbles: true }));
        },
        onDraw: draw,
      });
    client?.on("change", () => {
      if (client.tokenError) console.error(`talkway-chat: ${client.tokenError.message}`);
    });
    panel.onkeydown = panel.onkeyup = (event) => {
      // The site's shortcuts can't see that this is typed into a field.
      if (event.key?.length === 1 && !event.ctrlKey && !event.metaKey) event.stopPropagation();
      if (event.type === "keyup") return;
      const isEscape = event.key === "Escape" && !event.defaultPrevented && !event.isComposing;
      if (launcher && isEscape) toggle(false);
    };
    this.#shown = { client, chat, frame, draw };
    this.#root.append(frame);
    draw();
  }

  /** @param {Talkway | undefined} client */
  #isLocked(client) {
    return !client || this.#isSignedOut || Boolean(client.tokenError);
  }

  /** @returns {Promise<string>} */
  async #nextToken() {
    const [source, shown, { signal }] = [this.#token, this.#shown, this.#asking.controller];
    const asked =
      typeof source === "function"
        ? source()
        : source || fetchToken(this.getAttribute("token-url") ?? "");
    /** @type {Promise<void>} */
    const replaced = new Promise((resolve) => signal.addEventListener("abort", () => resolve()));
    const token = await Promise.race([replaced, asked]);
    if (shown !== this.#shown) throw new Error("The element has started anew.");
    if (signal.aborted) return (this.#asking.newest ??= this.#nextToken());
    clearTimeout(this.#unconfirmed);
    this.#unconfirmed = undefined;
    this.#isSignedOut = !token;
    shown?.draw();
    if (!token) throw new Error("Nobody is signed in.");
    // Even in an outage, the next person must not write as the last.
    if ((this.#person ??= claimedBy(token)) !== claimedBy(token)) this.#restart();
    return token;
  }
}
