import { useState } from "react";

import { apiPath, itemPath, request } from "../api/client";
import type { Api } from "../api/types";
import { usePoll } from "../api/usePoll";
import { FieldList } from "../editor/PartInspector";
import { Alert, Button, StateBadge } from "../ui/controls";
import { ConfirmButton, Dialog } from "../ui/Dialog";
import { counted, formatBytes } from "../ui/format";
import { sentence } from "../ui/notices";
import { List, Page } from "../ui/Page";
import { ShareButton } from "../ui/ShareButton";
import { Logs } from "../watch/panes";
import { SUMMARY_COLUMNS, wholeName } from "./columns";
import { DefinitionDialog, type NamedKind } from "./DefinitionDialog";

const ABOUT = {
  sources:
    "Defined once, and read by any number of topologies. A started one keeps collecting while they are paused.",
  destinations: "Defined once, and written by any number of topologies.",
};

export function Named({ kind, user }: { kind: NamedKind; user: Api["User"] }) {
  const [polled, noun] = [usePoll<Api["Summary"][]>(apiPath(kind), 2000), kind.slice(0, -1)];
  const [open, setOpen] = useState<{ shown: Api["Summary"] } | { stored?: [Api["Summary"], Api["Text"]] }>();
  const close = () => [setOpen(undefined), polled.refresh()];
  const edit = async (item: Api["Summary"]) =>
    setOpen({ stored: [item, await request("GET", itemPath(kind, item, "text"))] });

  const actions = (item: Api["Summary"]) => {
    const action = item.state === "stopped" ? "Start" : "Stop";
    const send = (method: string, ...rest: string[]) =>
      request(method, itemPath(kind, item, ...rest)).then(polled.refresh);
    return (
      item.access !== "view" && (
        <>
          <Button
            icon={action === "Start" ? "play" : "pause"}
            className="quiet"
            aria-label={`${action} ${item.name}`}
            onClick={() => send("POST", action.toLowerCase())}
          />
          <Button icon="edit" className="quiet" aria-label={`Edit ${item.name}`} onClick={() => edit(item)} />
          {item.access === "own" && <ShareButton kind={kind} item={item} />}
          {item.access === "own" && (
            <ConfirmButton
              action="Delete"
              subject={item.name}
              consequence="Its definition, and whatever it has collected, are gone."
              onConfirm={() => send("DELETE")}
            />
          )}
        </>
      )
    );
  };
  return (
    <Page
      title={sentence(kind)}
      about={ABOUT[kind]}
      actions={
        user.role !== "viewer" && (
          <Button icon="add" className="primary" onClick={() => setOpen({})}>
            New {noun}
          </Button>
        )
      }
    >
      <List
        polled={polled}
        nameOf={wholeName}
        empty={`There is no named ${noun} yet. A topology can also have ${kind} of its own.`}
        columns={{
          Name: (item) => (
            <Button className="link" onClick={() => setOpen({ shown: item })}>
              {item.name}
            </Button>
          ),
          ...SUMMARY_COLUMNS,
          "": actions,
        }}
      />
      {open &&
        ("shown" in open ? (
          <Status kind={kind} item={open.shown} onClose={close} />
        ) : (
          <DefinitionDialog {...{ kind, user }} stored={open.stored} onClose={close} />
        ))}
    </Page>
  );
}

function Status({ kind, item, onClose }: { kind: NamedKind; item: Api["Summary"]; onClose(): void }) {
  const status = usePoll<Api["NamedStatus"]>(itemPath(kind, item), 1000).data;
  const [spool, trouble] = [status?.spool, status?.failure ?? status?.spool?.connection?.reason];
  return (
    <Dialog title={item.name} isWide onClose={onClose}>
      {status?.description && <Alert kind="note" text={sentence(status.description)} />}
      {trouble && <Alert text={sentence(trouble)} />}
      <dl className="figures">
        {spool && (
          <div>
            <dt>
              Collected since the server started{" "}
              {spool.connection && <StateBadge state={spool.connection.state} />}
            </dt>
            <dd>
              {counted(spool.messages, "message")}, and {formatBytes(spool.bytes)} of{" "}
              {formatBytes(spool.max_bytes)} kept
            </dd>
          </div>
        )}
        {status?.used_by.map(({ owner, topology, backlog_bytes }, at) => (
          <div key={at}>
            <dt>Used by {topology ?? `a topology of ${owner}'s`}</dt>
            <dd>{typeof backlog_bytes === "number" && `${formatBytes(backlog_bytes)} behind`}</dd>
          </div>
        ))}
      </dl>
      <FieldList title="Fields" fields={status?.fields ?? []} />
      <Logs kind={kind} item={item} />
    </Dialog>
  );
}
