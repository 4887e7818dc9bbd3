/** Which keys a picture shows, and in which colours. */

import { Choice } from "../ui/controls";
import { MOST_KEYS } from "./series";

const KEYS_LISTED = 500;

interface ChoiceProps {
  keys: string[];
  value: string | undefined;
  /** A picture has room for only a few, unlike a table. */
  isDrawn: boolean;
  onChange(key: string): void;
}

export function KeyChoice({ keys, value, isDrawn, onChange }: ChoiceProps) {
  if (keys.length < 2 && !value) return null;
  return (
    <Choice
      label="Key"
      {...{ value, onChange }}
      none={keys.length > MOST_KEYS && isDrawn ? `first ${MOST_KEYS} of ${keys.length}` : "all"}
      options={keys.slice(0, KEYS_LISTED).filter(Boolean)}
    />
  );
}

/** The items of a legend. */
export function KeyColours({ shown, unnamed }: { shown: string[]; unnamed?: string }) {
  return shown.map((key, at) => (
    <li key={key}>
      <i className={`series-${at}`} /> {key.slice(0, 40) || unnamed}
    </li>
  ));
}
