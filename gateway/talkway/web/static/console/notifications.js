/** @import { Inbox, Need, Talkway } from "../lib/index.js" */
import { mayDecide } from "../lib/index.js";
import { h } from "../shared/dom.js";
import { Notice } from "../shared/errors.js";
import { number } from "../shared/format.js";
import { fragment, linkTo } from "../shared/session.js";
import { attempt } from "../shared/widgets.js";

/** After one notification, what arrives within this time shares the next. */
const QUIET_MS = 5000;

/**
 * Desktop notifications of what begins to wait, and the button that turns them on. The system keeps
 * their text where no redaction reaches it, so they hold nobody's words.
 */
export class Notifications {
  element = h("button", { type: "button", class: "toggle notify" }, "Notify me");
  #client;
  #inbox;
  /** Names this person's setting, the lock that picks one of their tabs, and the notification. */
  #key;
  #isChosenTab = false;
  /** @type {Need[] | undefined} What has arrived in the quiet time. */
  #held;

  /**
   * @param {Talkway} client
   * @param {Inbox} inbox
   */
  constructor(client, inbox) {
    this.#client = client;
    this.#inbox = inbox;
    this.#key = `talkway:notify:${JSON.stringify([client.tenant, client.actor?.id])}`;
    // Browsers have neither notifications nor locks for a page on plain HTTP.
    this.element.hidden = !isSecureContext || !("Notification" in window);
    if (this.element.hidden) return;
    this.element.onclick = () => attempt(this.element, () => this.#toggle());
    addEventListener("storage", () => this.#mark());
    inbox.on("arrival", () => this.#hear(inbox.arrived));
    this.#mark();
    this.#takeTurns();
  }

  get #isOn() {
    return Notification.permission === "granted" && localStorage.getItem(this.#key) !== null;
  }

  #mark() {
    this.element.ariaPressed = `${this.#isOn}`;
  }

  async #toggle() {
    if (this.#isOn) localStorage.removeItem(this.#key);
    else if ((await Notification.requestPermission()) === "granted")
      localStorage.setItem(this.#key, "on");
    else throw new Notice("Your browser blocks notifications. Allow them for this site.");
    this.#mark();
  }

  /** One tab notifies, and passes that on when it closes or loses its connection. */
  async #takeTurns() {
    const client = this.#client;
    const until = (/** @type {boolean} */ online) =>
      new Promise((resolve) => {
        const look = () => (client.status === "online") === online && resolve(stop());
        const stop = client.on("change", look);
        look();
      });
    while (client.status !== "closed") {
      await until(true);
      await navigator.locks.request(this.#key, async () => {
        this.#isChosenTab = true;
        await until(false);
        this.#isChosenTab = false;
      });
    }
  }

  /** @param {Need[]} arrived */
  #hear(arrived) {
    const needs = arrived.filter((need) => this.#isForMe(need));
    if (!needs.length || !this.#isChosenTab || !this.#isOn) return;
    if (this.#held) return void this.#held.push(...needs);
    this.#show(needs);
    this.#held = [];
    setTimeout(() => {
      const held = this.#held ?? [];
      this.#held = undefined;
      this.#hear(held.filter((need) => this.#stillWaits(need)));
    }, QUIET_MS);
  }

  /** @param {Need} need */
  #isForMe({ overview: { id, assignee }, wait }) {
    const { actor } = this.#client;
    if (document.hasFocus() && fragment().get("conversation") === id) return false;
    return wait ? mayDecide(this.#client, wait) : !assignee || assignee === actor?.id;
  }

  /** @param {Need} need */
  #stillWaits({ overview, wait }) {
    const current = this.#inbox.get(overview.id);
    return wait ? current?.waits.some(({ id }) => id === wait.id) : current?.unansweredSince;
  }

  /** @param {Need[]} needs */
  #show([first, ...others]) {
    const body = others.length ? `And ${number(others.length)} more.` : "";
    // With one tag, each replaces the one before.
    const options = { body, tag: this.#key, renotify: true };
    const notification = new Notification(headlineOf(first), options);
    notification.onclick = () => {
      window.focus();
      location.hash = linkTo(first.overview.id);
      notification.close();
    };
  }
}

/** @param {Need} need */
function headlineOf({ overview, wait }) {
  if (wait) return wait.reason === "approval" ? "An approval is waiting" : "A question is waiting";
  return overview.escalated ? "A conversation needs a person" : "A customer is waiting for a reply";
}
