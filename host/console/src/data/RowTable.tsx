import type { Api, Row } from "../api/types";
import { cellText, isNumeric } from "./series";

/** Of rows that keep coming. */
export const ROWS_LISTED = 100;

const MOST_COLUMNS = 60;
const LONGEST_CELL = 400;

export function RowTable({ fields, rows }: { fields: Api["Field"][]; rows: Row[] }) {
  const columns = fields
    .slice(0, MOST_COLUMNS)
    .map((field) => ({ ...field, style: isNumeric(field) ? "number" : "" }));
  return (
    <div className="rows">
      <table>
        <thead>
          <tr>
            {columns.map(({ name, type, style }) => (
              <th key={name} className={style}>
                {name} <small>{type}</small>
              </th>
            ))}
            <th className="rest">
              {fields.length > MOST_COLUMNS && `and ${fields.length - MOST_COLUMNS} more`}
            </th>
          </tr>
        </thead>
        <tbody>
          {rows.map((row, at) => (
            <tr key={at}>
              {columns.map(({ name, style }) => (
                <td key={name} className={style}>
                  {cellText(row[name]).slice(0, LONGEST_CELL)}
                </td>
              ))}
              <td aria-hidden />
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
