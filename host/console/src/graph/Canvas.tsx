import {
  Background,
  Controls,
  type EdgeChange,
  type NodeChange,
  ReactFlow,
  useReactFlow,
  useStore,
} from "@xyflow/react";
import { type DragEvent, type ReactNode, useEffect, useState } from "react";

import type { Api } from "../api/types";
import { canRead } from "../topology/edits";
import { BOX, type Place, type Places } from "../topology/layout";
import { type Input, type Part, insertedOn } from "../topology/model";
import { Box, type BoxNode, type Remark } from "./Box";
import { Wire, type WireEdge } from "./Wire";

/** A part's name, or a wire's id. */
export type Selection = { part: string; wire?: never } | { wire: string; part?: never } | undefined;

export interface Editing {
  onMove(moved: Places): void;
  onConnect(from: Part, reader: Part): void;
  onDrop(item: string, place: Place): void;
}

interface Props {
  parts: Part[];
  planned: Api["PartPlan"][];
  places: Places;
  selection: Selection;
  onSelect(selection: Selection): void;
  remarkOnBox(part: Part): Remark;
  remarkOnWire?(input: Input): Remark;
  editing?: Editing;
  /** The view is fitted again when this changes. */
  fitting: unknown;
  children?: ReactNode;
}

export const DRAGGED = "application/x-contextor-part";

const [BOXES, WIRES] = [{ box: Box }, { wire: Wire }];
const FIT = { padding: 0.12, maxZoom: 1.1 };

export function Canvas({
  parts,
  planned,
  places,
  selection,
  onSelect,
  remarkOnBox,
  remarkOnWire,
  editing,
  fitting,
  children,
}: Props) {
  const { fitView, screenToFlowPosition } = useReactFlow();
  const [dragged, setDragged] = useState<Places>(new Map());
  const size = useStore(({ width, height }) => `${width} ${height}`);
  const named = (name: string) => parts.find((part) => part.name === name);
  // On an empty canvas, fitting would wait for the first box, and then pull it from under the pointer.
  const [fitted, setFitted] = useState<string>();
  const view = `${String(fitting)} ${size}`;
  useEffect(() => {
    if (fitted !== view && parts.length > 0) void fitView(FIT);
    setFitted(view);
  }, [fitView, fitted, view, parts.length]);

  const nodes = parts.map((part): BoxNode => ({
    id: part.name,
    type: "box",
    ...BOX,
    measured: BOX,
    position: dragged.get(part.name) ?? places.get(part.name) ?? { x: 0, y: 0 },
    selected: selection?.part === part.name,
    ariaLabel: `${part.kind} ${part.name}`,
    data: { part, remark: remarkOnBox(part) },
  }));
  const edges = parts
    .flatMap((part) => part.inputs)
    .filter((input) => named(input.from))
    .map((input): WireEdge => ({
      id: input.id,
      type: "wire",
      source: input.from,
      target: input.reader,
      selected: selection?.wire === input.id,
      ariaLabel: `wire from ${input.stream} to ${input.reader}`,
      data: { input, inserted: insertedOn(input, planned), remark: remarkOnWire?.(input) ?? {} },
    }));

  const onNodesChange = (changes: NodeChange<BoxNode>[]) => {
    const moves = changes.filter((change) => change.type === "position");
    const moved: Places = new Map(moves.flatMap(({ id, position }) => (position ? [[id, position]] : [])));
    const isUnderWay = moves.some((move) => move.dragging);
    if (moves.length > 0) setDragged(isUnderWay ? moved : new Map());
    if (moved.size > 0 && !isUnderWay) editing?.onMove(moved);
    changes.forEach((change) => change.type === "select" && change.selected && onSelect({ part: change.id }));
  };
  const onEdgesChange = (changes: EdgeChange<WireEdge>[]) => {
    changes.forEach((change) => change.type === "select" && change.selected && onSelect({ wire: change.id }));
  };
  const drop = (event: DragEvent) => {
    event.preventDefault();
    const { x, y } = screenToFlowPosition({ x: event.clientX, y: event.clientY });
    editing?.onDrop(event.dataTransfer.getData(DRAGGED), { x: x - BOX.width / 2, y: y - BOX.height / 2 });
  };

  return (
    <div
      className={editing ? "canvas editing" : "canvas"}
      onDragOver={(event) => editing && event.preventDefault()}
      onDrop={drop}
    >
      <ReactFlow
        {...{ nodes, edges, onNodesChange, onEdgesChange }}
        nodeTypes={BOXES}
        edgeTypes={WIRES}
        nodesDraggable={Boolean(editing)}
        nodesConnectable={Boolean(editing)}
        isValidConnection={({ source, target }) => canRead(named(target)!, named(source)!)}
        onConnect={({ source, target }) => editing?.onConnect(named(source)!, named(target)!)}
        onPaneClick={() => onSelect(undefined)}
        connectionRadius={48}
        deleteKeyCode={null}
        selectionKeyCode={null}
        multiSelectionKeyCode={null}
        minZoom={0.2}
        snapGrid={[8, 8]}
        snapToGrid
      >
        <Background gap={16} />
        <Controls showInteractive={false} fitViewOptions={FIT} />
      </ReactFlow>
      {children}
    </div>
  );
}
