import { useEffect, useRef } from "react";
import uPlot from "uplot";

import { formatNumber } from "../ui/format";
import { useScheme } from "../ui/useScheme";
import type { Series } from "./series";

interface Props {
  series: Series[];
  hasLines: boolean;
  byTime: boolean;
  label: string;
}

const SIGNAL_RADIUS = 5;

const DAY = "\n{D} {MMM} {YYYY}";
/** For ticks at least so many seconds apart: the label, and what is added in a new year, month or day. */
const TIME_LABELS = [
  [28 * 86_400, "{MMM}", "\n{YYYY}"],
  [86_400, "{D} {MMM}", "\n{YYYY}"],
  [60, "{HH}:{mm}", DAY, null, DAY],
  [1, "{HH}:{mm}:{ss}", DAY, null, DAY],
  [0, "{HH}:{mm}:{ss}.{fff}", DAY, null, DAY],
].map(([least, ...labels]) => [
  least,
  ...labels,
  ...Array<null>(7 - labels.length).fill(null),
  1,
]) as uPlot.Axis.Values;

/** uPlot takes one value for each x, so points at the same moment are moved a microsecond apart. */
function tableOf({ points }: Series): uPlot.AlignedData {
  let last = -Infinity;
  return [points.map(({ x }) => (last = Math.max(x, last + 1e-6))), points.map(({ y }) => y)];
}

function markSignals(plot: uPlot, series: Series[], colour: string): void {
  const { ctx } = plot;
  ctx.save();
  [ctx.strokeStyle, ctx.lineWidth] = [colour, 2 * devicePixelRatio];
  for (const { x, y } of series.flatMap(({ points }) => points.filter((point) => point.isSignal))) {
    ctx.beginPath();
    ctx.arc(
      plot.valToPos(x, "x", true),
      plot.valToPos(y, "y", true),
      SIGNAL_RADIUS * devicePixelRatio,
      0,
      2 * Math.PI,
    );
    ctx.stroke();
  }
  ctx.restore();
}

export function TimeChart({ series, hasLines, byTime, label }: Props) {
  const [frame, plot, latest] = [useRef<HTMLDivElement>(null), useRef<uPlot>(undefined), useRef(series)];
  const [scheme, count] = [useScheme(), series.length];

  useEffect(() => {
    const element = frame.current!;
    const colour = (name: string) => getComputedStyle(element).getPropertyValue(`--${name}`);
    const lines = { stroke: colour("line"), width: 1 };
    const axis = { stroke: colour("muted"), grid: lines, ticks: lines, font: `11px ${colour("font")}` };
    const drawn = Array.from({ length: count }, (_, at): uPlot.Series => {
      const stroke = colour(`series-${at}`);
      const points = { show: hasLines ? undefined : true, size: 4, stroke, fill: stroke };
      return { stroke, points, width: 1.5, spanGaps: true, paths: hasLines ? undefined : () => null };
    });
    const options: uPlot.Options = {
      width: element.clientWidth,
      height: element.clientHeight,
      legend: { show: false },
      cursor: { show: false },
      padding: [12, 16, 0, 0],
      scales: { x: { time: byTime } },
      axes: [
        { ...axis, size: byTime ? 44 : 28, space: 80, values: byTime ? TIME_LABELS : undefined },
        { ...axis, size: 60, values: (_, ticks) => ticks.map(formatNumber) },
      ],
      series: [{}, ...drawn],
      hooks: { draw: [(plot) => markSignals(plot, latest.current, colour("danger"))] },
    };
    const chart = (plot.current = new uPlot(options, uPlot.join(latest.current.map(tableOf)), element));
    const observer = new ResizeObserver(() =>
      chart.setSize({ width: element.clientWidth, height: element.clientHeight }),
    );
    observer.observe(element);
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, [frame, plot, latest, count, hasLines, byTime, scheme]);

  useEffect(() => {
    latest.current = series;
    plot.current?.setData(uPlot.join(series.map(tableOf)));
  }, [plot, latest, series]);

  return <div className="chart" ref={frame} role="img" aria-label={label} />;
}
