import { useEffect } from "react";

/** By keys such as `/` and `Mod+Shift+z`, where `Mod` is Ctrl or Cmd. Only those with `Mod` work while one types. */
export function useShortcuts(actions: Record<string, () => void>): void {
  useEffect(() => {
    const press = (event: KeyboardEvent) => {
      const hasMod = event.ctrlKey || event.metaKey;
      const name = hasMod ? `Mod+${event.shiftKey ? "Shift+" : ""}${event.key.toLowerCase()}` : event.key;
      const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
      if (!Object.hasOwn(actions, name) || (isTyping && !hasMod) || document.querySelector("dialog[open]"))
        return;
      event.preventDefault();
      actions[name]!();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, [actions]);
}
