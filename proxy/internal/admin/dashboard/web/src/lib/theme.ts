import { createPersistentStore } from "./store";

const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";

/** "light" or "dark": the system preference, unless the user has overridden it. */
export const theme = createPersistentStore(localStorage, "tidegate-theme", preferred);

theme.subscribe((value) => {
  document.documentElement.dataset.theme = value;
});

/** Returns the current value of the CSS variable --name. */
export function getColor(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
