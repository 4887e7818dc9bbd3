import { Handle, type Node, type NodeProps, Position } from "@xyflow/react";

import type { Part } from "../topology/model";
import { textAt } from "../topology/value";
import { Icon } from "../ui/Icon";

/** What a page shows on a box or a wire. */
export interface Remark {
  text?: string;
  trouble?: { isError: boolean; text: string };
  isFlowing?: boolean;
}

export type BoxNode = Node<{ part: Part; remark: Remark }, "box">;

function subtitleOf({ kind, uses, settings }: Part): string {
  if (kind !== "node")
    return textAt(settings, [uses]) === "-"
      ? "screen"
      : textAt(settings, [uses]).replace(/^true$/, "") || uses;
  const window = textAt(settings, ["window", "size"]) || (settings.window ? "window" : "");
  return [uses.replace(/^.*\/|\.ya?ml$/g, ""), window].filter(Boolean).join(" · ");
}

export function Box({ data: { part, remark }, isConnectable }: NodeProps<BoxNode>) {
  const { trouble } = remark;
  const look = [part.path ? "" : "included", trouble ? (trouble.isError ? "error" : "warning") : ""];
  return (
    <div className={`box ${look.join(" ")}`} data-kind={part.kind}>
      {part.kind !== "source" && (
        <Handle type="target" position={Position.Left} isConnectable={isConnectable} />
      )}
      <span className="emblem">
        <Icon name={part.isFlow ? "flow" : part.kind} />
      </span>
      <span className="words">
        <strong title={part.name}>{part.name}</strong>
        <small>{subtitleOf(part)}</small>
      </span>
      {remark.text && <span className="figure">{remark.text}</span>}
      {trouble && (
        <span className="trouble" title={trouble.text}>
          {trouble.text.replaceAll("`", "")}
        </span>
      )}
      <Handle type="source" position={Position.Right} isConnectable={isConnectable} />
    </div>
  );
}
