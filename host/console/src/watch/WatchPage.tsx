import { ReactFlowProvider } from "@xyflow/react";
import { useMemo, useState } from "react";

import { itemPath, request } from "../api/client";
import type { Api, ItemName } from "../api/types";
import { usePoll } from "../api/usePoll";
import type { Look } from "../data/DataView";
import { isNumeric, isSignalField } from "../data/series";
import type { Remark } from "../graph/Box";
import { Canvas, type Selection } from "../graph/Canvas";
import { go, link } from "../route";
import { placesOf } from "../topology/layout";
import {
  type Input,
  type Part,
  insertedOn,
  mainStreamOf,
  outageOf,
  partsOf,
  plannedFor,
  streamOn,
} from "../topology/model";
import { read } from "../topology/text";
import { textAt } from "../topology/value";
import { Alert, Button, StateBadge, Tabs } from "../ui/controls";
import { ConfirmButton } from "../ui/Dialog";
import { counted, formatCount, formatRate } from "../ui/format";
import { wordsOf } from "../ui/notices";
import { Page, useTitle } from "../ui/Page";
import { ShareButton } from "../ui/ShareButton";
import { DeadLetters } from "./DeadLetters";
import { Overview, PartFigures } from "./Figures";
import { LiveView } from "./LiveView";
import { Errors, Logs, Revisions, setAside } from "./panes";
import { type Order, useOrder } from "./useOrder";
import { useRates } from "./useRates";

const PANES = ["Rows and charts", "Rejects and errors", "Dead letters", "Log", "Revisions"] as const;

export function WatchPage({ item }: { item: ItemName }) {
  const {
    data: status,
    refusal,
    refresh,
  } = usePoll<Api["TopologyStatus"]>(itemPath("topologies", item), 1000);
  useTitle(item.name);
  if (refusal) {
    return (
      <Page title={item.name} about="">
        <Alert text={wordsOf(refusal)} />
      </Page>
    );
  }
  return (
    status && (
      <ReactFlowProvider>
        <Watch status={status} refresh={refresh} />
      </ReactFlowProvider>
    )
  );
}

/** The first with the most signals, since a filter after it keeps only those; or else the first with a number. */
function mostTelling(parts: Api["PartStatus"][]): Api["Stream"] | undefined {
  const streams = parts.filter((part) => part.kind !== "sink").flatMap((part) => part.outputs.slice(0, 1));
  const worth = ({ fields }: Api["Stream"]) =>
    fields.some(isNumeric) ? 1 + fields.filter(isSignalField).length : 0;
  return streams.toSorted((a, b) => worth(b) - worth(a))[0];
}

function Actions({ status, order }: { status: Api["TopologyStatus"]; order: Order }) {
  const { state, access, owner, name } = status;
  const hasEnded = state === "finished" || state === "killed";
  const remove = () => request("DELETE", itemPath("topologies", status)).then(() => go("topologies"));
  if (access === "view") return null;
  return (
    <>
      {access === "own" && (
        <ConfirmButton
          action="Delete"
          subject={name}
          consequence="It stops, and its revisions are gone. Its files stay."
          onConfirm={remove}
        />
      )}
      {!hasEnded && (
        <ConfirmButton
          action="Kill"
          subject={name}
          icon="stop"
          consequence="It stops, and can then only be started afresh."
          onConfirm={() => order("kill")}
        />
      )}
      {access === "own" && <ShareButton kind="topologies" item={status} />}
      {state !== "running" && (
        <Button icon="play" onClick={() => order("resume")}>
          {hasEnded ? "Start afresh" : state === "paused" ? "Resume" : "Try now"}
        </Button>
      )}
      {!hasEnded && state !== "paused" && (
        <Button icon="pause" onClick={() => order("pause")}>
          Pause
        </Button>
      )}
      <Button icon="edit" className="primary" onClick={() => go("edit", owner, name)}>
        Edit
      </Button>
    </>
  );
}

function Watch({ status, refresh }: { status: Api["TopologyStatus"]; refresh(): void }) {
  const yaml =
    usePoll<Api["Text"]>(`${itemPath("topologies", status, "text")}?revision=${status.revision}`, Infinity)
      .data?.yaml ?? "";
  const catalog = usePoll<Api["Catalog"]>("/api/catalog", Infinity).data;
  const [topology, planned, rates] = [useMemo(() => read(yaml), [yaml]), status.parts, useRates(status)];
  const parts = useMemo(
    () => (yaml ? partsOf(topology, planned, catalog) : []),
    [yaml, topology, planned, catalog],
  );
  const places = useMemo(() => placesOf(yaml, parts), [yaml, parts]);
  const [order, dialog] = useOrder(status, refresh);

  const [selection, setSelection] = useState<Selection>();
  const [pane, setPane] = useState<(typeof PANES)[number]>(PANES[0]);
  const [[look, setLook], [streamName, setStreamName]] = [useState<Look>("Lines"), useState<string>()];
  const streams = planned.flatMap((part) => part.outputs).filter((stream) => stream.family === "row");
  const stream = streams.find((it) => it.name === streamName) ?? mostTelling(planned);
  const show = (name: string | undefined, look?: Look) => {
    if (!name) return;
    setStreamName(name);
    setPane(PANES[0]);
    if (look) setLook(look);
  };
  const select = (selection: Selection) => {
    const input = parts.flatMap((part) => part.inputs).find((it) => it.id === selection?.wire);
    const wired = input && streamOn(input, planned);
    // Windows cannot be shown, but the rows that a formatter makes of them can.
    const shown =
      input && wired?.family !== "row" && insertedOn(input, planned).length > 0
        ? planned.find((it) => it.from.includes(wired!.name))?.outputs[0]
        : wired;
    setSelection(selection);
    if (input) show(shown?.name, "Rows");
    else if (selection?.part) show(mainStreamOf(selection.part, planned)?.name);
  };

  const remarkOnBox = ({ name }: Part): Remark => {
    const own = plannedFor(name, planned);
    const [last, aside] = [own.at(-1), own.reduce((sum, part) => sum + setAside(part), 0)];
    const reason = own.map(outageOf).find(Boolean);
    const trouble = reason
      ? { isError: true, text: reason }
      : aside > 0
        ? { isError: false, text: `${counted(aside, "row")} set aside` }
        : undefined;
    const detail = last?.history ? "history" : last?.parallelism && counted(last.parallelism, "task");
    return { text: last && [counted(last.rows_out, "row"), detail].filter(Boolean).join(" · "), trouble };
  };
  const remarkOnWire = (input: Input): Remark => {
    const name = streamOn(input, planned)?.name;
    const reader = plannedFor(input.reader, planned).find((part) => name && part.from.includes(name));
    const [taking, giving] = [reader && rates.get(reader.name), name ? rates.get(name) : undefined];
    const rate = giving?.given ?? (reader?.from.length === 1 ? taking?.taken : undefined);
    const trouble = taking?.waiting
      ? { isError: false, text: `${formatCount(taking.waiting)} waiting` }
      : undefined;
    return { text: rate === undefined ? undefined : formatRate(rate), isFlowing: Boolean(rate), trouble };
  };
  const chosen = selection?.part === undefined ? [] : plannedFor(selection.part, planned);
  const mayRebalance = status.access !== "view" && status.state !== "finished" && status.state !== "killed";

  return (
    <main className="workbench watch">
      <header>
        <a href={link("topologies")}>Topologies</a>
        <span className="slash">/</span>
        <h1>{status.name}</h1>
        <StateBadge state={status.state} />
        <span className="spacer" />
        <Actions status={status} order={order} />
      </header>
      <Canvas
        {...{ parts, planned, places, selection, remarkOnBox, remarkOnWire }}
        onSelect={select}
        fitting={parts.length}
      />
      <aside className="inspector" aria-label="Inspector">
        {chosen.map((part) => (
          <PartFigures key={part.name} part={part} order={mayRebalance ? order : undefined} />
        ))}
        {chosen.length === 0 && <Overview status={status} description={textAt(topology, ["description"])} />}
      </aside>
      <section className="drawer open" aria-label="Details">
        <div className="bar">
          <Tabs
            label="Details"
            options={PANES}
            value={pane}
            counts={{ [PANES[1]]: planned.filter(setAside).length + Math.min(1, status.failures) }}
            onChange={(it) => setPane(it)}
          />
        </div>
        {pane === "Rows and charts" &&
          (stream?.family === "row" ? (
            <LiveView
              key={stream.name}
              {...{ stream, look }}
              item={status}
              streams={streams.map((it) => it.name)}
              isRunning={status.state === "running"}
              onLook={setLook}
              onStream={show}
            />
          ) : (
            <p className="nothing">There is nothing to show until it runs.</p>
          ))}
        {pane === "Rejects and errors" && <Errors status={status} onStream={(name) => show(name, "Rows")} />}
        {pane === "Dead letters" && <DeadLetters status={status} />}
        {pane === "Log" && <Logs kind="topologies" item={status} />}
        {pane === "Revisions" && <Revisions status={status} order={order} />}
      </section>
      {dialog}
    </main>
  );
}
