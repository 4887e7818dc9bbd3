import type { Api } from "../api/types";
import { usePoll } from "../api/usePoll";
import { newDraftId } from "../editor/drafts";
import { go, link } from "../route";
import { Button } from "../ui/controls";
import { List, Page, Section } from "../ui/Page";
import { SUMMARY_COLUMNS, wholeName } from "./columns";
import { Drafts } from "./Drafts";
import { ExampleCards } from "./Examples";

export function Topologies({ user }: { user: Api["User"] }) {
  const [polled, mayEdit] = [usePoll<Api["Summary"][]>("/api/topologies", 2000), user.role !== "viewer"];
  const isNew = mayEdit && polled.data?.every((it) => it.owner !== user.name);
  return (
    <Page
      title="Topologies"
      about="Each reads some sources, runs algorithms on their rows, and delivers the results."
      actions={
        mayEdit && (
          <Button icon="add" className="primary" onClick={() => go("new", newDraftId())}>
            New topology
          </Button>
        )
      }
    >
      {!(isNew && polled.data?.length === 0) && (
        <List
          polled={polled}
          nameOf={wholeName}
          empty="Nothing has been shared with you yet."
          columns={{
            Name: ({ owner, name }) => <a href={link("topologies", owner, name)}>{name}</a>,
            ...SUMMARY_COLUMNS,
            "": ({ owner, name, access }) =>
              access !== "view" && (
                <Button
                  icon="edit"
                  className="quiet"
                  aria-label={`Edit ${name}`}
                  onClick={() => go("edit", owner, name)}
                />
              ),
          }}
        />
      )}
      <Drafts user={user} />
      {isNew && (
        <Section
          title="Start with an example"
          about="You have no topology of your own yet. Run one of these, and watch it work."
          actions={<a href={link("examples")}>All examples</a>}
        >
          <ExampleCards user={user} most={6} />
        </Section>
      )}
    </Page>
  );
}
