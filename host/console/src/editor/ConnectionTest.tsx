import { useState } from "react";

import { apiPath, request } from "../api/client";
import type { Api, Row } from "../api/types";
import { RowTable } from "../data/RowTable";
import { type Settings } from "../topology/value";
import { Alert, Button } from "../ui/controls";
import { sentence } from "../ui/notices";

interface Props {
  kind: "sources" | "destinations";
  definition: string;
  /** Given if the fields that are found may be taken over. */
  onFields?(fields: Settings): void;
}

export function ConnectionTest({ kind, definition, onFields }: Props) {
  const [sample, setSample] = useState<Api["Sample"]>();
  const test = async () => {
    setSample(undefined);
    setSample(
      await request<Api["Sample"]>("POST", apiPath(kind, "test"), {
        yaml: definition,
        sample_size: { seconds: 6 },
      }),
    );
  };
  return (
    <div className="connection-test">
      <Button icon="eye" onClick={test}>
        {kind === "sources" ? "Test, and show some rows" : "Test the connection"}
      </Button>
      {sample && (
        <Alert
          kind={sample.is_reached ? "note" : "error"}
          text={[sentence(sample.outcome), ...sample.rejects].join(". ")}
        />
      )}
      {sample && sample.rows.length > 0 && <RowTable fields={sample.fields} rows={sample.rows as Row[]} />}
      {sample && sample.fields.length > 0 && onFields && (
        <Button
          icon="done"
          onClick={() => onFields(Object.fromEntries(sample.fields.map(({ name, type }) => [name, type])))}
        >
          Use these fields
        </Button>
      )}
    </div>
  );
}
