import { Icon } from "./icon";

const THEME = "halfpast.theme";
const root = document.documentElement;

/** Applies an earlier choice. Without one the page follows the system. */
export function restoreTheme(): void {
  root.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

function switchTheme(): void {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, next);
  restoreTheme();
}

export function ThemeButton() {
  const label = "Switch between light and dark";
  return (
    <button type="button" class="quiet" onClick={switchTheme} aria-label={label} title={label}>
      <Icon name="theme" />
    </button>
  );
}
