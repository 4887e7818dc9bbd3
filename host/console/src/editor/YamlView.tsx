import { useEffect, useRef } from "react";

import type { Finding } from "../topology/model";

interface Props {
  yaml: string;
  findings?: Finding[];
  /** To bring into view, from 1. */
  line?: number;
  /** Without it, the text can only be read. */
  onChange?(yaml: string): void;
}

const LINE_HEIGHT = 20;

export function YamlView({ yaml, findings = [], line, onChange }: Props) {
  const frame = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (line) frame.current?.scrollTo({ top: (line - 2) * LINE_HEIGHT });
  }, [line]);
  const lines = yaml.split("\n");
  const widest = lines.reduce((widest, line) => Math.max(widest, line.length), 0);

  return (
    <div className="yaml" ref={frame}>
      <ol aria-hidden>
        {lines.map((_, at) => {
          const finding = findings.find((it) => it.line === at + 1 && !it.file);
          return (
            <li
              key={at}
              className={finding ? (finding.severity === "error" ? "error" : "warning") : ""}
              title={finding?.message}
            >
              {at + 1}
            </li>
          );
        })}
      </ol>
      <textarea
        aria-label="YAML"
        value={yaml}
        rows={lines.length}
        style={{ minWidth: `${widest + 6}ch` }}
        wrap="off"
        spellCheck={false}
        readOnly={!onChange}
        onChange={(event) => onChange?.(event.target.value)}
      />
    </div>
  );
}
