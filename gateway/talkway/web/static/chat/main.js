/** @import { Author, Talkway } from "../lib/index.js" */
import { newId } from "../lib/index.js";
import { Composer } from "../shared/composer.js";
import { h, patch, perFrame, row } from "../shared/dom.js";
import { Log } from "../shared/log.js";
import { Markdown } from "../shared/markdown.js";
import { connect, fragment, signedIn } from "../shared/session.js";
import { Unsent } from "../shared/unsent.js";
import { connectionStatus, faces, lockedOut, placeholder, themeSwitch } from "../shared/widgets.js";

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const heading = /** @type {HTMLElement} */ (document.querySelector("h1"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const people = header.appendChild(h("span"));
header.append(themeSwitch());

const client = connect();
if (client) heading.after(connectionStatus(client));
const actor = client && (await signedIn(client));
if (client && actor) open(client, actor);
else main.append(lockedOut(client?.error));

/**
 * The link's conversation, or else one that this browser keeps for this person.
 * @param {Author} actor
 */
function conversationId(actor) {
  const named = fragment().get("conversation");
  if (named) return named;
  const key = `talkway:conversation:${JSON.stringify([location.pathname, actor.id])}`;
  const id = localStorage.getItem(key) ?? newId();
  localStorage.setItem(key, id);
  return id;
}

/**
 * @param {Talkway} client
 * @param {Author} actor
 */
function open(client, actor) {
  const conversation = client.conversation(conversationId(actor));
  const presence = client.presence(conversation.id);
  const redraw = perFrame(draw);
  const unsent = new Unsent(conversation, actor.id, redraw);
  const composer = new Composer({
    client,
    conversation,
    presence,
    onSend(content, supersedes) {
      unsent.send({ type: "send-message", content, supersedes });
      log.showNewest();
    },
  });
  const log = new Log({
    client,
    conversation,
    unsent,
    markdown: new Markdown(client),
    edit: (message) => composer.edit(message),
    empty: () =>
      placeholder(
        "agent",
        "How can we help?",
        "Ask anything. You can leave and come back: the conversation is kept.",
      ),
  });

  function draw() {
    const { error, state } = conversation;
    document.title = heading.textContent = state.title ?? "Chat";
    const others = presence.members.filter((member) => member.id !== actor.id);
    patch(people, [row("faces", [presence.members], () => faces(others))]);
    patch(main, [
      error ? row("locked", [], () => lockedOut(error)) : row("log", [], () => log.element),
      !error && actor.role !== "viewer" && row("composer", [], () => composer.element),
    ]);
    log.draw();
    composer.draw();
  }

  for (const source of [client, conversation, presence]) source.on("change", redraw);
  addEventListener("hashchange", () => location.reload());
  draw();
  // On a phone this would raise the keyboard over the conversation.
  if (matchMedia("(pointer: fine)").matches) composer.input.focus();
}
