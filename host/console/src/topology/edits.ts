/** What can be done to a topology in the editor, each as a change of its text. */

import { storedPlaces, withPlaces } from "./layout";
import { type Input, type Part, isMapOfInputs, partsOf } from "./model";
import { edit, read, renameKey } from "./text";
import { type Path, type Settings, type Value, isSettings, listOf, valueAt, withValue } from "./value";

function partsIn(text: string): Part[] {
  return partsOf(read(text), [], undefined);
}

function withInputs(text: string, path: Path, inputs: Value[]): string {
  const [only, ...others] = inputs;
  return edit(text, path, others.length > 0 || isSettings(only) ? inputs : only);
}

export function canRead(reader: Part, from: Part): boolean {
  return (
    reader.kind !== "source" &&
    reader !== from &&
    reader.path !== undefined &&
    !isMapOfInputs(reader.settings.from)
  );
}

export function connect(text: string, stream: string, reader: Part): string {
  const isNew = reader.inputs.every((input) => input.stream !== stream);
  return isNew && reader.path
    ? withInputs(text, [...reader.path, "from"], [...listOf(reader.settings.from), stream])
    : text;
}

export function disconnect(text: string, { path }: Input): string {
  if (!path) return text;
  if (typeof path.at(-1) !== "number") return edit(text, path, undefined);
  const list = path.slice(0, -1);
  return withInputs(text, list, listOf(withValue(valueAt(read(text), list), path.slice(-1), undefined)));
}

/** Gives a wire these settings, in the short form if `node` is the only one. */
export function rewire(text: string, { path }: Input, settings: Settings): string {
  return path ? edit(text, path, Object.keys(settings).length === 1 ? settings.node : settings) : text;
}

export function longForm({ written }: Input): Settings {
  return isSettings(written) ? written : { node: written };
}

export function removePart(text: string, { name, path }: Part): string {
  if (!path) return text;
  // From the last, so that the places of the others in their lists stay right.
  const wires = partsIn(text)
    .flatMap((part) => part.inputs)
    .filter((input) => input.from === name)
    .reverse();
  const places = storedPlaces(text);
  places.delete(name);
  const unwired = wires.reduce((text, { id }) => {
    const input = partsIn(text)
      .flatMap((part) => part.inputs)
      .find((it) => it.id === id);
    return input ? disconnect(text, input) : text;
  }, text);
  return withPlaces(edit(unwired, path, undefined), places);
}

export function renamePart(text: string, { name, path }: Part, newName: string): string {
  if (!path) return text;
  const wires = partsIn(text)
    .flatMap((part) => part.inputs)
    .filter((input) => input.from === name);
  const rewired = wires.reduce((text, input) => {
    const place = isSettings(input.written) ? [...input.path!, "node"] : input.path!;
    return edit(text, place, newName + input.stream.slice(name.length));
  }, text);
  const places = new Map(
    [...storedPlaces(text)].map(([other, place]) => [other === name ? newName : other, place]),
  );
  return withPlaces(renameKey(rewired, path, newName), places);
}

/** For a preview: every branch ends on a screen, whether or not it has a sink yet. */
export function withEveryBranchShown(text: string): string {
  const parts = partsIn(text);
  const isRead = ({ name }: Part, readers: Part[]) =>
    readers.some(({ inputs }) => inputs.some((input) => input.from === name));
  const unread = parts.filter((part) => part.kind === "sink" && !isRead(part, parts));
  const kept = parts.filter((part) => !unread.includes(part));
  const withoutSinks = unread.reduce((text, part) => edit(text, part.path!, undefined), text);
  const ends = kept.filter((part) => part.kind !== "sink" && !isRead(part, kept));
  return ends.reduce(
    (text, { name }) => edit(text, ["sinks", `${name} shown`], { from: name, file: "-" }),
    withoutSinks,
  );
}
