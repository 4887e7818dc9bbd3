import { useState } from "react";

/** The query's text, which this browser keeps for each user. */
export function useKeptText(user: string): [string, (text: string) => void] {
  const key = `query ${user}`;
  const [text, setText] = useState(() => {
    try {
      return localStorage.getItem(key) ?? "";
    } catch {
      return "";
    }
  });
  const keep = (text: string) => {
    setText(text);
    try {
      localStorage.setItem(key, text);
    } catch {
      // The browser has no room, or allows no storage. Typing goes on without.
    }
  };
  return [text, keep];
}
