const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function formatNumber(value: number): string {
  return (Math.abs(value) >= 1e6 ? compact : precise).format(value);
}

export function formatCount(count: number): string {
  return count >= 10_000 ? compact.format(count) : count.toLocaleString("en");
}

export function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatRate(perSecond: number): string {
  return `${formatCount(Math.round(perSecond))}/s`;
}

export function formatBytes(bytes: number): string {
  const unit = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** unit).toPrecision(3))} ${["B", "kB", "MB", "GB"][unit]}`;
}

export function formatSeconds(seconds: number): string {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

/** As a topology writes it, such as `1h30m`. */
export function formatDuration(seconds: number): string {
  if (seconds < 60) return `${Number(seconds.toFixed(3))}s`;
  const isShort = seconds < 3600;
  const count = Math.round(isShort ? seconds : seconds / 60);
  const [large, small] = isShort ? "ms" : "hm";
  return `${Math.floor(count / 60)}${large}${count % 60 ? `${count % 60}${small}` : ""}`;
}

export function formatDate(time: string | null | undefined): string {
  return time ? new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }) : "";
}

export function formatClock(time: string): string {
  return new Date(time).toLocaleTimeString(undefined, { hourCycle: "h23" });
}

/** `wanted`, or else the first of `wanted-2`, `wanted-3`... that is free. */
export function freeName(wanted: string, taken: string[]): string {
  let name = wanted;
  for (let number = 2; taken.includes(name); number += 1) name = `${wanted}-${number}`;
  return name;
}
