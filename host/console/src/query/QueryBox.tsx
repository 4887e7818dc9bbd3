interface Props {
  text: string;
  /** Where a fault starts and ends. */
  marked?: [number, number];
  onChange(text: string): void;
}

/** A text area cannot mark a word, so a copy of the text lies behind it. That copy also gives it its height. */
export function QueryBox({ text, marked, onChange }: Props) {
  const [start, end] = marked ?? [text.length, text.length];
  return (
    <div className="query-box">
      <div aria-hidden>
        {text.slice(0, start)}
        {marked && <mark>{text.slice(start, end)}</mark>}
        {`${text.slice(end)}\n`}
      </div>
      <textarea
        aria-label="Query"
        aria-invalid={Boolean(marked)}
        value={text}
        placeholder="EVERY 20 seconds compute the mean of value of the last 10 minutes BY id FROM file readings.csv"
        spellCheck={false}
        autoFocus
        onChange={(event) => onChange(event.target.value)}
      />
    </div>
  );
}
