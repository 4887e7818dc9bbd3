/** Work that is not deployed yet, as the browser keeps it. */

import type { Api } from "../api/types";

export interface Draft {
  name: string;
  yaml: string;
  /** The revision that it is a change of. A new topology has none. */
  revision?: number;
  /** New values for some of the variables that the topology was submitted with. */
  vars?: Record<string, string>;
}

const FORMAT = 1;

export function newDraftId(): string {
  return Date.now().toString(36);
}

export function keyOfNew(user: string, id = ""): string {
  return `draft ${user} new ${id}`;
}

/** With its time of creation, so that a later topology of the same name does not get it. */
export function keyOfChange(user: string, { owner, name, created }: Api["Summary"]): string {
  return `draft ${user} ${owner}/${name} ${created}`;
}

export function keptDraft(key: string): Draft | undefined {
  try {
    const { format, draft } = JSON.parse(localStorage.getItem(key) ?? "");
    return format === FORMAT && typeof draft.yaml === "string" ? draft : undefined;
  } catch {
    return undefined;
  }
}

export function keepDraft(key: string, draft: Draft | undefined): void {
  try {
    if (draft) localStorage.setItem(key, JSON.stringify({ format: FORMAT, draft }));
    else localStorage.removeItem(key);
  } catch {
    // The browser has no room, or allows no storage. Editing goes on without.
  }
}

/** Those of topologies that do not exist yet, the newest first. */
export function newDraftsOf(user: string): { id: string; name: string }[] {
  const prefix = keyOfNew(user);
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
    return keys
      .sort()
      .reverse()
      .flatMap((key) => {
        const draft = keptDraft(key);
        return draft ? [{ id: key.slice(prefix.length), name: draft.name }] : [];
      });
  } catch {
    return [];
  }
}
