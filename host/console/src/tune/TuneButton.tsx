import { useRef, useState } from "react";
import { flushSync } from "react-dom";

import type { InspectorProps } from "../editor/PartInspector";
import type { Schema } from "../forms/schema";
import type { Part } from "../topology/model";
import { Button } from "../ui/controls";
import { notify } from "../ui/notices";
import type { Criteria } from "./Judging";
import type { Picks } from "./KnobList";
import { type Knob, knobsOf, overridesIn, settingInWords, withValues } from "./knobs";
import { streamsFrom } from "./streams";
import { TuneDialog } from "./TuneDialog";

interface Props extends InspectorProps {
  part: Part;
  parameters: Schema | undefined;
}

/** It keeps what was chosen in its dialog, since a coarse sweep is often followed by a fine one. */
export function TuneButton({ part, parameters, parts, draft, check, toolbox, edit }: Props) {
  const [[isOpen, setOpen], button] = [useState(false), useRef<HTMLButtonElement>(null)];
  const [[picks, setPicks], [criteria, setCriteria]] = [useState<Picks>({}), useState<Criteria>({})];
  const knobs = knobsOf(part, { parameters, node: toolbox.catalog?.node as Schema }, draft.yaml, draft.vars);
  if (knobs.length === 0) return null;

  const apply = (varied: Knob[], values: Record<string, string>) => {
    edit((text) => withValues(text, varied, values), undefined, overridesIn(varied, values));
    notify(`The draft now has ${settingInWords(varied, values)}.`);
  };
  const close = () => {
    flushSync(() => setOpen(false));
    button.current?.focus();
  };
  return (
    <>
      <Button
        ref={button}
        icon="tune"
        title="Try several values, and rank them"
        onClick={() => setOpen(true)}
      >
        Tune
      </Button>
      {isOpen && (
        <TuneDialog
          {...{ draft, knobs, picks, criteria }}
          node={part.name}
          streams={streamsFrom(part, parts, check.planned)}
          onPicks={setPicks}
          onCriteria={(change) => setCriteria((it) => ({ ...it, ...change }))}
          onApply={apply}
          onClose={close}
        />
      )}
    </>
  );
}
