// Light or dark: the system's choice, unless the user has made one here.

import { select } from "./states.js";

const KEY = "grainmesh.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

/** Fires "change" when the colours do. */
export const theme = new EventTarget();

function apply() {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? "";
  theme.dispatchEvent(new Event("change"));
}

system.addEventListener("change", apply);
apply();

export function themePicker() {
  const picker = select("Theme", [
    ["", "Auto theme"],
    ["light", "Light"],
    ["dark", "Dark"],
  ]);
  picker.value = localStorage.getItem(KEY) ?? "";
  picker.addEventListener("change", () => {
    localStorage.setItem(KEY, picker.value);
    apply();
  });
  return picker;
}
