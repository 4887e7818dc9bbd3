import { Alert, StateBadge } from "../ui/controls";
import { counted } from "../ui/format";
import { sentence } from "../ui/notices";
import { type Answers, isGoing } from "./useAnswers";

function remarkOn(answers: Answers): string {
  const { state, count, waiting } = answers;
  if (count > 0) return [counted(count, "answer"), isGoing(answers) && waiting].filter(Boolean).join(" · ");
  if (isGoing(answers)) return waiting || "Waiting for the first answer…";
  return state === "finished" ? "No row fell into its span of time, so there is no answer." : "No answers";
}

/** How a query stands, and all that it has said beside its answers. */
export function Progress({ answers }: { answers: Answers }) {
  const { state, explanation, warnings, failure } = answers;
  return (
    <>
      <p className="progress">
        <StateBadge state={state} /> {remarkOn(answers)}
      </p>
      {failure && <Alert text={sentence(failure)} />}
      {state === "lost" && (
        <Alert text="The connection was lost, which ended the query. Run it again to go on." />
      )}
      {warnings.map((warning, at) => (
        <Alert key={at} kind="warning" text={warning} />
      ))}
      {explanation?.notes.map((note, at) => (
        <Alert key={at} kind="note" text={note} />
      ))}
    </>
  );
}
