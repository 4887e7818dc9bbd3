import type { Api } from "../api/types";
import { KeyColours } from "../data/keys";
import { formatNumber } from "../ui/format";

/** In the picture's own units. The signals' strip lies below the data. */
const [DATA_HEIGHT, STRIP_TOP, HEIGHT] = [100, 108, 120];

interface Props {
  chart: Api["Chart"];
  /** The steps that have a signal. */
  marks: number[];
  label: string;
}

export function SignalChart({ chart: { field, steps, ticks, series, incidents }, marks, label }: Props) {
  const readings = series.flatMap(({ points }) => points.flatMap(([, ...range]) => range));
  const [least, most] = [Math.min(...readings), Math.max(...readings)];
  // Halved, so that no difference overflows.
  const share = (value: number) => (most > least ? (value / 2 - least / 2) / (most / 2 - least / 2) : 0.5);
  const y = (value: number) => (2 + DATA_HEIGHT * (1 - share(value))).toFixed(1);
  const line = ({ points }: Api["Series"]) =>
    points.map(([step, low, high], at) => `${at ? "L" : "M"}${step}.5 ${y(high)}V${y(low)}`).join("");
  const marksFrom = (top: number) => marks.map((step) => `M${step}.5 ${top}V${HEIGHT}`).join("");

  return (
    <div className="signal-chart">
      <div className="scale">
        {readings.length > 0 && [most, least].map((it, at) => <span key={at}>{formatNumber(it)}</span>)}
      </div>
      <svg viewBox={`0 0 ${steps} ${HEIGHT}`} preserveAspectRatio="none" role="img" aria-label={label}>
        {incidents.map(([first, last], at) => (
          <rect key={at} className="shaded" x={first} width={last - first + 1} height={HEIGHT} />
        ))}
        {series.map((it, at) => (
          <path key={it.key} className={`series-${at}`} d={line(it)} />
        ))}
        <path className="marks through" d={marksFrom(0)} />
        <path className="marks" d={marksFrom(STRIP_TOP)} />
      </svg>
      <div className="ticks">
        {ticks.map((tick, at) => (
          <span key={at}>{tick}</span>
        ))}
      </div>
      <ul className="legend">
        <KeyColours shown={series.map(({ key }) => (key ? `${field} of ${key}` : (field ?? "")))} />
        {incidents.length > 0 && (
          <li>
            <i className="shaded" /> known incidents
          </li>
        )}
        <li>
          <i className="marks" /> signals
        </li>
      </ul>
    </div>
  );
}
