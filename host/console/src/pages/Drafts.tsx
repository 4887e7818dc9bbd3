import { useState } from "react";

import type { Api } from "../api/types";
import { keepDraft, keyOfNew, newDraftsOf } from "../editor/drafts";
import { link } from "../route";
import { ConfirmButton } from "../ui/Dialog";
import { List, Section } from "../ui/Page";

export function Drafts({ user }: { user: Api["User"] }) {
  const [drafts, setDrafts] = useState(() => newDraftsOf(user.name));
  const discard = async (id: string) => {
    keepDraft(keyOfNew(user.name, id), undefined);
    setDrafts(newDraftsOf(user.name));
  };
  return drafts.length === 0 ? null : (
    <Section title="Drafts" about="Not deployed yet, and kept only in this browser.">
      <List
        polled={{ data: drafts }}
        nameOf={({ id, name }) => `${name} ${id}`}
        empty=""
        columns={{
          Name: ({ id, name }) => <a href={link("new", id)}>{name || "Without a name"}</a>,
          "": ({ id, name }) => (
            <ConfirmButton
              action="Discard"
              subject={name}
              consequence="It cannot be brought back."
              onConfirm={() => discard(id)}
            />
          ),
        }}
      />
    </Section>
  );
}
