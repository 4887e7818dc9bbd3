import { BaseEdge, type Edge, EdgeLabelRenderer, type EdgeProps, getBezierPath } from "@xyflow/react";

import type { Input } from "../topology/model";
import { textAt } from "../topology/value";
import type { Remark } from "./Box";

export type WireEdge = Edge<{ input: Input; inserted: string[]; remark: Remark }, "wire">;

export function Wire({ data, ...ends }: EdgeProps<WireEdge>) {
  const [path, x, y] = getBezierPath(ends);
  const { input, inserted, remark } = data!;
  const settings = [
    input.output && `.${input.output}`,
    textAt(input.written, ["grouping"]),
    textAt(input.written, ["buffer", "size"]) && "buffer",
  ];
  return (
    <>
      <BaseEdge
        path={path}
        interactionWidth={24}
        className={`${remark.isFlowing ? "flowing" : ""} ${remark.trouble ? "pressed" : ""}`}
      />
      <EdgeLabelRenderer>
        <div className="wire-label" style={{ transform: `translate(-50%, -50%) translate(${x}px, ${y}px)` }}>
          {settings.filter(Boolean).map((setting) => (
            <span key={setting}>{setting}</span>
          ))}
          {inserted.map((plugin, at) => (
            <span key={at} className="inserted">
              + {plugin}
            </span>
          ))}
          {remark.text && <span className="rate">{remark.text}</span>}
          {remark.trouble && <span className="pressed">{remark.trouble.text}</span>}
        </div>
      </EdgeLabelRenderer>
    </>
  );
}
