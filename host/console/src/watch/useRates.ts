import { useState } from "react";

import type { Api } from "../api/types";

interface Pace {
  /** Rows a second. */
  taken: number;
  given: number;
  /** Rows that have waited at two looks in a row. At one, they may only be passing. */
  waiting: number;
}

interface Look {
  at: number;
  parts: Api["PartStatus"][];
}

/** Rates are over so many of the last looks, which steadies them. */
const LOOKS = 4;

/** By the names of parts. Empty until there have been two looks. */
export function useRates(status: Api["TopologyStatus"] | undefined): Map<string, Pace> {
  const [looks, setLooks] = useState<Look[]>([]);
  if (status && status.parts !== looks.at(-1)?.parts)
    setLooks([...looks.slice(1 - LOOKS), { at: performance.now(), parts: status.parts }]);
  const [first, before, last] = [looks[0], looks.at(-2), looks.at(-1)];
  if (!first || !before || !last || status?.state !== "running") return new Map();

  const seconds = Math.max(0.1, (last.at - first.at) / 1000);
  return new Map(
    last.parts.map((part) => {
      const earlier = (look: Look) => look.parts.find((it) => it.name === part.name);
      // Counts begin anew with each start.
      const rate = (count: "rows_in" | "rows_out") =>
        Math.max(0, part[count] - (earlier(first)?.[count] ?? 0)) / seconds;
      return [
        part.name,
        {
          taken: rate("rows_in"),
          given: rate("rows_out"),
          waiting: earlier(before)?.queued ? part.queued : 0,
        },
      ];
    }),
  );
}
