import { h } from "../shared/dom.js";
import { connect, fragment, linkedSeq, linkTo } from "../shared/session.js";
import { themeSwitch } from "../shared/theme.js";
import { lockedOut } from "../shared/widgets.js";
import { Chat } from "./chat.js";

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const heading = /** @type {HTMLElement} */ (document.querySelector("h1"));
const body = /** @type {HTMLElement} */ (document.querySelector("main"));
const tools = h("div", { class: "bar" });
header.append(tools, themeSwitch());

const client = connect();
if (client) {
  const chat = new Chat(client, {
    heading,
    tools,
    body,
    named: () => fragment().get("conversation"),
    namedSeq: linkedSeq,
    onSwitch(conversation, seq) {
      // A link that named none goes on opening whichever this browser had last, but for a hit.
      if (seq || fragment().has("conversation")) location.hash = linkTo(conversation, seq);
    },
    onDraw: () => (document.title = heading.textContent),
  });
  addEventListener("hashchange", () => fragment().has("token") || chat.route());
  chat.focus();
} else {
  body.append(lockedOut(undefined));
}
