import { readFileSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";

import { expect, test } from "vitest";

import { EventSplitter } from "../src/api/events";
import { parseExact } from "../src/api/exact";
import { MOST_ROWS, Recent, readingsOf } from "../src/data/recent";
import { connect, removePart, renamePart } from "../src/topology/edits";
import { storedPlaces, withPlaces } from "../src/topology/layout";
import { partsOf } from "../src/topology/model";
import { edit, read } from "../src/topology/text";
import { type Path, type Value, valueAt, withValue } from "../src/topology/value";

const EXAMPLES = resolve(import.meta.dirname, "../../../topologies");
const CHAIN = `sources:
  a: { file: a.csv } # the first
  b: { file: b.csv }
nodes:
  both:
    from: [a, { node: b.rejects, grouping: shuffle }]
    use: pass
`;

const partOf = (text: string, name: string) =>
  partsOf(read(text), [], undefined).find((it) => it.name === name)!;
const commentsIn = (text: string) => text.match(/(?<=^|\s)# .*/gm) ?? [];

function pathsOfScalars(value: Value, path: Path = []): Path[] {
  if (typeof value === "string") return [path];
  return Object.entries(value).flatMap(([step, inner]) =>
    pathsOfScalars(inner, [...path, Array.isArray(value) ? Number(step) : step]),
  );
}

test("any setting of any example can be changed or removed, and only that changes", () => {
  const files = readdirSync(EXAMPLES).filter((name) => name.endsWith(".yaml"));
  expect(files.length).toBeGreaterThan(5);
  for (const file of files) {
    const text = readFileSync(join(EXAMPLES, file), "utf8");
    const before = read(text)!;
    for (const path of pathsOfScalars(before)) {
      const changed = edit(text, path, "new: value");
      expect(valueAt(read(changed), path), `${file} ${path}`).toBe("new: value");
      expect(commentsIn(changed), `${file} ${path}`).toEqual(commentsIn(text));
      const removed = read(edit(text, path, undefined));
      // An alias follows its anchor, so there only the setting's own section is compared.
      const compared = / &\w/.test(text) ? path.slice(0, -1) : [];
      expect(valueAt(removed, compared), `${file} ${path}`).toEqual(
        valueAt(withValue(before, path, undefined), compared),
      );
    }
  }
});

test.each([
  "a: b",
  "# no",
  "[1]",
  "{",
  "null",
  "~",
  "*a",
  " lead",
  'say "hi"',
  "two\nlines",
  "-",
  "007",
  "é",
])("the text %j is written so that it reads back", (value) => {
  expect(valueAt(read(edit(CHAIN, ["sources", "a", "file"], value)), ["sources", "a", "file"])).toBe(value);
  expect(valueAt(read(edit(CHAIN, ["nodes", "both", value], "x")), ["nodes", "both", value])).toBe("x");
});

test("a renamed part takes its wires and its place along", () => {
  const placed = withPlaces(CHAIN, new Map([["b", { x: 8, y: 16 }]]));
  const renamed = renamePart(placed, partOf(placed, "b"), "c");
  expect(renamed).toBe(
    placed.replace("  b:", "  c:").replace("b.rejects", "c.rejects").replace('"b"', '"c"'),
  );
  expect(storedPlaces(renamed).get("c")).toEqual({ x: 8, y: 16 });
});

test("a removed part takes its wires along, and a wire is made once", () => {
  const removed = removePart(CHAIN, partOf(CHAIN, "b"));
  expect(removed).toBe(
    "sources:\n  a: { file: a.csv } # the first\nnodes:\n  both:\n    from: a\n    use: pass\n",
  );
  expect(connect(removed, "a", partOf(removed, "both"))).toBe(removed);
});

test("only whole numbers that a double cannot hold become text", () => {
  const json =
    '[9007199254740993, -9223372036854775808, 9007199254740991, 0.12345678901234568, "\\" 9007199254740993"]';
  expect(parseExact(json)).toEqual([
    "9007199254740993",
    "-9223372036854775808",
    9007199254740991,
    0.12345678901234568,
    '" 9007199254740993',
  ]);
});

test("times are finer than a millisecond", () => {
  const times = ["1970-01-01T00:00:01Z", "1970-01-01T00:00:01.00225Z"];
  const [whole, fine] = readingsOf({ rows: [{}, {}], times });
  expect(whole?.time).toBe(1);
  expect(fine?.time).toBeCloseTo(1.00225, 9);
});

test("a stream's recent rows are bounded in number and in size", () => {
  const [many, large] = [new Recent(), new Recent()];
  for (let n = 0; n < 3 * MOST_ROWS; n += 1) {
    many.add({ rows: [{ n }], times: [] }, 10);
    large.add({ rows: [{ n }], times: [] }, 1 << 20);
  }
  expect(many.all()).toHaveLength(MOST_ROWS);
  expect(many.all().at(-1)?.row).toEqual({ n: 3 * MOST_ROWS - 1 });
  expect(large.all()).toHaveLength(4);
});

test("events are whole, wherever their text is cut", () => {
  const text = 'data: {"a":"x\u2028y"}\n\n:\n\ndata: one\ndata: two\n\n';
  for (let cut = 0; cut <= text.length; cut += 1) {
    const splitter = new EventSplitter();
    const events = [text.slice(0, cut), text.slice(cut)].flatMap((piece) => splitter.add(piece));
    expect(events).toEqual(['{"a":"x\u2028y"}', "one\ntwo"]);
  }
});
