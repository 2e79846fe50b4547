// Small pieces that both pages are made of.

/** @import { Author, Member, Talkway } from "../lib/index.js" */
/** @import { Attributes, Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
import { h } from "./dom.js";
import { explain } from "./errors.js";
import { nameOf } from "./format.js";
import { icon } from "./icons.js";
import { t } from "./words.js";

const TOAST_MS = 6000;

/**
 * @param {Node} root A document or a shadow root.
 * @param {string} text
 */
function toast(root, text) {
  const element = h("p", {}, text);
  /** @type {Document} */ (root).querySelector(".toasts")?.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/**
 * Runs `action` unless `control` is still busy with the last one, and shows its failure. The
 * control is not disabled, since that would drop the keyboard's focus.
 * @param {Element} control
 * @param {() => unknown} action
 */
export async function attempt(control, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  // The control may be gone by the time that it fails.
  const root = control.getRootNode();
  try {
    await action();
  } catch (error) {
    toast(root, explain(error));
  } finally {
    control.ariaBusy = null;
  }
}

/**
 * The second click of a double click may land on another control, which has just moved there.
 * @param {MouseEvent} event
 */
export function isRepeat(event) {
  return event.detail > 1;
}

/**
 * @param {Attributes} attributes
 * @param {() => unknown} action
 * @param {Child[]} children
 */
export function button(attributes, action, ...children) {
  const element = h("button", { type: "button", ...attributes }, children);
  element.addEventListener("click", (event) => isRepeat(event) || attempt(element, action));
  return element;
}

/**
 * @param {IconName} name
 * @param {string} label
 * @param {() => unknown} action
 */
export function iconButton(name, label, action, kind = "") {
  const attributes = { class: `icon-button ${kind}`, "aria-label": label, title: label };
  return button(attributes, action, icon(name));
}

/**
 * A few controls in a row, with the button that sends them.
 * @param {HTMLElement[]} controls
 * @param {string} label
 * @param {() => unknown} send
 * @param {() => void} [close] For a button beside it, and for Escape.
 */
export function lineForm(controls, label, send, close) {
  const onclick = (/** @type {MouseEvent} */ event) => isRepeat(event) && event.preventDefault();
  const submit = h("button", { class: "button primary", onclick }, label);
  const cancel = close && iconButton("close", t("cancel"), close);
  const form = h("form", { class: "line" }, controls, submit, cancel);
  for (const control of controls) control.dir = "auto";
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(submit, send);
  };
  form.onkeydown = (event) => {
    if (event.key !== "Escape" || event.isComposing || !close) return;
    event.preventDefault();
    close();
  };
  return form;
}

/**
 * @param {"neutral" | "accent" | "good" | "warn" | "bad"} tone
 * @param {Child[]} children
 */
export function pill(tone, ...children) {
  return h("span", { class: `pill ${tone}` }, children);
}

/** @param {Author} author */
export function avatar(author) {
  const initials = nameOf(author)
    .split(/\s+/, 2)
    .map(([first]) => first);
  const attributes = { class: "avatar", "data-role": author.role, "aria-hidden": "true" };
  return h("span", attributes, author.role === "agent" ? icon("agent") : initials.join(""));
}

/** @param {Member[]} members */
export function faces(members) {
  const names = t("hereNow", { names: members.map(nameOf).join(", ") });
  const rest = members.length > 4 && h("span", { class: "avatar" }, `+${members.length - 4}`);
  const attributes = { class: "faces", role: "img", "aria-label": names, title: names };
  return h(
    "span",
    { ...attributes, hidden: !members.length },
    members.slice(0, 4).map(avatar),
    rest,
  );
}

/** @param {Talkway} client */
export function connectionStatus(client) {
  const element = h("span", { class: "connection", role: "status", "aria-label": t("connection") });
  const show = () => {
    element.dataset.status = client.status;
    element.textContent = t(client.status);
  };
  client.on("change", show);
  show();
  return element;
}

/**
 * @param {IconName} name
 * @param {string} title
 * @param {string} text
 */
export function placeholder(name, title, text) {
  return h("div", { class: "placeholder" }, icon(name), h("h2", {}, title), h("p", {}, text));
}

/** @param {import("../lib/index.js").TalkwayError | undefined} error */
export function lockedOut(error) {
  if (!error) return placeholder("lock", t("noTokenTitle"), t("noTokenText"));
  if (error.code === "unauthorized")
    return placeholder("lock", t("expiredTitle"), t("expiredText"));
  if (error.code === "deleted") return placeholder("lock", t("deletedTitle"), t("deletedText"));
  const text = t("problem", { plain: t("refusedText"), technical: error.message });
  return placeholder("lock", t("refusedTitle"), text);
}
