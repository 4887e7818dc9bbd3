/** What the palette offers. */

import type { Api } from "../api/types";
import { type Schema, shapesOf } from "../forms/schema";
import { connectorsFor } from "../topology/model";
import { type Settings, type Value, textAt } from "../topology/value";
import type { Toolbox } from "./useToolbox";

export const GROUPS = ["Sources", "Algorithms", "Sub-flows", "Destinations"] as const;

export interface Item {
  id: string;
  group: (typeof GROUPS)[number];
  kind: Api["PartKind"];
  label: string;
  summary: string;
  /** For the new part, unless that is taken. */
  name: string;
  settings(name: string): Settings;
}

/** These stand for the named ones, which are listed one by one. */
export const NAMED = ["source", "destination"];

/** A source's settings that each topology says for itself, so that a named source has none. */
export const OF_EACH_READER = ["history", "without_time", "order"];

/** What a connector's own key has before anything is filled in. */
export function blankOf({ key, schema }: Api["ConnectorSchema"]): Value {
  const { isSwitch, object } = shapesOf((schema as Schema).properties?.[key] ?? {});
  return isSwitch ? "true" : object ? {} : "";
}

function item(
  group: Item["group"],
  label: string,
  summary: string,
  name: string,
  settings: Item["settings"],
): Item {
  const kind = group === "Sources" ? "source" : group === "Destinations" ? "sink" : "node";
  return {
    id: `${group} ${label} ${name}`,
    group,
    kind,
    label,
    summary,
    name: name.replace(/^.*\/|\.ya?ml$/g, "").replaceAll(".", "-"),
    settings,
  };
}

export function itemsIn({ catalog, plugins, sources, destinations, flows }: Toolbox): Item[] {
  const connectors = (kind: Api["PartKind"]) =>
    connectorsFor(catalog, kind).filter(({ key }) => !NAMED.includes(key));
  const about = ({ key, schema }: Api["ConnectorSchema"]) =>
    (schema as Schema).properties?.[key]?.description ?? "";
  const seeds: Record<string, Settings> = {
    simulate: { simulate: { sensors: "4", rate: "20" }, key: "id", time: "timestamp" },
  };
  return [
    ...sources.map((source) =>
      item("Sources", source, "A named source of this server.", source, () => ({ source })),
    ),
    ...connectors("source").map((it) =>
      item("Sources", it.key, about(it), "readings", () => seeds[it.key] ?? { [it.key]: blankOf(it) }),
    ),
    ...plugins.map(({ name, summary, input_family }) =>
      item("Algorithms", name, summary, name, (): Settings =>
        input_family === "row" ? { use: name } : { use: name, window: { size: "1m" } },
      ),
    ),
    ...[...flows].map(([use, flow]) =>
      item("Sub-flows", use.replace(/^\.\//, ""), textAt(flow, ["description"]), use, () => ({ use })),
    ),
    ...destinations.map((destination) =>
      item("Destinations", destination, "A named destination of this server.", destination, () => ({
        destination,
      })),
    ),
    item("Destinations", "screen", "Keeps only its latest rows, to be watched here.", "screen", () => ({
      file: "-",
    })),
    ...connectors("sink").map((it) =>
      item("Destinations", it.key, about(it), "output", (name) => ({
        [it.key]: it.key === "file" ? `${name}.csv` : blankOf(it),
      })),
    ),
  ];
}
