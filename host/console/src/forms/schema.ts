/** As much of JSON Schema as connectors and plugins use. */

import { type Value, isSettings } from "../topology/value";

export interface Schema {
  type?: string | string[];
  description?: string;
  format?: string;
  /** With this and a colon before it, the value is a path. */
  "x-file-scheme"?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
}

/** The forms that a value may take. */
export interface Shapes {
  /** Those that it may be one of. */
  words: string[];
  isSwitch: boolean;
  /** Any text or number. */
  scalar?: Schema;
  /** That of an item. */
  list?: Schema;
  object?: Schema;
  /** That of an entry's value. */
  map?: Schema;
}

function alternatives(schema: Schema): Schema[] {
  return (schema.anyOf ?? schema.oneOf)?.flatMap(alternatives) ?? [schema];
}

export function shapesOf(schema: Schema): Shapes {
  const shapes: Shapes = { words: [], isSwitch: false };
  for (const choice of alternatives(schema)) {
    const [types, words] = [
      [choice.type ?? []].flat(),
      choice.enum ?? (choice.const === undefined ? undefined : [choice.const]),
    ];
    shapes.words.push(...(words ?? []).filter((word) => word !== null).map(String));
    shapes.isSwitch ||= types.includes("boolean");
    if (!words && types.some((type) => ["string", "number", "integer"].includes(type)))
      shapes.scalar ??= choice;
    if (types.includes("array")) shapes.list ??= choice.items ?? {};
    if (types.includes("object") && choice.properties) shapes.object ??= choice;
    else if (types.includes("object"))
      shapes.map ??= typeof choice.additionalProperties === "object" ? choice.additionalProperties : {};
  }
  return shapes;
}

/** What the short form stands for, as a field's `type` or a plugin's `use`. */
function mainSettingOf({ object }: Shapes): string | undefined {
  return object?.required?.length === 1 ? object.required[0] : undefined;
}

/** `csv` becomes `{ csv: {} }`, and `float` becomes `{ type: float }`. What has no long form stays. */
export function longFormOf(value: Value | undefined, shapes: Shapes): Value | undefined {
  if (!value) return value;
  if (typeof value === "string" && Object.hasOwn(shapes.object?.properties ?? {}, value))
    return { [value]: {} };
  const main = mainSettingOf(shapes);
  return main ? { [main]: value } : value;
}

export function shortFormOf(value: Value | undefined, shapes: Shapes): Value | undefined {
  if (!isSettings(value)) return value;
  const main = shapes.scalar || shapes.words.length > 0 ? mainSettingOf(shapes) : undefined;
  return shapes.words.find((word) => Object.hasOwn(value, word)) ?? (main && value[main]);
}

/** The properties of all, but for some. */
export function joined(schemas: unknown[], without: string[] = []): Schema {
  const all = schemas.map((schema) => (schema ?? {}) as Schema);
  const properties = all
    .flatMap((schema) => Object.entries(schema.properties ?? {}))
    .filter(([name]) => !without.includes(name));
  return {
    type: "object",
    properties: Object.fromEntries(properties),
    required: all.flatMap((schema) => schema.required ?? []),
  };
}

const SHOWN_AT_FIRST = 6;

/** A database is seldom read without these, though they come late in its schema. */
const USUAL_ANYWHERE = ["table", "token", "poll"];

/** Those that most people set: the first few, but no variants such as `threshold_above`. */
export function usualProperties({ properties = {}, required = [] }: Schema, most = SHOWN_AT_FIRST): string[] {
  const names = Object.keys(properties);
  const isVariant = (name: string) => names.some((other) => name.startsWith(`${other}_`));
  const first = names.filter((name) => !isVariant(name)).slice(0, most);
  // Neither is of use without the other.
  if (first.includes("username") && names.includes("password")) first.push("password");
  return [...new Set([...required, ...first, ...USUAL_ANYWHERE.filter((name) => names.includes(name))])];
}
