import { useEffect, useRef } from "react";

import type { Api } from "../api/types";
import { formatCount, formatDuration } from "../ui/format";
import { Prose, sentence } from "../ui/notices";
import { type Knob, settingInWords } from "./knobs";

type Columns = Record<string, (trial: Api["Trial"]) => string>;

const duration = (seconds?: number | null) => (typeof seconds === "number" ? formatDuration(seconds) : "–");

const AGAINST_LABELS: Columns = {
  score: ({ score = 0 }) => score.toFixed(2),
  caught: ({ caught = 0, missed = 0 }) => `${caught} of ${caught + missed}`,
  "false alarms": (it) => formatCount(it.false_alarms ?? 0),
  delay: (it) => duration(it.delay_seconds),
  settling: (it) => duration(it.settling_seconds),
};

function columnsOf({ incidents, trials }: Api["SweepOutcome"]) {
  const columns: Columns = {
    ...(trials.some((it) => typeof it.nab === "number") && { nab: (it) => (it.nab ?? 0).toFixed(1) }),
    ...(typeof incidents === "number" && AGAINST_LABELS),
    signals: (it) => formatCount(it.signals ?? 0),
    changes: (it) => formatCount(it.changes ?? 0),
  };
  if (trials.some((it) => it.set_aside > 0)) columns["set aside"] = (it) => formatCount(it.set_aside);
  return Object.entries(columns);
}

interface Props {
  outcome: Api["SweepOutcome"];
  knobs: Knob[];
  selected: Api["Trial"] | undefined;
  onSelect(trial: Api["Trial"]): void;
}

export function TrialTable({ outcome, knobs, selected, onSelect }: Props) {
  const columns = columnsOf(outcome);
  const table = useRef<HTMLTableElement>(null);
  // The form that had the focus is gone.
  useEffect(() => table.current?.querySelector("input")?.focus(), []);

  const row = (trial: Api["Trial"], at: number) => (
    <tr
      key={at}
      className={trial === selected ? "selected" : ""}
      onClick={() => trial.rank && onSelect(trial)}
    >
      <td>
        {trial.rank && (
          <label className="check">
            <input
              type="radio"
              name="trial"
              aria-label={`Rank ${trial.rank}: ${settingInWords(knobs, trial.vars)}`}
              checked={trial === selected}
              onChange={() => onSelect(trial)}
            />
            {trial.rank}
          </label>
        )}
      </td>
      {knobs.map(({ variable }) => (
        <td key={variable}>
          <strong>{trial.vars[variable]}</strong>
        </td>
      ))}
      {trial.error ? (
        <td className="why" colSpan={columns.length}>
          <Prose text={sentence(trial.error)} />
        </td>
      ) : (
        columns.map(([heading, cell]) => (
          <td key={heading} className="number">
            {cell(trial)}
          </td>
        ))
      )}
    </tr>
  );

  return (
    <div className="rows trials">
      <table ref={table} aria-label="Settings, the best first">
        <thead>
          <tr>
            <th>rank</th>
            {knobs.map(({ name }) => (
              <th key={name}>{name}</th>
            ))}
            {columns.map(([heading]) => (
              <th key={heading} className="number">
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{outcome.trials.map(row)}</tbody>
      </table>
    </div>
  );
}
