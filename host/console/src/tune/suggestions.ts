/** Values to begin a sweep with. */

import { type Schema, shapesOf } from "../forms/schema";

const FACTORS = [0.5, 0.75, 1, 1.5, 2];
const FROM_ZERO = [0, 0.1, 0.5, 1, 2];
const AMOUNT = /^(-?\d*\.?\d+(?:e-?\d+)?)([a-z]*)$/;
const SMALLER_UNIT: Record<string, [string, number]> = {
  d: ["h", 24],
  h: ["m", 60],
  m: ["s", 60],
  s: ["ms", 1000],
};

/** A number, or a length of time in one unit. */
export function isAmount(text: string): boolean {
  return AMOUNT.test(text);
}

function isAllowed(number: number, schema: Schema): boolean {
  return (
    number >= (schema.minimum ?? -Infinity) &&
    number <= (schema.maximum ?? Infinity) &&
    number > (schema.exclusiveMinimum ?? -Infinity) &&
    number < (schema.exclusiveMaximum ?? Infinity)
  );
}

function duration(count: number, unit: string): string {
  const smaller = SMALLER_UNIT[unit];
  return Number.isInteger(count) || !smaller
    ? `${Math.ceil(count)}${unit}`
    : `${Math.round(count * smaller[1])}${smaller[0]}`;
}

export function valuesAround(current: string, schema: Schema): string[] {
  const { scalar = {}, words, isSwitch } = shapesOf(schema);
  const [, digits, unit] = AMOUNT.exec(current) ?? [];
  if (!digits) {
    const choices = [...words, ...(isSwitch ? ["true", "false"] : [])];
    return choices.length > 0 ? choices : [current].filter((it) => it && !it.includes("${"));
  }
  const [amount, isWhole] = [Number(digits), [scalar.type].flat().includes("integer")];
  const near = amount === 0 ? FROM_ZERO : FACTORS.map((it) => it * amount).sort((a, b) => a - b);
  const spelled = near.flatMap((exact) => {
    if (exact === amount) return current;
    if (unit) return duration(exact, unit);
    const number = isWhole ? Math.round(exact) : Number(exact.toPrecision(3));
    return isAllowed(number, scalar) ? String(number) : [];
  });
  return [...new Set(spelled)];
}
