import { apiPath, request } from "../api/client";
import type { Api } from "../api/types";
import { usePoll } from "../api/usePoll";
import { keepDraft, keyOfNew, newDraftId } from "../editor/drafts";
import { go } from "../route";
import { partsOf } from "../topology/model";
import { edit, read } from "../topology/text";
import { textAt } from "../topology/value";
import { Button } from "../ui/controls";
import { freeName } from "../ui/format";
import { Page } from "../ui/Page";

/** Under a name that is free, with its files in the workspace, and with a folder of its own for what it writes. */
async function copyOf(example: Api["Example"], user: Api["User"]): Promise<{ name: string; yaml: string }> {
  await request("POST", apiPath("examples", example.name));
  const own = (await request<Api["Summary"][]>("GET", "/api/topologies")).filter(
    (it) => it.owner === user.name,
  );
  const name = freeName(
    example.name,
    own.map((it) => it.name),
  );
  return {
    name,
    yaml: textAt(read(example.yaml), ["vars", "out"])
      ? edit(example.yaml, ["vars", "out"], name)
      : example.yaml,
  };
}

/** Its description, or else the comment that it begins with. */
function summaryOf(yaml: string): string {
  const comment = /^(#.*\n)*/.exec(yaml)![0].replace(/^# */gm, "");
  return (textAt(read(yaml), ["description"]) || comment).replaceAll("`", "");
}

export function ExampleCards({ user, most }: { user: Api["User"]; most?: number }) {
  const examples = usePoll<Api["Example"][]>("/api/examples", Infinity).data ?? [];
  const run = async (example: Api["Example"]) => {
    const { owner, name } = await request<Api["Applied"]>(
      "POST",
      "/api/topologies",
      await copyOf(example, user),
    );
    go("topologies", owner, name);
  };
  const open = async (example: Api["Example"]) => {
    const id = newDraftId();
    keepDraft(keyOfNew(user.name, id), await copyOf(example, user));
    go("new", id);
  };
  return (
    <div className="examples">
      {examples.slice(0, most).map((example) => {
        const topology = read(example.yaml);
        const plugins = new Set(
          partsOf(topology, [], undefined).flatMap((part) =>
            part.kind === "node" && !part.isFlow ? [part.uses] : [],
          ),
        );
        return (
          <article key={example.name} className="card" aria-label={example.name}>
            <h3>
              {example.name} {example.is_live && <span className="state running">live</span>}
            </h3>
            <p>{summaryOf(example.yaml)}</p>
            <ul className="fields">
              {[...plugins].slice(0, 4).map((plugin) => (
                <li key={plugin}>{plugin}</li>
              ))}
            </ul>
            <footer>
              <Button icon="play" className={example.is_live ? "primary" : ""} onClick={() => run(example)}>
                Run
              </Button>
              <Button icon="edit" className="quiet" onClick={() => open(example)}>
                Open in the editor
              </Button>
            </footer>
          </article>
        );
      })}
    </div>
  );
}

export function Examples({ user }: { user: Api["User"] }) {
  return (
    <Page title="Examples" about="Each becomes a topology of your own, to run and to change.">
      <ExampleCards user={user} />
    </Page>
  );
}
