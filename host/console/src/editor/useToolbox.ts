import { useEffect, useState } from "react";

import { apiPath, fetchText } from "../api/client";
import type { Api } from "../api/types";
import { usePoll } from "../api/usePoll";
import type { Schema } from "../forms/schema";
import { inline, read } from "../topology/text";
import { type Settings, type Value, isSettings, settingsAt, textAt } from "../topology/value";

/** All that a topology of one owner's can be made of. */
export interface Toolbox {
  catalog?: Api["Catalog"];
  plugins: Api["Plugin"][];
  /** As a topology names them. */
  sources: string[];
  destinations: string[];
  /** By what `use` says. */
  flows: Map<string, Settings>;
  files: Api["File"][];
  /** Set if the user may upload to the owner's workspace. */
  workspace?: string;
  refreshFiles(): void;
}

const MOST_FLOW_FILES = 50;
const LARGEST_FLOW_BYTES = 100_000;

/** A flow's parameters as the schema that a plugin would have. */
export function schemaOfFlow(flow: Settings): Schema {
  const parameters = Object.entries(settingsAt(flow, ["parameters"])).map(([name, written]) => {
    const {
      description,
      default: usual,
      required,
    } = isSettings(written) ? written : ({ default: written } as Settings);
    const shown = usual && (typeof usual === "string" ? usual : inline(usual));
    return {
      name,
      isRequired: !usual && required !== "false",
      schema: { type: "string", description: textAt(description), default: shown || undefined },
    };
  });
  return {
    properties: Object.fromEntries(parameters.map((it) => [it.name, it.schema])),
    required: parameters.filter((it) => it.isRequired).map((it) => it.name),
  };
}

function useFlowFiles(workspace: string | undefined, files: Api["File"][]): [string, Settings][] {
  const [flows, setFlows] = useState<[string, Settings][]>([]);
  const candidates = JSON.stringify(
    files.filter((it) => /\.ya?ml$/.test(it.path) && it.bytes < LARGEST_FLOW_BYTES).slice(0, MOST_FLOW_FILES),
  );
  useEffect(() => {
    const load = async ({ path }: Api["File"]): Promise<[string, Settings][]> => {
      const flow = settingsAt(
        read(await fetchText("GET", apiPath("files", workspace ?? "me", path)).catch(() => "")),
      );
      return (flow.outputs ?? flow.parameters) && !flow.sources ? [[`./${path}`, flow]] : [];
    };
    void Promise.all((JSON.parse(candidates) as Api["File"][]).map(load)).then((found) =>
      setFlows(found.flat()),
    );
  }, [workspace, candidates]);
  return flows;
}

export function useToolbox(user: Api["User"], owner: string, topology: Value | undefined): Toolbox {
  const workspace = owner === user.name || user.role === "admin" ? owner : undefined;
  const catalog = usePoll<Api["Catalog"]>("/api/catalog", Infinity).data;
  const plugins = usePoll<Api["Plugins"]>("/api/plugins", 2000).data?.plugins ?? [];
  const { data: files = [], refresh: refreshFiles } = usePoll<Api["File"][]>(
    workspace && apiPath("files", workspace),
    5000,
  );
  const reference = (it: Api["Summary"]) => (it.owner === owner ? it.name : `${it.owner}/${it.name}`);
  const sources = usePoll<Api["Summary"][]>("/api/sources", 5000).data?.map(reference) ?? [];
  const destinations = usePoll<Api["Summary"][]>("/api/destinations", 5000).data?.map(reference) ?? [];
  const ownFlows = Object.entries(settingsAt(topology, ["flows"])).map(([name, flow]): [string, Settings] => [
    name,
    settingsAt(flow),
  ]);
  const flows = new Map([...ownFlows, ...useFlowFiles(workspace, files)]);
  // Of several with one name, a topology gets the first.
  const usable = plugins.filter((plugin, at) => plugins.findIndex((it) => it.name === plugin.name) === at);
  return { catalog, plugins: usable, sources, destinations, flows, files, workspace, refreshFiles };
}
