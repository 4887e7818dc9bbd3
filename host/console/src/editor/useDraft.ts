import { useEffect, useState } from "react";

import { type Draft, keepDraft, keptDraft } from "./drafts";

interface History {
  past: Draft[];
  draft: Draft;
  future: Draft[];
  /** Changes in a row with the same one, as keystrokes in a field are, undo as one. */
  gesture?: string;
}

const MOST_UNDONE = 200;

/** What is being edited, with undo. Whatever differs from `saved` is kept in the browser until it is deployed. */
export function useDraft(key: string, saved: Draft) {
  const [{ past, draft, future }, setHistory] = useState<History>(() => ({
    past: [],
    draft: keptDraft(key) ?? saved,
    future: [],
  }));
  const isChanged = draft.yaml !== saved.yaml || draft.name !== saved.name || draft.vars !== undefined;
  useEffect(() => keepDraft(key, isChanged ? draft : undefined), [key, draft, isChanged]);

  const update = (change: (draft: Draft) => Draft, gesture?: string) =>
    setHistory((history) => {
      const draft = change(history.draft);
      if (JSON.stringify(draft) === JSON.stringify(history.draft)) return history;
      const past =
        gesture && gesture === history.gesture
          ? history.past
          : [...history.past, history.draft].slice(-MOST_UNDONE);
      return { past, draft, future: [], gesture };
    });
  const undo = () =>
    setHistory((it) =>
      it.past.length === 0
        ? it
        : { past: it.past.slice(0, -1), draft: it.past.at(-1)!, future: [it.draft, ...it.future] },
    );
  const redo = () =>
    setHistory((it) =>
      it.future.length === 0
        ? it
        : { past: [...it.past, it.draft], draft: it.future[0]!, future: it.future.slice(1) },
    );
  const edit: Edit = (change, gesture, vars) =>
    update(
      (draft) => ({ ...draft, yaml: change(draft.yaml), ...(vars && { vars: { ...draft.vars, ...vars } }) }),
      gesture,
    );

  return { draft, isChanged, update, edit, undo, redo, canUndo: past.length > 0, canRedo: future.length > 0 };
}

export type Edit = (change: (yaml: string) => string, gesture?: string, vars?: Draft["vars"]) => void;
