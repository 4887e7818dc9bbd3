import type { ReactNode } from "react";

import type { Api } from "../api/types";
import { StateBadge } from "../ui/controls";
import { formatDate } from "../ui/format";

/** What the lists of topologies, sources and destinations have after the name. */
export const SUMMARY_COLUMNS: Record<string, (item: Api["Summary"]) => ReactNode> = {
  State: ({ state, failure }) => (
    <>
      <StateBadge state={state} />{" "}
      {failure && (
        <span className="failure" title={failure}>
          {failure}
        </span>
      )}
    </>
  ),
  Owner: ({ owner }) => owner,
  Created: ({ created }) => formatDate(created),
  Changed: ({ changed }) => formatDate(changed),
};

export function wholeName({ owner, name }: Api["Summary"]): string {
  return `${owner}/${name}`;
}
