import { useMemo, useRef, useState } from "react";
import { flushSync } from "react-dom";

import { request } from "../api/client";
import type { Api, ItemName } from "../api/types";
import type { Remark } from "../graph/Box";
import { Canvas, type Editing, type Selection } from "../graph/Canvas";
import { link } from "../route";
import { connect, disconnect, removePart, withEveryBranchShown } from "../topology/edits";
import { BOX, GAP, type Place, automaticPlaces, freePlace, placesOf, withPlaces } from "../topology/layout";
import {
  type Finding,
  type Part,
  SECTIONS,
  mainStreamOf,
  partsOf,
  plannedFor,
  streamOn,
} from "../topology/model";
import { edit as editText, read, spansOf } from "../topology/text";
import type { Value } from "../topology/value";
import { Button, Tabs } from "../ui/controls";
import { counted, freeName } from "../ui/format";
import { Icon } from "../ui/Icon";
import { useTitle } from "../ui/Page";
import { Deploy } from "./Deploy";
import type { Draft } from "./drafts";
import { Findings } from "./Findings";
import { Guide } from "./Guide";
import { type Item, itemsIn } from "./items";
import { Palette } from "./Palette";
import { PartInspector } from "./PartInspector";
import { PreviewView } from "./PreviewView";
import { useCheck } from "./useCheck";
import { useDraft } from "./useDraft";
import { useShortcuts } from "./useShortcuts";
import { useToolbox } from "./useToolbox";
import { WireInspector } from "./WireInspector";
import { YamlView } from "./YamlView";

interface Props {
  user: Api["User"];
  saved: Draft;
  storageKey: string;
  stored?: { item: ItemName; text: Api["Text"] };
}

const PANES = ["YAML", "Problems", "Preview"] as const;
/** While the text is not YAML, the picture stays as it last was. */
function useLastReadable(yaml: string): [Value | undefined, boolean] {
  const [topology, [last, setLast]] = [useMemo(() => read(yaml), [yaml]), useState<Value>()];
  if (topology !== undefined && topology !== last) setLast(topology);
  return [topology ?? last, topology !== undefined];
}

export function Editor({ user, saved, stored, storageKey }: Props) {
  const reference = stored && `${stored.item.owner}/${stored.item.name}`;

  const { draft, isChanged, update, edit, undo, redo, canUndo, canRedo } = useDraft(storageKey, saved);
  const [topology, isReadable] = useLastReadable(draft.yaml);
  const toolbox = useToolbox(user, stored?.item.owner ?? user.name, topology);
  const submitted = stored?.text.vars;
  const vars = useMemo(() => ({ ...submitted, ...draft.vars }), [submitted, draft.vars]);
  const asked = { yaml: draft.yaml, vars, topology: reference };
  const check = useCheck(
    asked,
    JSON.stringify([
      toolbox.files.map((it) => it.path),
      toolbox.plugins.map((it) => it.changed),
      toolbox.sources,
    ]),
  );
  const parts = useMemo(
    () => partsOf(topology, check.planned, toolbox.catalog),
    [topology, check.planned, toolbox.catalog],
  );
  const places = useMemo(() => placesOf(draft.yaml, parts), [draft.yaml, parts]);

  const [selection, setSelection] = useState<Selection>();
  const [pane, setPane] = useState<(typeof PANES)[number]>();
  const [line, setLine] = useState<number>();
  const [fitting, setFitting] = useState(0);
  const [preview, setPreview] = useState<{ topology: string; result: Api["Preview"] }>();
  const [search, deploy] = [useRef<HTMLInputElement>(null), useRef<HTMLButtonElement>(null)];
  const part = parts.find((it) => it.name === selection?.part);
  const input = parts.flatMap((it) => it.inputs).find((it) => it.id === selection?.wire);
  const findings = parts.length > 0 || isChanged ? check.findings : [];
  const errors = findings.filter((finding) => finding.severity === "error").length;
  useTitle(draft.name);

  const select = (selection: Selection) => {
    const start = spansOf(draft.yaml, [parts.find((it) => it.name === selection?.part)?.path ?? []])[0]?.[0];
    setSelection(selection);
    setLine(start === undefined ? undefined : draft.yaml.slice(0, start).split("\n").length);
  };
  /** Without a place, it goes after the selected part, and reads that. */
  const add = (item: Item, dropped?: Place) => {
    const name = freeName(
      item.name,
      parts.map((it) => it.name),
    );
    const feeder = dropped || item.kind === "source" || part?.kind === "sink" ? undefined : part;
    const beside = feeder && places.get(feeder.name);
    const place =
      dropped ??
      freePlace(beside ? { x: beside.x + BOX.width + GAP.x, y: beside.y } : { x: 0, y: 0 }, places);
    const settings = { ...(feeder && { from: feeder.name }), ...item.settings(name) };
    edit((text) =>
      withPlaces(editText(text, [SECTIONS[item.kind], name], settings), new Map([...places, [name, place]])),
    );
    setSelection({ part: name });
    if (!dropped) setFitting(fitting + 1);
  };
  const items = itemsIn(toolbox);
  const editing: Editing = {
    onMove: (moved) =>
      edit((text) => withPlaces(text, new Map([...places, ...moved])), `move ${[...moved.keys()]}`),
    onConnect: (from, reader) =>
      edit((text) => connect(text, from.kind === "sink" ? `${from.name}.errors` : from.name, reader)),
    onDrop: (id, place) => items.filter((item) => item.id === id).forEach((item) => add(item, place)),
  };
  const remove = () => {
    // In a form, those keys are meant for text.
    if (!document.activeElement?.closest(".canvas, .palette")) return;
    edit((text) => (part ? removePart(text, part) : input ? disconnect(text, input) : text));
    if (input) setSelection(undefined);
  };
  const deployAsTyped = () => {
    flushSync(() => (document.activeElement as HTMLElement | null)?.blur());
    deploy.current?.click();
  };
  const arrange = () => {
    edit((text) => withPlaces(text, automaticPlaces(parts)));
    setFitting(fitting + 1);
  };
  const runPreview = async () => {
    const result = await request<Api["Preview"]>("POST", "/api/preview", {
      ...asked,
      yaml: withEveryBranchShown(draft.yaml),
    });
    setPreview({ topology: JSON.stringify(topology), result });
    setPane("Preview");
  };
  const pick = (finding: Finding) => {
    if (finding.part) return select({ part: finding.part });
    setPane("YAML");
    setLine(finding.line ?? undefined);
  };
  useShortcuts({
    "/": () => search.current?.focus(),
    Delete: remove,
    Backspace: remove,
    Escape: () => setSelection(undefined),
    "Mod+z": undo,
    "Mod+Shift+z": redo,
    "Mod+y": redo,
    "Mod+s": deployAsTyped,
  });

  const isOutdated = preview?.topology !== JSON.stringify(topology);
  const remarkOnBox = ({ name, kind }: Part): Remark => {
    const own = findings.filter((finding) => finding.part === name);
    const [worst, tried] = [
      own.find((it) => it.severity === "error") ?? own[0],
      plannedFor(name, (isOutdated ? undefined : preview?.result.parts) ?? []).at(-1),
    ];
    return {
      trouble: worst && { isError: worst.severity === "error", text: worst.message },
      text: tried && kind !== "sink" ? counted(tried.rows_out, "row") : undefined,
    };
  };
  const inspecting = { draft: asked, parts, check, toolbox, edit, onSelect: select };
  const previewed = preview?.result.parts ?? [];

  return (
    <main className="workbench editor">
      <header>
        <a href={link("topologies")}>Topologies</a>
        <span className="slash">/</span>
        {stored ? (
          <h1>
            <a href={link("topologies", stored.item.owner, stored.item.name)}>{draft.name}</a>
          </h1>
        ) : (
          <input
            className="title"
            aria-label="Name of the topology"
            value={draft.name}
            onChange={({ target }) => update((it) => ({ ...it, name: target.value }), "name")}
          />
        )}
        {isChanged && (
          <span className="aside">
            Not deployed yet ·{" "}
            <Button className="link" onClick={() => update(() => saved)}>
              discard
            </Button>
          </span>
        )}
        <span className="spacer" />
        <Button icon="undo" className="quiet" aria-label="Undo" disabled={!canUndo} onClick={undo} />
        <Button icon="redo" className="quiet" aria-label="Redo" disabled={!canRedo} onClick={redo} />
        <Button icon="topology" disabled={parts.length === 0} onClick={arrange}>
          Arrange
        </Button>
        <Button icon="eye" disabled={parts.length === 0} onClick={runPreview}>
          Preview
        </Button>
        <Deploy
          {...{ draft, storageKey, stored }}
          ref={deploy}
          onProblems={() => setPane("Problems")}
          onTakeTheirs={({ yaml, number }) => update((it) => ({ name: it.name, yaml, revision: number }))}
        />
      </header>

      <Palette items={items} searchRef={search} onAdd={add} />
      <div className="middle">
        <Canvas
          {...{ parts, places, selection, remarkOnBox, fitting }}
          planned={check.planned}
          onSelect={select}
          editing={isReadable ? editing : undefined}
        >
          {parts.length === 0 && isReadable && <p className="hint">Drag a source here from the left.</p>}
          {!isReadable && (
            <p className="hint cover">The YAML has an error. The picture follows once it is mended.</p>
          )}
        </Canvas>
        <section className={pane ? "drawer open" : "drawer"} aria-label="Details">
          <div className="bar">
            <Tabs
              label="Details"
              options={PANES}
              value={pane}
              counts={{ Problems: findings.length }}
              onChange={(it) => setPane(it === pane ? undefined : it)}
            />
            <span className="spacer" />
            {parts.length > 0 && (
              <span
                className={errors > 0 ? "verdict error" : "verdict"}
                aria-busy={check.yaml !== draft.yaml}
              >
                <Icon name={errors > 0 ? "warning" : "done"} />{" "}
                {errors > 0 ? `${counted(errors, "thing")} to mend` : "Ready to run"}
              </span>
            )}
          </div>
          {pane === "YAML" && (
            <YamlView
              yaml={draft.yaml}
              findings={findings}
              line={line}
              onChange={(yaml) => edit(() => yaml, "typing")}
            />
          )}
          {pane === "Problems" && (
            <div className="scrolling">
              {findings.length > 0 ? (
                <Findings findings={findings} onPick={pick} />
              ) : (
                <p className="nothing">There are none.</p>
              )}
            </div>
          )}
          {pane === "Preview" &&
            (preview ? (
              <PreviewView
                preview={preview.result}
                isOutdated={isOutdated}
                stream={part ? mainStreamOf(part.name, previewed) : input && streamOn(input, previewed)}
              />
            ) : (
              <p className="nothing">
                Preview runs the draft on its files or its latest messages, and writes nothing.
              </p>
            ))}
        </section>
      </div>
      <aside className="inspector" aria-label="Inspector" inert={!isReadable}>
        {part ? (
          <PartInspector key={part.name} part={part} {...inspecting} />
        ) : input ? (
          <WireInspector key={input.id} input={input} {...inspecting} />
        ) : (
          <Guide topology={topology} edit={edit} />
        )}
      </aside>
    </main>
  );
}
