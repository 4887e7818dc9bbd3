import { useState } from "react";

import { apiPath, request } from "../api/client";
import type { Api } from "../api/types";
import { usePoll } from "../api/usePoll";
import { Alert, StateBadge, UploadButton } from "../ui/controls";
import { ConfirmButton } from "../ui/Dialog";
import { formatDate } from "../ui/format";
import { notify } from "../ui/notices";
import { List, Page } from "../ui/Page";
import { PluginHelp } from "../ui/PluginHelp";

export function Plugins({ user }: { user: Api["User"] }) {
  const { data, refusal, refresh } = usePoll<Api["Plugins"]>("/api/plugins");
  const [isForAll, setForAll] = useState(false);
  const upload = async (file: File) => {
    notify(
      `Stored as \`${(await request<Api["File"]>("POST", `/api/plugins?for_all=${isForAll}`, file)).path}\`.`,
    );
    refresh();
  };
  const removal = ({ origin, file }: Pick<Api["Plugin"], "origin" | "file">) =>
    file &&
    (origin === "workspace" || user.role === "admin") && (
      <ConfirmButton
        action="Remove"
        subject={file}
        consequence="Topologies that use it go on with the next plugin of its name."
        onConfirm={() =>
          request("DELETE", `${apiPath("plugins", file)}?for_all=${origin === "server"}`).then(refresh)
        }
      />
    );

  return (
    <Page
      title="Plugins"
      about="Every algorithm is a sandboxed WebAssembly component. One that you upload appears in the editor at once."
      actions={
        <>
          {user.role === "admin" && (
            <label className="check">
              <input
                type="checkbox"
                checked={isForAll}
                onChange={(event) => setForAll(event.target.checked)}
              />{" "}
              for every user
            </label>
          )}
          {user.role !== "viewer" && (
            <UploadButton className="primary" accept=".wasm" onFile={upload}>
              Upload a plugin
            </UploadButton>
          )}
        </>
      }
    >
      {data?.refused.map((it) => (
        <Alert key={it.origin + it.file} kind="warning" text={`\`${it.file}\` is left out: ${it.reason}`}>
          {removal(it)}
        </Alert>
      ))}
      <List
        polled={{ data: data?.plugins, refusal }}
        nameOf={({ name, summary, origin, file }) => `${name} ${summary} ${origin} ${file}`}
        empty=""
        columns={{
          Name: (plugin) => (
            <>
              <PluginHelp plugin={plugin} label={plugin.name} /> <small>{plugin.version}</small>
              <p className="help">{plugin.summary.replaceAll("`", "")}</p>
            </>
          ),
          State: (plugin) => (
            <StateBadge
              state={data?.plugins.find((it) => it.name === plugin.name) === plugin ? "ready" : "shadowed"}
            />
          ),
          Owner: ({ origin }) =>
            ({ workspace: user.name, server: "the server", "built-in": "built in" })[origin],
          Created: ({ created }) => formatDate(created),
          Changed: ({ changed }) => formatDate(changed),
          "": removal,
        }}
      />
    </Page>
  );
}
