import { type ReactNode, useMemo, useState } from "react";

import type { Api } from "../api/types";
import { Choice, Tabs } from "../ui/controls";
import { counted } from "../ui/format";
import { Histogram } from "./Histogram";
import { KeyChoice, KeyColours } from "./keys";
import type { Reading } from "./recent";
import { ROWS_LISTED, RowTable } from "./RowTable";
import { MOST_KEYS, hasTimes, isNumeric, isSignalField, keyOf, keysIn, seriesOf } from "./series";
import { StarPlot } from "./StarPlot";
import { TimeChart } from "./TimeChart";

export const LOOKS = ["Lines", "Points", "Histogram", "Star", "Rows"] as const;
export type Look = (typeof LOOKS)[number];

interface Props {
  stream: Api["Stream"];
  readings: Reading[];
  look: Look;
  onLook(look: Look): void;
  /** Shown while there are no rows. */
  waiting: string;
  children?: ReactNode;
}

export function DataView({ stream, readings, look: wanted, onLook, waiting, children }: Props) {
  const [choice, setChoice] = useState<{ field?: string; key?: string; mark?: string }>({});
  const numeric = stream.fields.filter(isNumeric);
  const usual =
    numeric.find((it) => it.type === "float") ??
    numeric.find((it) => !stream.key.includes(it.name)) ??
    numeric[0];
  const field = numeric.find((it) => it.name === choice.field)?.name ?? usual?.name;
  const look = field ? wanted : "Rows";
  const marks = stream.fields.filter((it) => isSignalField(it) || it.type === "int" || it.type === "bool");

  const { keys, shown, series } = useMemo(() => {
    const keys = keysIn(readings, stream.key);
    const shown = choice.key ? [choice.key] : keys.slice(0, MOST_KEYS);
    const signals = choice.mark ? [choice.mark] : stream.fields.filter(isSignalField).map((it) => it.name);
    return { keys, shown, series: field ? seriesOf(readings, stream.key, shown, field, signals) : [] };
  }, [readings, stream, choice, field]);
  const points = series.flatMap(({ points }) => points);
  const isOverTime = look === "Lines" || look === "Points";
  const label = `${field} of ${stream.name}: ${counted(points.length, "point")}`;

  const picture = () => {
    if (readings.length === 0) return <p className="nothing">{waiting}</p>;
    if (look === "Rows" || !field) {
      const rows = readings
        .map(({ row }) => row)
        .filter((row) => !choice.key || keyOf(row, stream.key) === choice.key);
      return <RowTable fields={stream.fields} rows={rows.slice(-ROWS_LISTED).reverse()} />;
    }
    if (look === "Star") {
      return (
        <StarPlot
          {...{ readings, shown, field }}
          keyFields={stream.key}
          fields={numeric.map((it) => it.name)}
        />
      );
    }
    if (points.length === 0) return <p className="nothing">These rows have no value for {field}.</p>;
    if (look === "Histogram") return <Histogram series={series} label={label} />;
    return (
      <TimeChart series={series} hasLines={look === "Lines"} byTime={hasTimes(readings)} label={label} />
    );
  };

  return (
    <div className="data-view">
      <div className="toolbar">
        {children}
        <Tabs
          label="View"
          kind="segments"
          options={field ? LOOKS : (["Rows"] as const)}
          value={look}
          onChange={onLook}
        />
        {look !== "Rows" && (
          <Choice
            label="Show"
            value={field}
            options={numeric.map((it) => it.name)}
            onChange={(field) => setChoice({ ...choice, field })}
          />
        )}
        <KeyChoice
          keys={keys}
          value={choice.key}
          isDrawn={look !== "Rows"}
          onChange={(key) => setChoice({ ...choice, key })}
        />
        {isOverTime && marks.length > 0 && (
          <Choice
            label="Mark"
            value={choice.mark}
            none="signals"
            options={marks.map((it) => it.name)}
            onChange={(mark) => setChoice({ ...choice, mark })}
          />
        )}
      </div>
      {picture()}
      {look !== "Rows" && points.length > 0 && (
        <ul className="legend">
          {(look !== "Star" || numeric.length >= 3) && <KeyColours shown={shown} unnamed={field} />}
          {isOverTime && marks.length > 0 && (
            <li className="signals">
              <i /> {counted(points.filter((point) => point.isSignal).length, "signal")}
            </li>
          )}
        </ul>
      )}
    </div>
  );
}
