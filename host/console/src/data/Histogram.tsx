import { counted, formatNumber } from "../ui/format";
import { type Series, extent } from "./series";

const BINS = 30;

export function Histogram({ series, label }: { series: Series[]; label: string }) {
  const [least, most] = extent(series.flatMap(({ points }) => points.map(({ y }) => y)));
  const width = (most - least) / BINS || 1;
  const bins = Array.from({ length: most > least ? BINS : 1 }, () => series.map(() => 0));
  series.forEach(({ points }, key) => {
    for (const { y } of points)
      bins[Math.min(bins.length - 1, Math.floor((y - least) / width) || 0)]![key]! += 1;
  });
  const totals = bins.map((counts) => counts.reduce((sum, count) => sum + count, 0));
  const tallest = Math.max(...totals);

  return (
    <div className="histogram" role="img" aria-label={label}>
      <span className="top">{counted(tallest, "row")}</span>
      <div className="bars">
        {bins.map((counts, bin) => (
          <div key={bin} title={`${counted(totals[bin]!, "row")} from ${formatNumber(least + bin * width)}`}>
            {counts.map((count, key) => (
              <i key={key} className={`series-${key}`} style={{ height: `${(count / tallest) * 100}%` }} />
            ))}
          </div>
        ))}
      </div>
      <div className="scale">
        {(most > least ? [0, 0.25, 0.5, 0.75, 1] : [0]).map((share) => (
          <span key={share}>{formatNumber(least + share * (most - least))}</span>
        ))}
      </div>
    </div>
  );
}
