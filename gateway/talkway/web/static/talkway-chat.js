// What a site loads to get `<talkway-chat>`.

import { TalkwayChat } from "./element/element.js";

// A site may load this twice, under two addresses.
if (!customElements.get("talkway-chat")) customElements.define("talkway-chat", TalkwayChat);
