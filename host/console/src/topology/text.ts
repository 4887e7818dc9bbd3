/** Reads YAML, and changes it in place: all that a change does not touch stays as it was written. */

import {
  type Document,
  type Node,
  type Pair,
  type YAMLMap,
  isMap,
  isNode,
  isScalar,
  isSeq,
  parseDocument,
} from "yaml";

import { type Path, type Value, isEmpty, isSame, isSettings, valueAt, withValue } from "./value";

/** New maps get a line for each entry down to a part's own settings, and are written in braces below that. */
const DEEPEST_BLOCK = 2;

function parse(text: string): Document {
  return parseDocument(text, { schema: "failsafe", merge: true, logLevel: "silent" });
}

/** Undefined if it is not YAML. */
export function read(text: string): Value | undefined {
  try {
    const document = parse(text);
    return document.errors.length > 0
      ? undefined
      : (document.toJS({ reviver: (_, value) => value ?? "" }) ?? "");
  } catch {
    return undefined;
  }
}

export function inline(value: Value): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (isSettings(value)) {
    const entries = Object.entries(value).map(([name, inner]) => `${inline(name)}: ${inline(inner)}`);
    return entries.length > 0 ? `{ ${entries.join(", ")} }` : "{}";
  }
  const isPlain = /^([\w./]|-[\d.])([\w ./+<>=()*-]*[\w./)*])?$/.test(value) && !/^null$/i.test(value);
  return isPlain ? value : JSON.stringify(value);
}

/** What follows a key's colon. `indent` is the key's. */
function afterColon(value: Value, depth: number, indent: string): string {
  if (!isSettings(value) || isEmpty(value) || depth > DEEPEST_BLOCK) return ` ${inline(value)}`;
  return Object.entries(value)
    .map(([name, inner]) => `\n${entry(name, inner, depth + 1, `${indent}  `)}`)
    .join("");
}

function entry(name: string, value: Value, depth: number, indent: string): string {
  return `${indent}${inline(name)}:${afterColon(value, depth, indent)}`;
}

class Source {
  readonly root: unknown;

  constructor(readonly text: string) {
    this.root = parse(text).contents;
  }

  /** As far down `path` as there is something, with the entry whose value that is. */
  find(path: Path): { node: unknown; pair?: Pair; parent?: unknown; depth: number } {
    let found: ReturnType<Source["find"]> = { node: this.root, depth: 0 };
    for (const step of path) {
      const { node: parent, depth } = found;
      const pair = isMap(parent)
        ? parent.items.find(({ key }) => isScalar(key) && key.value === step)
        : undefined;
      const item = isSeq(parent) && typeof step === "number" ? parent.items[step] : undefined;
      if (!pair && !item) break;
      found = { node: pair ? pair.value : item, pair, parent, depth: depth + 1 };
    }
    return found;
  }

  start = (node: unknown) => (node as Node).range![0];
  lineStart = (at: number) => this.text.lastIndexOf("\n", at - 1) + 1;
  lineEnd = (at: number) => `${this.text}\n`.indexOf("\n", at);
  indentOf = ({ key }: Pair) => " ".repeat(this.start(key) - this.lineStart(this.start(key)));
  colonEnd = ({ key }: Pair) => this.text.indexOf(":", (key as Node).range![1]) + 1;
  isBlank = (node: unknown) => !isNode(node) || node.range![0] === node.range![1];
  isBlock = (node: unknown) => (isMap(node) || isSeq(node)) && !node.flow;

  /** Before any comment and line break after it. */
  end(node: unknown, pair?: Pair): number {
    if (pair && this.isBlank(node)) return this.colonEnd(pair);
    if (isMap(node) && !node.flow) return this.end(node.items.at(-1)!.value, node.items.at(-1));
    if (isSeq(node) && !node.flow) return this.end(node.items.at(-1));
    return this.text.slice(0, (node as Node).range![1]).trimEnd().length;
  }

  splice(from: number, to: number, inserted: string): string {
    return this.text.slice(0, from) + inserted + this.text.slice(to);
  }

  insert(map: YAMLMap, name: string, value: Value, depth: number): string {
    const last = map.items.at(-1)!;
    const end = this.end(last.value, last);
    if (map.flow) return this.splice(end, end, `, ${inline(name)}: ${inline(value)}`);
    return this.splice(
      this.lineEnd(end),
      this.lineEnd(end),
      `\n${entry(name, value, depth, this.indentOf(last))}`,
    );
  }

  replace(path: Path, value: Value): string {
    const { node, pair, parent } = this.find(path);
    if (
      path.length === 0 &&
      isSettings(value) &&
      (this.isBlank(node) || (isMap(node) && node.items.length === 0))
    ) {
      const before = this.isBlank(node) ? this.text.replace(/[^\n]$/, "$&\n") : "";
      return (
        before +
        Object.entries(value)
          .map(([name, inner]) => `${entry(name, inner, 1, "")}\n`)
          .join("")
      );
    }
    const isUnused = this.isBlank(node) || (isMap(node) && node.items.length === 0);
    if (pair && (isUnused || this.isBlock(node))) {
      const written = this.isBlock(parent)
        ? afterColon(value, path.length, this.indentOf(pair))
        : ` ${inline(value)}`;
      // A comment after the colon stays on that line.
      const from =
        this.isBlank(node) && written.startsWith("\n")
          ? this.lineEnd(this.colonEnd(pair))
          : this.colonEnd(pair);
      return this.splice(from, Math.max(from, this.end(node, pair)), written);
    }
    return this.splice(this.start(node), this.end(node), inline(value));
  }
}

function spliced(source: Source, path: Path, after: Value | undefined): string {
  const { node, pair, parent, depth } = source.find(path);
  const wanted = (depth: number) => valueAt(after, path.slice(0, depth)) ?? {};
  if (depth < path.length && isMap(node) && node.items.length > 0) {
    return source.insert(node, String(path[depth]), wanted(depth + 1), depth + 1);
  }
  const isShorter = isSeq(parent) && parent.items.length > Object.keys(wanted(depth - 1)).length;
  if (depth < path.length || (valueAt(after, path) !== undefined && !isShorter))
    return source.replace(path.slice(0, depth), wanted(depth));
  if (pair && source.isBlock(parent)) {
    return source.splice(
      source.lineStart(source.start(pair.key)),
      source.lineEnd(source.end(node, pair)) + 1,
      "",
    );
  }
  return source.replace(path.slice(0, -1), wanted(depth - 1));
}

/** Puts `value` at `path`, or with undefined removes what is there. A text that is not YAML stays as it is. */
export function edit(text: string, path: Path, value: Value | undefined): string {
  const before = read(text);
  if (before === undefined || (value === undefined && valueAt(before, path) === undefined)) return text;
  const after = withValue(before, path, value);
  // Where the change cannot be made in place, as at `- node: a`, the smallest whole around it is written anew.
  const source = new Source(text);
  for (let depth = path.length; depth > 0; depth -= 1) {
    const changed = spliced(source, path.slice(0, depth), after);
    const reread = read(changed);
    // A change to an anchored value is meant for its aliases too.
    const isRight =
      isSame(reread, after) || (/[\s[{,]&\S/.test(text) && isSame(valueAt(reread, path), value));
    if (reread !== undefined && isRight) return changed;
  }
  return new Source("").replace([], after ?? {});
}

/** As `edit`, but a removal also takes the maps that it leaves empty, down to those `floor` steps deep. */
export function editSetting(text: string, path: Path, value: Value | undefined, floor: number): string {
  const isLast = () => isEmpty(withValue(valueAt(read(text), path.slice(0, -1)), path.slice(-1), undefined));
  const takesParent = value === undefined && path.length > floor + 1 && isLast();
  return takesParent ? editSetting(text, path.slice(0, -1), undefined, floor) : edit(text, path, value);
}

export function renameKey(text: string, path: Path, name: string): string {
  const source = new Source(text);
  const { pair, depth } = source.find(path);
  return pair && depth === path.length
    ? source.splice(source.start(pair.key), source.end(pair.key), inline(name))
    : text;
}

/** For each of some entries, where it starts and ends. */
export function spansOf(text: string, paths: Path[]): ([number, number] | undefined)[] {
  const source = new Source(text);
  return paths.map((path) => {
    const { node, pair, depth } = source.find(path);
    return pair && depth === path.length ? [source.start(pair.key), source.end(node, pair)] : undefined;
  });
}
