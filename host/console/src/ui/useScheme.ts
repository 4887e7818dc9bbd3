import { store, useStore } from "../store";

const dark = matchMedia("(prefers-color-scheme: dark)");
const scheme = store(dark.matches ? "dark" : "light");
dark.addEventListener("change", () => scheme.set(dark.matches ? "dark" : "light"));

/** For what is drawn on a canvas, which styles do not reach. */
export function useScheme(): string {
  return useStore(scheme);
}
