import { svg } from "./dom.js";

/** Strokes on a grid of 20 by 20. */
const PATHS = {
  agent: "M10 3c.6 4.2 2.8 6.4 7 7-4.2.6-6.4 2.8-7 7-.6-4.2-2.8-6.4-7-7 4.2-.6 6.4-2.8 7-7z",
  alert: "M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.3v.1",
  attach: "M14 7v6a4 4 0 01-8 0V5.7a2.7 2.7 0 015.4 0V13a1.4 1.4 0 01-2.8 0V7",
  back: "M12 5.5L7.5 10l4.5 4.5",
  bell: "M4 14h12l-1.5-2.5V8a4.5 4.5 0 00-9 0v3.5zM8.5 16.5h3",
  chat: "M5 4h10a2 2 0 012 2v6a2 2 0 01-2 2H9l-4 3v-3a2 2 0 01-2-2V6a2 2 0 012-2z",
  check: "M4.5 10.5l3.5 3.5 7.5-8",
  clock: "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6.5V10l2.5 1.5",
  close: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  compact: "M4 10h12M7 3.5l3 3 3-3M7 16.5l3-3 3 3",
  edit: "M4 16l.8-3.6 8.4-8.4 2.8 2.8-8.4 8.4zM11.5 5.7l2.8 2.8",
  eye: "M2.5 10c4-6.6 11-6.6 15 0-4 6.6-11 6.6-15 0zM10 8a2 2 0 100 4 2 2 0 000-4z",
  file: "M5 3h6l4 4v10H5zM11 3v4h4",
  forward: "M8 5.5l4.5 4.5L8 14.5",
  inbox: "M3 11l2.5-7h9l2.5 7v5H3zM3 11h4l1 2h4l1-2h4",
  links: "M6 3a2 2 0 100 4 2 2 0 000-4zM14 13a2 2 0 100 4 2 2 0 000-4zM6 7v4a4 4 0 004 4h2",
  list: "M4 5.5h12M4 10h12M4 14.5h8",
  lock: "M5 9h10v7.5H5zM7 9V6.5a3 3 0 016 0V9",
  more: "M4.5 9.4v1.2M10 9.4v1.2M15.5 9.4v1.2M3.9 10h1.2M9.4 10h1.2M14.9 10h1.2",
  person: "M10 3.5a3 3 0 100 6 3 3 0 000-6zM4 17c.6-6 11.4-6 12 0",
  plus: "M10 4v12M4 10h12",
  redo: "M16 10a6 6 0 11-2-4.5L16 7.5M16 3.5v4h-4",
  send: "M10 16V4.5M5 9l5-5 5 5",
  stop: "M6 6h8v8H6z",
  swap: "M4 7h12M13 4l3 3-3 3M16 13H4M7 10l-3 3 3 3",
  theme: "M10 3a7 7 0 100 14 7 7 0 000-14zM10 3v14M10 7h6M10 10h7M10 13h6",
  thumbDown:
    "M3 3.5h3V11H3zM6 11l3.5 6c2 0 2.3-2 1.5-4.5h4.5c1 0 1.7-.9 1.5-1.9l-1.3-5.9c-.2-.7-.8-1.2-1.5-1.2H6",
  thumbUp:
    "M3 16.5h3V9H3zM6 9l3.5-6c2 0 2.3 2 1.5 4.5h4.5c1 0 1.7.9 1.5 1.9l-1.3 5.9c-.2.7-.8 1.2-1.5 1.2H6",
  tool: "M7 6l-4 4 4 4M13 6l4 4-4 4",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}
