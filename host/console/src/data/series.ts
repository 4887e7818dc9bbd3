import type { Api, Row } from "../api/types";
import type { Reading } from "./recent";

/** As many as there are colours. */
export const MOST_KEYS = 8;

/** For all the keys that are shown together. */
const MOST_POINTS = 2000;

interface Point {
  x: number;
  y: number;
  isSignal: boolean;
}

export interface Series {
  key: string;
  points: Point[];
}

/** What the built-in detectors add. */
export function isSignalField({ name, type }: Api["Field"]): boolean {
  return type !== "float" && /^(cusum|shewhart|alarm|signal)$|_(signal|alarm)$/.test(name);
}

export function isNumeric({ type }: Api["Field"]): boolean {
  return type === "float" || type === "int";
}

function isRaised(value: unknown): boolean {
  return Boolean(value) && value !== "cleared";
}

export function cellText(value: unknown): string {
  return value === null || value === undefined ? "" : String(value);
}

export function numberIn(row: Row, field: string): number {
  return row[field] === null ? NaN : Number(row[field]);
}

export function keyOf(row: Row, key: string[]): string {
  return key.flatMap((field) => (Object.hasOwn(row, field) ? [cellText(row[field])] : [])).join(" · ");
}

export function keysIn(readings: Reading[], key: string[]): string[] {
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  return [...new Set(readings.map(({ row }) => keyOf(row, key)))].sort(compare);
}

/** A file without a `time` gives all its rows the same one. They are then shown in their order. */
export function hasTimes(readings: Reading[]): boolean {
  return new Set(readings.map(({ time }) => time)).size > Math.min(1, readings.length / 2);
}

export function seriesOf(
  readings: Reading[],
  key: string[],
  shown: string[],
  field: string,
  signals: string[],
  byTime = hasTimes(readings),
): Series[] {
  const byKey = new Map(shown.map((key) => [key, [] as Point[]]));
  readings.forEach(({ row, time }, number) => {
    const point = {
      x: byTime ? time : number,
      y: numberIn(row, field),
      isSignal: signals.some((it) => isRaised(row[it])),
    };
    if (Number.isFinite(point.x) && Number.isFinite(point.y)) byKey.get(keyOf(row, key))?.push(point);
  });
  const each = Math.floor(MOST_POINTS / shown.length);
  return [...byKey].map(([key, points]) => ({ key, points: points.slice(-each).sort((a, b) => a.x - b.x) }));
}

export function extent(values: number[]): [number, number] {
  return values.reduce(
    ([least, most], it) => [Math.min(least, it), Math.max(most, it)],
    [Infinity, -Infinity],
  );
}
