import type { ComponentProps } from "react";

import { Alert } from "../ui/controls";
import { Prose, sentence } from "../ui/notices";
import { settingInWords } from "./knobs";
import { SignalChart } from "./SignalChart";
import { TrialTable } from "./TrialTable";

export function Results(props: ComponentProps<typeof TrialTable>) {
  const { outcome, knobs, selected } = props;
  const title = selected && `Signals with ${settingInWords(knobs, selected.vars)}`;
  return (
    <>
      <p>
        <Prose text={`${outcome.rule} ${outcome.ranking}`} />
      </p>
      {outcome.warnings.map((warning) => (
        <Alert key={warning} kind="warning" text={`${sentence(warning)}.`} />
      ))}
      <TrialTable {...props} />
      {title && (
        <section>
          <h3>{title}</h3>
          <SignalChart chart={outcome.chart} marks={selected.marks} label={title} />
        </section>
      )}
    </>
  );
}
