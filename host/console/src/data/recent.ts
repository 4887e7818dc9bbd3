import type { Api, Row } from "../api/types";

export interface Reading {
  row: Row;
  /** In seconds since 1970. */
  time: number;
}

export const MOST_ROWS = 20_000;
const MOST_CHARACTERS = 4 << 20;

/** `Date` stops at milliseconds, and a vibration sensor does not. */
function secondsOf(time: string): number {
  return Date.parse(time) / 1000 + Number(`0.000${/\.\d{3}(\d+)/.exec(time)?.[1] ?? ""}`);
}

export function readingsOf({ rows, times }: Pick<Api["Tapped"], "rows" | "times">): Reading[] {
  return rows.map((row, at) => ({ row: (row ?? {}) as Row, time: secondsOf(times[at] ?? "") }));
}

/** The latest rows of a stream, in bounded memory. */
export class Recent {
  #events: { readings: Reading[]; characters: number }[] = [];
  #rows = 0;
  #characters = 0;

  add(tapped: Pick<Api["Tapped"], "rows" | "times">, characters: number): void {
    if (tapped.rows.length === 0) return;
    this.#events.push({ readings: readingsOf(tapped), characters });
    this.#rows += tapped.rows.length;
    this.#characters += characters;
    while (this.#events.length > 1) {
      const oldest = this.#events[0]!;
      if (this.#rows - oldest.readings.length < MOST_ROWS && this.#characters <= MOST_CHARACTERS) break;
      this.#events.shift();
      this.#rows -= oldest.readings.length;
      this.#characters -= oldest.characters;
    }
  }

  all(): Reading[] {
    return this.#events.flatMap((event) => event.readings).slice(-MOST_ROWS);
  }
}
