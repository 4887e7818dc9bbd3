import { unconfirmed } from "../api/client";
import { useStore } from "../store";
import { Dialog } from "./Dialog";
import { Prose, sentence } from "./notices";

/** Names what a request would lose. The request waits for the answer. */
export function LossDialog() {
  const question = useStore(unconfirmed)[0];
  return (
    question && (
      <Dialog
        key={question.losses.map(({ name }) => name).join()}
        title="This needs a confirmation"
        action="Go on"
        isDangerous
        onSubmit={async () => question.answer(true)}
        onClose={() => question.answer(false)}
      >
        {question.losses.map(({ name, message }) => (
          <p key={name}>
            <Prose text={`${sentence(message)}.`} />
          </p>
        ))}
      </Dialog>
    )
  );
}
