import { ReactFlowProvider } from "@xyflow/react";

import { itemPath } from "../api/client";
import type { Api, ItemName } from "../api/types";
import { usePoll } from "../api/usePoll";
import { Alert } from "../ui/controls";
import { freeName } from "../ui/format";
import { wordsOf } from "../ui/notices";
import { Page } from "../ui/Page";
import { keyOfChange, keyOfNew } from "./drafts";
import { Editor } from "./Editor";

const BLANK = "sources:\n\nnodes:\n\nsinks:\n";

interface Props {
  user: Api["User"];
  item?: ItemName;
  /** Tells the drafts of new topologies apart. */
  draftId?: string;
}

export function EditorPage({ user, item, draftId }: Props) {
  const { data: text, refusal } = usePoll<Api["Text"]>(
    item && itemPath("topologies", item, "text"),
    Infinity,
  );
  const { data: all } = usePoll<Api["Summary"][]>("/api/topologies", Infinity);
  const summary = all?.find((it) => it.owner === item?.owner && it.name === item.name);
  const access = item ? summary?.access : user.role === "viewer" ? "view" : "own";
  if (refusal || access === "view") {
    return (
      <Page title="Editor" about="">
        <Alert text={refusal ? wordsOf(refusal) : "You may look, but not edit."} />
      </Page>
    );
  }
  if (!all || (item && !(text && summary))) return null;

  const taken = all.filter((it) => it.owner === user.name).map((it) => it.name);
  const saved =
    item && text
      ? { name: item.name, yaml: text.yaml, revision: text.number }
      : { name: freeName("my-topology", taken), yaml: BLANK };
  return (
    <ReactFlowProvider>
      <Editor
        storageKey={summary ? keyOfChange(user.name, summary) : keyOfNew(user.name, draftId)}
        user={user}
        saved={saved}
        stored={item && text && { item, text }}
      />
    </ReactFlowProvider>
  );
}
