/** Every scalar is the text that was written, so `0710` and 64-bit ids stay as they are. */
export type Value = string | Value[] | Settings;
export type Settings = { [name: string]: Value };
export type Path = readonly (string | number)[];

export function isSettings(value: Value | undefined): value is Settings {
  return typeof value === "object" && !Array.isArray(value);
}

export function valueAt(value: Value | undefined, path: Path): Value | undefined {
  return path.reduce<Value | undefined>(
    (inner, step) =>
      typeof inner === "object" && Object.hasOwn(inner, step) ? (inner as Settings)[step] : undefined,
    value,
  );
}

export function settingsAt(value: Value | undefined, path: Path = []): Settings {
  const found = valueAt(value, path);
  return isSettings(found) ? found : {};
}

export function textAt(value: Value | undefined, path: Path = []): string {
  const found = valueAt(value, path);
  return typeof found === "string" ? found : "";
}

/** One item may stand for a list of one. */
export function listOf(value: Value | undefined): Value[] {
  return Array.isArray(value) ? value : value ? [value] : [];
}

export function isEmpty(value: Value | undefined): boolean {
  return !value || Object.keys(value).length === 0;
}

/** A copy with `inner` at `path`, or with nothing there. */
export function withValue(value: Value | undefined, path: Path, inner: Value | undefined): Value | undefined {
  const [step, ...rest] = path;
  if (step === undefined) return inner;
  const changed = withValue(valueAt(value, [step]), rest, inner);
  if (Array.isArray(value) && typeof step === "number")
    return value.toSpliced(step, 1, ...(changed === undefined ? [] : [changed]));
  const entries = Object.entries({ ...settingsAt(value), [step]: changed });
  return Object.fromEntries(entries.filter((entry): entry is [string, Value] => entry[1] !== undefined));
}

/** `a:` and `a: {}` say the same. */
export function isSame(a: Value | undefined, b: Value | undefined): boolean {
  const plain = (value: Value | undefined) =>
    JSON.stringify(value ?? "", (_, it: Value) => (isSettings(it) && isEmpty(it) ? "" : it));
  return plain(a) === plain(b);
}
