import { useEffect, useState } from "react";

import { type Reading, Recent } from "../data/recent";
import { itemPath } from "./client";
import { parseExact } from "./exact";
import type { Api, ItemName } from "./types";

const DRAW_EVERY_MS = 250;
const RECONNECT_MS = 2000;

export interface Tapped {
  readings: Reading[];
  /** How many rows have passed unseen. */
  skipped: number;
}

const NOTHING: Tapped = { readings: [], skipped: 0 };

/** A stream's latest rows. It lets go of the server while it is frozen or the tab is hidden. */
export function useTap({ owner, name }: ItemName, stream: string, isFrozen = false): Tapped {
  const url = `${itemPath("topologies", { owner, name }, "tap")}?${new URLSearchParams({ stream, rows: "1000" })}`;
  const [shown, setShown] = useState({ url, ...NOTHING });

  useEffect(() => {
    if (isFrozen) return;
    let source: EventSource | undefined;
    let [recent, skipped, hasNews, lastTry] = [new Recent(), 0, false, 0];
    const open = () => {
      lastTry = Date.now();
      source = new EventSource(url);
      // Each connection begins with the latest rows again.
      source.addEventListener("open", () => ([recent, skipped] = [new Recent(), 0]));
      source.addEventListener("rows", ({ data }: MessageEvent<string>) => {
        const tapped = parseExact(data) as Api["Tapped"];
        recent.add(tapped, data.length);
        [skipped, hasNews] = [skipped + tapped.skipped, true];
      });
      source.addEventListener("end", close);
      source.addEventListener("error", close);
    };
    const close = () => {
      source?.close();
      source = undefined;
    };
    const timer = window.setInterval(() => {
      if (document.hidden) close();
      else if (!source && Date.now() - lastTry > RECONNECT_MS) open();
      if (hasNews) setShown({ url, readings: recent.all(), skipped });
      hasNews = false;
    }, DRAW_EVERY_MS);
    open();
    return () => {
      clearInterval(timer);
      close();
    };
  }, [url, isFrozen]);

  return shown.url === url ? shown : NOTHING;
}
