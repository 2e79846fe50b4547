import { iconButton } from "./widgets.js";
import { t } from "./words.js";

const KEY = "talkway:theme";

/** Gives the page the theme that was chosen last. */
export function themeSwitch() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem(KEY) ?? "";
  return iconButton("theme", t("switchTheme"), () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    localStorage.setItem(KEY, root.dataset.theme);
  });
}
