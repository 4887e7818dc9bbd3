import { store } from "./store";

function stepsOf(hash: string): string[] {
  try {
    return hash.replace(/^#\/?/, "").split("/").filter(Boolean).map(decodeURIComponent);
  } catch {
    return [];
  }
}

/** The steps after `#/`. */
export const route = store(stepsOf(location.hash));
addEventListener("hashchange", () => route.set(stepsOf(location.hash)));

export function link(...steps: string[]): string {
  return `#/${steps.map(encodeURIComponent).join("/")}`;
}

export function go(...steps: string[]): void {
  location.hash = link(...steps);
}
