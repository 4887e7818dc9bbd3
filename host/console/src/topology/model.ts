/** A topology as boxes and wires, from its text and from what the server made of it. */

import type { Api } from "../api/types";
import { spansOf } from "./text";
import { type Path, type Settings, type Value, isSettings, listOf, settingsAt, textAt } from "./value";

export const SECTIONS = { source: "sources", node: "nodes", sink: "sinks" } as const;

export interface Part {
  name: string;
  kind: Api["PartKind"];
  /** Its plugin, flow or connector. */
  uses: string;
  isFlow: boolean;
  /** Undefined if it is from an included file. */
  path?: Path;
  settings: Settings;
  inputs: Input[];
}

export interface Input {
  id: string;
  reader: string;
  /** Such as `alarms.rest`, and its two halves. */
  stream: string;
  from: string;
  output: string;
  /** Where it is written, and how. */
  path?: Path;
  written: Value;
}

function inputOf(reader: string, written: Value, number: number, path?: Path): Input {
  const stream = textAt(written) || textAt(written, ["node"]);
  const [part = "", ...output] = stream.split(".");
  return {
    id: `${reader}<${number}`,
    reader,
    stream,
    from: part.split("/")[0]!,
    output: output.join("."),
    path,
    written,
  };
}

/** A flow with several inputs has a map of them. */
export function isMapOfInputs(from: Value | undefined): from is Settings {
  return isSettings(from) && !("node" in from);
}

function writtenInputs(from: Value | undefined, path: Path): [Value, Path][] {
  if (isMapOfInputs(from))
    return Object.entries(from).flatMap(([name, inner]) => writtenInputs(inner, [...path, name]));
  return listOf(from).map((written, at) => [written, Array.isArray(from) ? [...path, at] : path]);
}

export function connectorsFor(
  catalog: Api["Catalog"] | undefined,
  kind: Api["PartKind"],
): Api["ConnectorSchema"][] {
  return (kind === "source" ? catalog?.source_connectors : catalog?.sink_connectors) ?? [];
}

export function partsOf(
  topology: Value | undefined,
  planned: Api["PartPlan"][],
  catalog: Api["Catalog"] | undefined,
): Part[] {
  const flows = Object.keys(settingsAt(topology, ["flows"]));
  const written = (["source", "node", "sink"] as const).flatMap((kind) =>
    Object.keys(settingsAt(topology, [SECTIONS[kind]])).map((name): Part => {
      const path = [SECTIONS[kind], name];
      const settings = settingsAt(topology, path);
      const uses =
        kind === "node"
          ? textAt(settings, ["use"])
          : (connectorsFor(catalog, kind).find(({ key }) => key in settings)?.key ?? "");
      const inputs = writtenInputs(settings.from, [...path, "from"]).map(([it, path], at) =>
        inputOf(name, it, at, path),
      );
      return {
        name,
        kind,
        uses,
        isFlow: flows.includes(uses) || /\.ya?ml$/.test(uses),
        path,
        settings,
        inputs,
      };
    }),
  );
  const isIncluded = ({ name }: Api["PartPlan"]) =>
    settingsAt(topology).include && !name.includes("/") && written.every((it) => it.name !== name);
  const included = planned.filter(isIncluded).map(({ name, kind, uses, from }): Part => {
    return {
      name,
      kind,
      uses,
      isFlow: false,
      settings: {},
      inputs: from.map((stream, at) => inputOf(name, stream, at)),
    };
  });
  // A name that stands twice is an error that the server reports, and one box.
  return [...included, ...written].filter(
    (part, at, all) => all.findIndex((it) => it.name === part.name) === at,
  );
}

/** The part itself, or those inside a flow; and what the planner has put before it. */
export function plannedFor<T extends Api["PartPlan"]>(name: string, planned: T[]): T[] {
  return planned.filter((it) => it.name === name || it.name.startsWith(`${name}/`));
}

/** What really flows on a wire. The output of a flow is a stream inside it. */
export function streamOn(input: Input, planned: Api["PartPlan"][]): Api["Stream"] | undefined {
  const streams = planned.flatMap((part) => part.outputs);
  const named = (name: string | undefined) => streams.find((stream) => stream.name === name);
  const inner = plannedFor(input.reader, planned)
    .flatMap((part) => part.from)
    .find((name) => name.startsWith(`${input.from}/`));
  const passed =
    input.output === "input" ? planned.find((part) => part.name === input.from)?.from[0] : undefined;
  return (
    named(input.stream) ??
    named(inner) ??
    named(passed) ??
    (input.output ? undefined : mainStreamOf(input.from, planned))
  );
}

/** For a sink, what it is given. */
export function mainStreamOf(name: string, planned: Api["PartPlan"][]): Api["Stream"] | undefined {
  const last = plannedFor(name, planned).at(-1);
  return last?.kind === "sink"
    ? planned.flatMap((part) => part.outputs).find((it) => it.name === last.from[0])
    : last?.outputs[0];
}

/** The formatters and groupings that the planner has put on a wire, in their order. */
export function insertedOn(input: Input, planned: Api["PartPlan"][]): string[] {
  const inserted = plannedFor(input.reader, planned).filter((part) => part.is_inserted);
  const after = (stream: string | undefined): string[] => {
    const next = inserted.find((part) => stream !== undefined && part.from.includes(stream));
    return next ? [next.uses, ...after(next.name)] : [];
  };
  return after(streamOn(input, planned)?.name);
}

/** Why a part cannot reach its other side, or its history. */
export function outageOf({ connection, history }: Api["PartStatus"]): string | undefined {
  return connection?.reason ?? (history?.reason ? `Its history: ${history.reason}` : undefined);
}

/** Where in the text a problem starts and ends. The server counts bytes. */
export function rangeOf(text: string, { span, file }: Api["Problem"]): [number, number] | undefined {
  const offsetOf = (bytes = 0) =>
    new TextDecoder().decode(new TextEncoder().encode(text).slice(0, bytes)).length;
  return span && !file ? [offsetOf(span[0]), offsetOf(span[1])] : undefined;
}

export interface Finding extends Pick<Api["Problem"], "severity" | "message" | "help" | "file" | "line"> {
  part?: string;
}

/** Each problem with the part in whose text it lies. */
export function findingsOf(text: string, topology: Value | undefined, problems: Api["Problem"][]): Finding[] {
  const paths = partsOf(topology, [], undefined).map((part) => part.path!);
  const spans = spansOf(text, paths);
  return problems.map((problem) => {
    const offset = rangeOf(text, problem)?.[0] ?? -1;
    const path = paths[spans.findIndex((span) => span && span[0] <= offset && offset <= span[1])];
    return { ...problem, part: path && String(path[1]) };
  });
}
