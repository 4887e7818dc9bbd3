import { itemPath, request } from "../api/client";
import type { Api, Row } from "../api/types";
import { usePoll } from "../api/usePoll";
import { cellText } from "../data/series";
import { Alert, Button } from "../ui/controls";
import { ConfirmButton } from "../ui/Dialog";
import { counted, formatDate } from "../ui/format";
import { Prose, notify, wordsOf } from "../ui/notices";

const LONGEST_ROW = 400;

function rowText(row: Row): string {
  const cells = Object.entries(row).map(([field, value]) => `${field}=${cellText(value)}`);
  return cells.join(" ").slice(0, LONGEST_ROW);
}

/** The rows that sinks and plugins have set aside, where nothing reads their `.errors`. */
export function DeadLetters({ status }: { status: Api["TopologyStatus"] }) {
  const path = itemPath("topologies", status, "dead-letters");
  const { data, refusal, refresh } = usePoll<Api["DeadLetters"]>(path, 5000);
  if (refusal) return <Alert text={wordsOf(refusal)} />;
  if (!data) return null;
  const act = async (method: string, address: string, outcome: string) => {
    notify(`${counted((await request<Api["RowCount"]>(method, address)).rows, "row")} ${outcome}.`);
    refresh();
  };
  const mayEdit = status.access !== "view";
  const sending = status.state === "running" ? "sent again" : "will be sent again at the next start";
  return (
    <div className="scrolling padded">
      {Object.entries(data.counts).map(([part, count]) => {
        const query = `?${new URLSearchParams({ part })}`;
        return (
          <div key={part} className="incident">
            <h3>{part}</h3>
            <div className="choices">
              <span>{counted(count, "row")} kept</span>
              <a href={`${path}/rows${query}`} download={`${status.name}-${part}.jsonl`}>
                Download
              </a>
              {mayEdit && !status.pool && (
                <Button icon="play" onClick={() => act("POST", `${path}/send${query}`, sending)}>
                  Send again
                </Button>
              )}
              {mayEdit && (
                <ConfirmButton
                  action="Clear"
                  subject={`the dead letters of ${part}`}
                  consequence="They cannot be brought back."
                  isLabelled
                  onConfirm={() => act("DELETE", path + query, "removed")}
                />
              )}
            </div>
            {data.latest
              .filter((letter) => letter.part === part)
              .map(({ at, error, row }, place) => (
                <div key={place}>
                  <time>{formatDate(at)}</time> <Prose text={error} />
                  <pre>{rowText(row as Row)}</pre>
                </div>
              ))}
          </div>
        );
      })}
      {Object.keys(data.counts).length === 0 && (
        <p className="nothing">No sink or plugin has left a row here.</p>
      )}
    </div>
  );
}
