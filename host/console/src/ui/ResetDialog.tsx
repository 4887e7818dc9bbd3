import type { Api } from "../api/types";
import { Dialog } from "./Dialog";
import { Prose, sentence } from "./notices";

interface Props {
  failure: Api["Failure"];
  onConfirm(): Promise<unknown>;
  onClose(): void;
}

export function ResetDialog({ failure, onConfirm, onClose }: Props) {
  return (
    <Dialog
      title="This needs a fresh start"
      action="Discard that, and go on"
      isDangerous
      onSubmit={onConfirm}
      onClose={onClose}
    >
      <p className="lines">
        <Prose text={sentence(failure.error)} />
      </p>
      <p>
        <Prose
          text={`What \`${failure.resets.join("` and `")}\` has kept so far would be discarded. All else keeps its state.`}
        />
      </p>
    </Dialog>
  );
}
