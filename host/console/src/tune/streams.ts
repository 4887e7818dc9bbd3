import type { Api } from "../api/types";
import { type Part, mainStreamOf, plannedFor } from "../topology/model";

export type SignalStream = Pick<Api["Stream"], "name" | "fields">;

const SET_ASIDE = /\.(errors|late|rejects)$/;

/** Those that a node's settings can change, its own first. */
export function streamsFrom(node: Part, parts: Part[], planned: Api["PartPlan"][]): SignalStream[] {
  const reached = new Set([node]);
  for (const { name } of reached)
    parts
      .filter((it) => it.kind === "node" && it.inputs.some((input) => input.from === name))
      .forEach((it) => reached.add(it));
  return [...reached].flatMap(({ name }): SignalStream[] => {
    const main = mainStreamOf(name, planned);
    // It may lack only the setting that is to be found.
    if (!main) return [{ name, fields: [] }];
    const others = plannedFor(name, planned)
      .filter((it) => !it.is_inserted)
      .flatMap((it) => it.outputs)
      .filter((it) => it !== main && !SET_ASIDE.test(it.name));
    return [main, ...others].filter((it) => it.family === "row");
  });
}
