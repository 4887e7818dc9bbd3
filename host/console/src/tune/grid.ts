/** How many settings some lists of values make. The server reads the lists for itself, and has the last word. */

export const MOST_SETTINGS = 500;

const RANGE = /^(-?\d*\.?\d+)([a-z]*)\.\.(-?\d*\.?\d+)([a-z]*)(?::(-?\d*\.?\d+)([a-z]*))?$/i;

/** A comma within brackets or quotes belongs to its value. */
function itemsIn(list: string): string[] {
  const items = [""];
  let [depth, quote] = [0, ""];
  for (const letter of list) {
    if (quote) quote = letter === quote ? "" : quote;
    else if (`'"`.includes(letter)) quote = letter;
    else if ("[{(".includes(letter)) depth += 1;
    else if ("]})".includes(letter)) depth = Math.max(0, depth - 1);
    if (letter === "," && depth === 0 && !quote) items.push("");
    else items[items.length - 1] += letter;
  }
  return items.map((item) => item.trim());
}

/** Undefined if the list is not whole. */
export function countValues(list: string): number | undefined {
  const values = new Set<string>();
  for (const item of itemsIn(list)) {
    if (item === "") return undefined;
    const [, from, unit, to = "", toUnit, step = "1", stepUnit] = RANGE.exec(item) ?? [];
    if (from === undefined) {
      values.add(item);
      continue;
    }
    // In whole numbers, so that 0.1..0.3:0.1 ends at 0.3.
    const scale = 10 ** Math.max(...[from, to, step].map((it) => it.split(".")[1]?.length ?? 0));
    const scaled = (text: string) => Math.round(Number(text) * scale);
    const [first, last, stride] = [scaled(from), scaled(to), scaled(step)];
    if (toUnit !== unit || (stepUnit && stepUnit !== unit) || stride <= 0 || last < first) return undefined;
    const count = Math.floor((last - first) / stride) + 1;
    if (count > 100 * MOST_SETTINGS) return count;
    for (let at = 0; at < count; at += 1) values.add(`${(first + at * stride) / scale}${unit}`);
  }
  return values.size;
}

export function countSettings(lists: string[]): number | undefined {
  return lists.map(countValues).reduce((all, own) => all && own && all * own, 1);
}
