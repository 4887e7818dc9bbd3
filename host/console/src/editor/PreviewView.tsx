import { useMemo, useState } from "react";

import type { Api } from "../api/types";
import { DataView, type Look } from "../data/DataView";
import { readingsOf } from "../data/recent";
import { outageOf } from "../topology/model";
import { Choice } from "../ui/controls";
import { counted } from "../ui/format";

interface Props {
  preview: Api["Preview"];
  /** The one that the selection stands for. */
  stream: Api["Stream"] | undefined;
  isOutdated: boolean;
}

export function PreviewView({ preview, stream: selected, isOutdated }: Props) {
  const [[look, setLook], [picked, setPicked]] = [
    useState<Look>("Rows"),
    useState<{ name: string; beside?: string }>(),
  ];
  const streams = preview.parts.flatMap((part) => part.outputs);
  const name =
    (picked?.beside === selected?.name ? picked?.name : undefined) ??
    selected?.name ??
    preview.streams.findLast((it) => !it.name.includes("."))?.name;
  const stream = streams.find((it) => it.name === name) ?? streams[0];
  const readings = useMemo(
    () => readingsOf(preview.streams.find((it) => it.name === stream?.name) ?? { rows: [], times: [] }),
    [preview, stream],
  );
  if (!stream) return null;

  const origin = preview.parts.find((part) => part.outputs.includes(stream));
  const why = origin && (outageOf(origin) ?? origin.last_error?.reason);
  return (
    <DataView
      key={stream.name}
      {...{ stream, readings, look }}
      onLook={setLook}
      waiting={`No rows came out here.${why ? ` ${why}` : ""}`}
    >
      <Choice
        label="Stream"
        value={stream.name}
        options={preview.streams.map((it) => it.name)}
        onChange={(name) => setPicked({ name, beside: selected?.name })}
      />
      <span className="aside">
        {isOutdated ? "The draft has changed since. " : `${preview.outcome}. Nothing was written. `}
        {counted(readings.length, "row")} shown.
      </span>
    </DataView>
  );
}
