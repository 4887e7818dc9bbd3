import { type Ref, useState } from "react";

import { Refusal, itemPath, request } from "../api/client";
import type { Api, ItemName } from "../api/types";
import { go } from "../route";
import { read } from "../topology/text";
import { isSame } from "../topology/value";
import { Button } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { formatDate } from "../ui/format";
import { notify } from "../ui/notices";
import { ResetDialog } from "../ui/ResetDialog";
import { type Draft, keepDraft } from "./drafts";
import { YamlView } from "./YamlView";

interface Props {
  draft: Draft;
  storageKey: string;
  /** For a topology that exists. */
  stored?: { item: ItemName; text: Api["Text"] };
  ref: Ref<HTMLButtonElement>;
  onTakeTheirs(theirs: Api["Text"]): void;
  onProblems(): void;
}

type Obstacle = { theirs: Api["Text"] } | { failure: Api["Failure"]; revision?: number };

export function Deploy({ draft, storageKey, stored, ref, onTakeTheirs, onProblems }: Props) {
  const [obstacle, setObstacle] = useState<Obstacle>();
  const movesOnly = stored !== undefined && !draft.vars && isSame(read(draft.yaml), read(stored.text.yaml));

  const send = (revision: number | undefined, reset: string[]) => {
    if (!stored)
      return request<Api["Applied"]>("POST", "/api/topologies", { name: draft.name, yaml: draft.yaml });
    const change: Api["TopologyChange"] = {
      yaml: draft.yaml,
      vars: { ...stored.text.vars, ...draft.vars },
      revision,
      reset,
      leave_stopped: movesOnly,
    };
    return request<Api["Applied"]>("PUT", itemPath("topologies", stored.item), change);
  };
  const deploy = async (revision = draft.revision, reset: string[] = []) => {
    try {
      const applied = await send(revision, reset);
      keepDraft(storageKey, undefined);
      notify(`Revision ${applied.revision}: ${applied.outcome}.`);
      go("topologies", applied.owner, applied.name);
    } catch (error) {
      const { status, failure } = Refusal.of(error);
      const theirs =
        stored && status === 409
          ? await request<Api["Text"]>("GET", itemPath("topologies", stored.item, "text"))
          : undefined;
      if (theirs && theirs.number !== revision) return setObstacle({ theirs });
      if (failure.resets.length > 0 && reset.length === 0) return setObstacle({ failure, revision });
      if (failure.problems.length > 0) onProblems();
      throw error;
    }
  };
  // The next obstacle may have come up meanwhile.
  const close = () => setObstacle((present) => (present === obstacle ? undefined : present));

  return (
    <>
      <Button ref={ref} icon="play" className="primary" onClick={() => deploy()}>
        {!stored ? "Deploy" : movesOnly ? "Save" : "Update"}
      </Button>
      {obstacle && "theirs" in obstacle && (
        <Dialog
          title="Somebody has saved this meanwhile"
          action="Replace it with mine"
          isDangerous
          isWide
          onSubmit={() => deploy(obstacle.theirs.number)}
          onClose={close}
          buttons={
            <Button onClick={() => [onTakeTheirs(obstacle.theirs), close()]}>Go on from theirs</Button>
          }
        >
          <p>
            {obstacle.theirs.author} saved revision {obstacle.theirs.number} on{" "}
            {formatDate(obstacle.theirs.created)}, and yours is a change of revision {draft.revision}. Nothing
            has been overwritten. If you go on from theirs, Undo brings yours back.
          </p>
          <YamlView yaml={obstacle.theirs.yaml} />
        </Dialog>
      )}
      {obstacle && "failure" in obstacle && (
        <ResetDialog
          failure={obstacle.failure}
          onConfirm={() => deploy(obstacle.revision, obstacle.failure.resets)}
          onClose={close}
        />
      )}
    </>
  );
}
