import { useState } from "react";

import { Button } from "../ui/controls";
import { counted } from "../ui/format";
import { MOST_SETTINGS, countSettings } from "./grid";
import type { Knob } from "./knobs";

/** By a knob's name. */
export type Picks = Record<string, { isVaried: boolean; values: string }>;

interface Props {
  knobs: Knob[];
  picks: Picks;
  onChange(picks: Picks): void;
}

function Size({ lists }: { lists: string[] }) {
  const count = countSettings(lists);
  if (lists.length === 0) return "Tick the settings to vary.";
  if (count === undefined) return "A list is not complete, or a range does not rise in one unit.";
  if (count <= MOST_SETTINGS) return `That makes ${counted(count, "setting")}.`;
  return (
    <span className="excess">
      That makes {counted(count, "setting")}, and the limit is {MOST_SETTINGS}.
    </span>
  );
}

export function KnobList({ knobs, picks, onChange }: Props) {
  const [showsAll, setShowsAll] = useState(false);
  const usual = knobs.filter((it) => it.isUsual || picks[it.name]);
  const varied = knobs.filter((it) => picks[it.name]?.isVaried);

  const row = ({ name, variable, isVariable, current, suggested }: Knob) => {
    const { isVaried, values } = picks[name] ?? { isVaried: false, values: suggested };
    const pick = (isVaried: boolean, values: string) => onChange({ ...picks, [name]: { isVaried, values } });
    return (
      <li key={name} className={isVaried ? "varied" : ""}>
        <label className="check">
          <input type="checkbox" checked={isVaried} onChange={({ target }) => pick(target.checked, values)} />
          {name}
        </label>
        <input
          aria-label={`Values of ${name}`}
          value={values}
          required={isVaried}
          spellCheck={false}
          autoComplete="off"
          onChange={({ target }) => pick(true, target.value)}
        />
        <span className="aside">
          {current ? `now ${current}` : "not set"} {isVariable && <code>{`\${${variable}}`}</code>}
        </span>
      </li>
    );
  };

  return (
    <section aria-label="What to vary">
      <h3>What to vary</h3>
      <p className="help">
        Give a list such as <code>2, 4, 8</code>, or a range such as <code>1..10:0.5</code> or{" "}
        <code>10m..60m:5m</code>. Every combination is run.
      </p>
      <ul className="knobs">{(showsAll ? knobs : usual).map(row)}</ul>
      <div className="line">
        {usual.length < knobs.length && (
          <Button className="link" onClick={() => setShowsAll(!showsAll)}>
            {showsAll ? "Fewer settings" : counted(knobs.length - usual.length, "more setting")}
          </Button>
        )}
        <span className="spacer" />
        <strong role="status">
          <Size lists={varied.map((it) => picks[it.name]!.values)} />
        </strong>
      </div>
    </section>
  );
}
