/** Where the boxes stand. That is a comment at the end of the text, so it changes nothing that runs. */

import dagre from "@dagrejs/dagre";

import type { Part } from "./model";

export interface Place {
  x: number;
  y: number;
}

export type Places = Map<string, Place>;

export const BOX = { width: 176, height: 56 };
export const GAP = { x: 88, y: 32 };

const COMMENT = /^# layout: (.*)\n?/m;

export function storedPlaces(text: string): Places {
  try {
    const entries = Object.entries<[number, number]>(JSON.parse(COMMENT.exec(text)?.[1] ?? "{}"));
    return new Map(
      entries
        .filter(([, [x, y]]) => Number.isFinite(x) && Number.isFinite(y))
        .map(([name, [x, y]]) => [name, { x, y }]),
    );
  } catch {
    return new Map();
  }
}

export function withPlaces(text: string, places: Places): string {
  const all = Object.fromEntries(
    [...places].map(([name, { x, y }]) => [name, [Math.round(x), Math.round(y)]]),
  );
  const comment = places.size > 0 ? `# layout: ${JSON.stringify(all)}\n` : "";
  return COMMENT.test(text) || !comment
    ? text.replace(COMMENT, () => comment)
    : `${text.trimEnd()}\n\n${comment}`;
}

export function automaticPlaces(parts: Part[]): Places {
  const graph = new dagre.graphlib.Graph()
    .setGraph({ rankdir: "LR", ranksep: GAP.x, nodesep: GAP.y })
    .setDefaultEdgeLabel(() => ({}));
  // By number, since a name may be one that every object has.
  const ids = new Map(parts.map(({ name }, at) => [name, String(at)]));
  ids.forEach((id) => graph.setNode(id, { ...BOX }));
  for (const { from, reader } of parts.flatMap((part) => part.inputs)) {
    if (ids.has(from)) graph.setEdge(ids.get(from)!, ids.get(reader)!);
  }
  dagre.layout(graph);
  return new Map(
    [...ids].map(([name, id]) => [
      name,
      { x: graph.node(id).x - BOX.width / 2, y: graph.node(id).y - BOX.height / 2 },
    ]),
  );
}

/** At `wanted`, or the nearest free place below it. */
export function freePlace(wanted: Place, taken: Places): Place {
  const overlaps = ({ x, y }: Place) =>
    Math.abs(x - wanted.x) < BOX.width && Math.abs(y - wanted.y) < BOX.height + GAP.y / 2;
  return [...taken.values()].some(overlaps)
    ? freePlace({ x: wanted.x, y: wanted.y + BOX.height + GAP.y }, taken)
    : wanted;
}

/** As stored; a part that has no place yet gets one that is free. */
export function placesOf(text: string, parts: Part[]): Places {
  const stored = storedPlaces(text);
  const places: Places = new Map(
    parts.flatMap(({ name }) => (stored.has(name) ? [[name, stored.get(name)!]] : [])),
  );
  if (places.size < parts.length)
    automaticPlaces(parts).forEach(
      (place, name) => places.has(name) || places.set(name, freePlace(place, places)),
    );
  return places;
}
