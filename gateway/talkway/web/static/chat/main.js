import { h } from "../shared/dom.js";
import { connect, fragment } from "../shared/session.js";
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
    onSwitch(conversation) {
      // A link that named none goes on opening whichever this browser had last.
      if (fragment().has("conversation"))
        location.hash = `${new URLSearchParams({ conversation })}`;
    },
    onDraw: () => (document.title = heading.textContent),
  });
  addEventListener("hashchange", () => fragment().has("token") || chat.route());
  chat.focus();
} else {
  body.append(lockedOut(undefined));
}
