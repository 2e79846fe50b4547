/** @import { Author, Listing, Talkway } from "../lib/index.js" */
import { h, patch, perFrame, row } from "../shared/dom.js";
import { nameOf, number } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { Markdown } from "../shared/markdown.js";
import { connect, fragment, linkedSeq, linkTo, signedIn } from "../shared/session.js";
import { themeSwitch } from "../shared/theme.js";
import { avatar, button, connectionStatus, lockedOut, placeholder } from "../shared/widgets.js";
import { ConversationList } from "./conversations.js";
import { InboxPane } from "./inbox.js";
import "./words.js";
import { Workspace } from "./workspace.js";

/** A narrow window shows one of these at a time. */
const PANES = /** @type {const} */ ([
  ["list", "list", "Conversations"],
  ["workspace", "chat", "Current"],
  ["inbox", "inbox", "Inbox"],
]);

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

const client = connect();
if (client) header.append(connectionStatus(client));
header.append(themeSwitch());
const actor = client && (await signedIn(client));
if (client && actor) open(client, actor);
else main.append(lockedOut(client?.error));

/**
 * @param {Talkway} client
 * @param {Author} actor
 */
function open(client, actor) {
  const inbox = client.inbox();
  const markdown = new Markdown(client);
  const redraw = perFrame(draw);
  const list = new ConversationList(client, inbox, redraw);
  const inboxPane = new InboxPane({ client, inbox, visit, answer }, redraw);
  /** @type {Workspace | undefined} */
  let workspace;
  /** @type {Listing | undefined} Keeps the open conversation's overview in the inbox. */
  let opened;

  const badge = h("span", { class: "count" });
  const switches = PANES.map(([pane, name, label]) =>
    button({ "data-pane": pane }, () => show(pane), icon(name), label, pane === "inbox" && badge),
  );
  const switcher = h("nav", { class: "switcher", "aria-label": "Panes" }, switches);
  const toBox = button(
    {},
    () => (show("workspace"), workspace?.focus()),
    "Skip to the message box",
  );
  const toInbox = button({}, () => (show("inbox"), inboxPane.focus()), "Skip to the inbox");
  const skips = h("div", { class: "skips" }, toBox, toInbox);

  /** @param {(typeof PANES)[number][0]} pane */
  function show(pane) {
    main.dataset.pane = pane;
    for (const each of switches) each.ariaPressed = `${each.dataset.pane === pane}`;
  }

  function route() {
    const id = fragment().get("conversation");
    if (id !== workspace?.id && client.status !== "closed") {
      workspace?.close();
      opened?.close();
      opened = id ? inbox.list({ id }) : undefined;
      workspace = id ? new Workspace(client, id, inbox, markdown) : undefined;
    }
    show(id ? "workspace" : "inbox");
    workspace?.openAt(linkedSeq());
    redraw();
  }

  /** @param {string} id */
  function visit(id) {
    location.hash = linkTo(id);
    route();
    draw();
  }

  /** @param {string} id */
  function answer(id) {
    visit(id);
    workspace?.answer();
  }

  function draw() {
    const { error } = inbox;
    skips.hidden = Boolean(error);
    toBox.hidden = !workspace;
    if (error) {
      // An open conversation says why itself, above what the operator has not sent.
      show("workspace");
      const { element = lockedOut(error) } = workspace ?? {};
      return patch(main, [row(workspace ? "workspace" : "locked", [workspace], () => element)]);
    }
    list.draw(workspace?.id);
    inboxPane.draw(workspace?.id);
    patch(main, [
      row("list", [], () => list.element),
      row("workspace", [workspace], () => workspace?.element ?? nothingOpen()),
      row("inbox", [], () => inboxPane.element),
      row("switcher", [], () => switcher),
    ]);
  }

  // Not in `draw`: a background tab draws late, and its title is all that an operator sees.
  inbox.on("change", () => {
    const { waiting } = inbox.counts;
    badge.textContent = waiting ? number(waiting) : "";
    document.title = `${waiting ? `(${number(waiting)}) ` : ""}Talkway console`;
    redraw();
  });
  for (const source of [client, client.outbox]) source.on("change", redraw);
  addEventListener("hashchange", route);
  // A link to the conversation that is open already changes no fragment.
  main.addEventListener("click", ({ target }) => {
    const link = /** @type {Element} */ (target).closest("a[href^='#']");
    if (link?.getAttribute("href") === location.hash) route();
  });
  header.prepend(skips);
  // With a link for the wrong tenant, the console would only look empty.
  const me = client.tenant ? `${nameOf(actor)} · ${client.tenant}` : nameOf(actor);
  header.append(h("span", { class: "me", title: me }, avatar(actor), h("span", {}, me)));
  route();
}

function nothingOpen() {
  const text = "Pick one to follow it live, leave a note or take over.";
  return h("section", { class: "workspace" }, placeholder("chat", "No conversation is open", text));
}
