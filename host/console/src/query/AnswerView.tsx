import { useMemo, useState } from "react";

import type { Api } from "../api/types";
import { KeyChoice, KeyColours } from "../data/keys";
import type { Reading } from "../data/recent";
import { ROWS_LISTED, RowTable } from "../data/RowTable";
import { MOST_KEYS, isNumeric, keyOf, keysIn, seriesOf } from "../data/series";
import { TimeChart } from "../data/TimeChart";
import { counted } from "../ui/format";

const MOST_CHARTS = 12;

interface Props {
  explanation: Api["Explanation"];
  readings: Reading[];
}

/** Each number has a chart of its own, since a count and a mean seldom share a scale. */
export function AnswerView({ explanation: { fields, key }, readings }: Props) {
  const [chosen, setChosen] = useState("");
  const { keys, shown, charts, rows } = useMemo(() => {
    const keys = keysIn(readings, key);
    const shown = chosen ? [chosen] : keys.slice(0, MOST_KEYS);
    const charts = fields
      .filter((field) => isNumeric(field) && !key.includes(field.name))
      .slice(0, MOST_CHARTS)
      .map(({ name }) => ({ name, series: seriesOf(readings, key, shown, name, [], true) }));
    const rows = readings.map(({ row }) => row).filter((row) => !chosen || keyOf(row, key) === chosen);
    return { keys, shown, charts, rows: rows.slice(-ROWS_LISTED).reverse() };
  }, [readings, fields, key, chosen]);

  return (
    <>
      {charts.length > 0 && (
        <div className="card">
          <div className="charts">
            {charts.map(({ name, series }) => {
              const points = series.reduce((sum, { points }) => sum + points.length, 0);
              return (
                <figure key={name}>
                  <figcaption>{name}</figcaption>
                  {points === 0 ? (
                    <p className="nothing">No answer has a value for it.</p>
                  ) : (
                    <TimeChart
                      series={series}
                      hasLines
                      byTime
                      label={`${name}: ${counted(series.length, "line")}, ${counted(points, "point")}`}
                    />
                  )}
                </figure>
              );
            })}
          </div>
          {key.length > 0 && (
            <div className="toolbar">
              <KeyChoice keys={keys} value={chosen} isDrawn onChange={setChosen} />
              <ul className="legend">
                <KeyColours shown={shown} />
              </ul>
            </div>
          )}
        </div>
      )}
      <div className="card">
        <RowTable fields={fields} rows={rows} />
      </div>
    </>
  );
}
