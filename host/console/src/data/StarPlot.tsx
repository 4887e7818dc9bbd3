import { formatNumber } from "../ui/format";
import type { Reading } from "./recent";
import { extent, keyOf, numberIn } from "./series";

interface Props {
  readings: Reading[];
  keyFields: string[];
  shown: string[];
  /** The numeric ones, and the one that is chosen. */
  fields: string[];
  field: string;
}

const MOST_RAYS = 12;
const RADIUS = 100;

/** So that the least value does not vanish in the centre. */
const INNER = 0.15;

interface Ray {
  name: string;
  range: [number, number];
  /** One for each star. */
  values: number[];
}

/** A ray for each field and a star for each key; or with too few fields, one star with a ray for each key. */
function raysOf({ readings, keyFields, shown, fields, field }: Props): Ray[] {
  const range = (field: string) =>
    extent(readings.map(({ row }) => numberIn(row, field)).filter(Number.isFinite));
  const latest = new Map(readings.map(({ row }) => [keyOf(row, keyFields), row]));
  const value = (key: string, field: string) => numberIn(latest.get(key) ?? {}, field);
  return fields.length >= 3
    ? fields
        .slice(0, MOST_RAYS)
        .map((name) => ({ name, range: range(name), values: shown.map((key) => value(key, name)) }))
    : shown.map((name) => ({ name, range: range(field), values: [value(name, field)] }));
}

export function StarPlot(props: Props) {
  const rays = raysOf(props);
  if (rays.length < 3)
    return <p className="nothing">A star plot takes three numeric fields, or three keys.</p>;
  const place = (ray: number, share: number) => {
    const angle = (2 * Math.PI * ray) / rays.length;
    return [Math.sin(angle) * share * RADIUS, -Math.cos(angle) * share * RADIUS] as const;
  };
  const outline = (shareOf: (ray: Ray) => number) =>
    rays.map((ray, at) => place(at, shareOf(ray)).join()).join(" ");
  const share = ({ range: [least, most], values }: Ray, star: number) => {
    const value = values[star] ?? NaN;
    return Number.isFinite(value)
      ? INNER + (1 - INNER) * (most > least ? (value - least) / (most - least) : 0.5)
      : 0;
  };

  return (
    <svg className="star" viewBox="-300 -128 600 256" role="img" aria-label="Star plot of the latest rows">
      {[INNER, (1 + INNER) / 2, 1].map((ring) => (
        <polygon key={ring} className="web" points={outline(() => ring)} />
      ))}
      {rays.map(({ name, range }, at) => {
        const [[x, y], [labelX, labelY]] = [place(at, 1), place(at, 1.12)];
        return (
          <g key={at}>
            <line className="web" x2={x} y2={y} />
            <text x={labelX} y={labelY} textAnchor={Math.abs(x) < 1 ? "middle" : x > 0 ? "start" : "end"}>
              {name.slice(0, 20)}{" "}
              {range.every(Number.isFinite) && <tspan>{range.map(formatNumber).join(" to ")}</tspan>}
            </text>
          </g>
        );
      })}
      {rays[0]!.values.map((_, star) => (
        <polygon key={star} className={`shape series-${star}`} points={outline((ray) => share(ray, star))} />
      ))}
    </svg>
  );
}
