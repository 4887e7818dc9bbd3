import { useEffect, useRef, useState } from "react";

import type { Api } from "../api/types";
import { withEveryBranchShown } from "../topology/edits";
import { Button } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { download } from "../ui/download";
import { type Criteria, Judging, askedBy } from "./Judging";
import { KnobList, type Picks } from "./KnobList";
import { type Knob, withVariables } from "./knobs";
import { Results } from "./Results";
import type { SignalStream } from "./streams";
import { useSweep } from "./useSweep";

interface Props {
  node: string;
  draft: Api["Draft"];
  knobs: Knob[];
  streams: SignalStream[];
  picks: Picks;
  criteria: Criteria;
  onPicks(picks: Picks): void;
  onCriteria(change: Criteria): void;
  onApply(varied: Knob[], values: Record<string, string>): void;
  onClose(): void;
}

export function TuneDialog({ node, draft, knobs, streams, picks, onApply, onClose, ...props }: Props) {
  const { swept, isRunning, run, stop, forget } = useSweep();
  const [clicked, setClicked] = useState<Api["Trial"]>();
  const stream = streams.find((it) => it.name === props.criteria.stream) ?? streams[0];
  const criteria = { ...props.criteria, stream: stream?.name ?? node };
  const varied = knobs.filter((it) => picks[it.name]?.isVaried);
  const frame = { title: `Tune ${node}`, isWide: true, onClose };

  const form = useRef<HTMLFieldSetElement>(null);
  // The button that had the focus is gone after a refusal, a stop or a step back.
  useEffect(() => form.current?.querySelector<HTMLElement>(".varied > input")?.focus(), [isRunning, swept]);

  const start = async () => {
    if (varied.length === 0) throw new Error("tick at least one setting to vary");
    await run({
      draft: { ...draft, yaml: withEveryBranchShown(withVariables(draft.yaml, varied)) },
      vary: varied.map(({ name, variable }) => ({ name: variable, values: picks[name]!.values })),
      ...askedBy(criteria),
    });
  };
  if (!swept)
    return (
      <Dialog
        {...frame}
        action={isRunning ? "Running…" : "Run"}
        staysOpen
        onSubmit={start}
        buttons={
          isRunning && (
            <Button icon="stop" autoFocus onClick={stop}>
              Stop
            </Button>
          )
        }
      >
        <fieldset ref={form} className="tuning" disabled={isRunning}>
          <KnobList {...{ knobs, picks }} onChange={props.onPicks} />
          <Judging {...{ streams, criteria }} onChange={props.onCriteria} />
        </fieldset>
      </Dialog>
    );

  const { outcome, report } = swept;
  const selected = outcome.trials.find((it) => it === clicked) ?? outcome.trials.find((it) => it.rank === 1);
  return (
    <Dialog
      {...frame}
      action={selected && (selected.rank === 1 ? "Apply the best" : `Apply rank ${selected.rank}`)}
      onSubmit={async () => selected && onApply(varied, selected.vars)}
      buttons={
        <>
          <Button icon="undo" onClick={forget}>
            Back
          </Button>
          <Button icon="download" onClick={() => download(`sweep-${node}.html`, report)}>
            Download report
          </Button>
          <span className="spacer" />
        </>
      }
    >
      <Results {...{ outcome, selected }} knobs={varied} onSelect={setClicked} />
    </Dialog>
  );
}
