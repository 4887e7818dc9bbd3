/** What the drawer of a running topology shows, beside its rows. */

import { useEffect, useRef, useState } from "react";

import { itemPath, request } from "../api/client";
import type { Api, ItemName, Kind } from "../api/types";
import { usePoll } from "../api/usePoll";
import { YamlView } from "../editor/YamlView";
import { Alert, Button } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { counted, formatClock, formatDate } from "../ui/format";
import { Prose } from "../ui/notices";
import { List } from "../ui/Page";
import type { Order } from "./useOrder";

/** With the stream that holds them. Dropped rows are only counted. */
const SET_ASIDE = { rejected: "rejects", failed: "errors", late: "late", dropped: undefined } as const;

export function setAside(part: Api["PartStatus"]): number {
  return part.rejected + part.failed + part.late + part.dropped;
}

export function Errors({
  status,
  onStream,
}: {
  status: Api["TopologyStatus"];
  onStream(name: string): void;
}) {
  const troubled = status.parts.filter((part) => setAside(part) > 0);
  return (
    <div className="scrolling padded">
      {status.last_failure && (
        <Alert text={`At ${formatClock(status.last_failure.at)} it failed: ${status.last_failure.reason}`} />
      )}
      {troubled.map((part) => (
        <div key={part.name} className="incident">
          <h3>{part.name}</h3>
          {(["rejected", "failed", "late", "dropped"] as const)
            .filter((fate) => part[fate] > 0)
            .map((fate) => (
              <span key={fate}>
                {counted(part[fate], "row")} {fate}{" "}
                {SET_ASIDE[fate] && (
                  <Button className="link" onClick={() => onStream(`${part.name}.${SET_ASIDE[fate]}`)}>
                    show the latest
                  </Button>
                )}
              </span>
            ))}
          {part.last_error && (
            <p>
              <time>{formatClock(part.last_error.at)}</time> <Prose text={part.last_error.reason} />
            </p>
          )}
          {part.last_error?.payload && <pre>{part.last_error.payload}</pre>}
        </div>
      ))}
      {troubled.length === 0 && !status.last_failure && (
        <p className="nothing">No row has been rejected, late or dropped, and none has failed.</p>
      )}
    </div>
  );
}

export function Logs({ kind, item }: { kind: Kind; item: ItemName }) {
  const lines = usePoll<Api["LogLine"][]>(itemPath(kind, item, "logs"), 1500).data;
  const [list, last] = [useRef<HTMLOListElement>(null), lines?.at(-1)?.number];
  useEffect(() => {
    list.current?.scrollTo({ top: list.current.scrollHeight });
  }, [list, last]);
  return (
    <ol className="log scrolling" ref={list} aria-label="Log">
      {lines?.map(({ number, at, level, message }) => (
        <li key={number} className={level}>
          <time>{formatClock(at)}</time> <span>{message}</span>
        </li>
      ))}
    </ol>
  );
}

export function Revisions({ status, order }: { status: Api["TopologyStatus"]; order: Order }) {
  const polled = usePoll<Api["Revision"][]>(
    `${itemPath("topologies", status, "revisions")}?upto=${status.revision}`,
    Infinity,
  );
  const [shown, setShown] = useState<Api["Text"]>();
  const show = (number: number) =>
    request<Api["Text"]>("GET", `${itemPath("topologies", status, "text")}?revision=${number}`).then(
      setShown,
    );
  return (
    <div className="scrolling">
      <List
        polled={{ ...polled, data: polled.data?.toReversed() }}
        nameOf={(it) => `${it.number} ${it.author} ${it.note}`}
        empty=""
        columns={{
          Revision: (it) => it.number,
          Saved: (it) => formatDate(it.created),
          By: (it) => it.author,
          Note: (it) => it.note,
          "": ({ number }) => (
            <>
              {number !== status.revision && status.access !== "view" && (
                <Button
                  icon="undo"
                  aria-label={`Roll back to revision ${number}`}
                  onClick={() => order("rollback", { revision: number })}
                >
                  Roll back
                </Button>
              )}
              <Button icon="eye" aria-label={`Show revision ${number}`} onClick={() => show(number)}>
                YAML
              </Button>
            </>
          ),
        }}
      />
      {shown && (
        <Dialog title={`Revision ${shown.number}`} isWide onClose={() => setShown(undefined)}>
          <YamlView yaml={shown.yaml} />
        </Dialog>
      )}
    </div>
  );
}
