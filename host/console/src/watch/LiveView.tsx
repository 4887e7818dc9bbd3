import { useState } from "react";

import type { Api, ItemName } from "../api/types";
import { useTap } from "../api/useTap";
import { DataView, type Look } from "../data/DataView";
import { Button, Choice } from "../ui/controls";
import { formatCount } from "../ui/format";

interface Props {
  item: ItemName;
  stream: Api["Stream"];
  streams: string[];
  look: Look;
  isRunning: boolean;
  onLook(look: Look): void;
  onStream(name: string): void;
}

export function LiveView({ item, stream, streams, look, isRunning, onLook, onStream }: Props) {
  const [isFrozen, setFrozen] = useState(false);
  const { readings, skipped } = useTap(item, stream.name, isFrozen);
  return (
    <DataView
      {...{ stream, readings, look, onLook }}
      waiting={isRunning ? "Waiting for rows…" : "It is not running, and no rows are kept from before."}
    >
      <Choice label="Stream" value={stream.name} options={streams} onChange={onStream} />
      <span className="aside">
        {skipped > 0 && `${formatCount(skipped)} rows passed unseen`}
        {isRunning && (
          <Button
            icon={isFrozen ? "play" : "pause"}
            className="quiet"
            aria-label={isFrozen ? "Follow the rows again" : "Freeze the picture"}
            onClick={() => setFrozen(!isFrozen)}
          />
        )}
      </span>
    </DataView>
  );
}
