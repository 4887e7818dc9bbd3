import { useState } from "react";

import { apiPath, request, uploadFile } from "../api/client";
import type { Api } from "../api/types";
import { usePoll } from "../api/usePoll";
import { Button, Labelled, UploadButton } from "../ui/controls";
import { ConfirmButton, Dialog } from "../ui/Dialog";
import { formatBytes, formatDate } from "../ui/format";
import { List, Page, Section } from "../ui/Page";

export function Files() {
  const polled = usePoll<Api["File"][]>("/api/files/me");
  return (
    <Page
      title="Files"
      about="Your workspace: what your topologies read, and what they have written."
      actions={
        <UploadButton className="primary" onFile={(file) => uploadFile("me", file).then(polled.refresh)}>
          Upload files
        </UploadButton>
      }
    >
      <List
        polled={polled}
        nameOf={({ path }) => path}
        empty="Upload a CSV, JSON or Parquet file, and a topology can read it."
        columns={{
          Name: ({ path }) => (
            <a href={apiPath("files", "me", path)} download={path.split("/").at(-1)}>
              {path}
            </a>
          ),
          Size: ({ bytes }) => formatBytes(bytes),
          Changed: ({ changed }) => formatDate(changed),
          "": ({ path }) => (
            <ConfirmButton
              action="Remove"
              subject={path}
              consequence="It cannot be brought back."
              onConfirm={() => request("DELETE", apiPath("files", "me", path)).then(polled.refresh)}
            />
          ),
        }}
      />
      <Secrets />
    </Page>
  );
}

function Secrets() {
  const [polled, [isAdding, setAdding]] = [
    usePoll<Api["Secret"][]>("/api/secrets", Infinity),
    useState(false),
  ];
  const store = ({ name = "", value }: Record<string, string>) =>
    request("PUT", apiPath("secrets", name), { value }).then(polled.refresh);
  return (
    <Section
      title="Secrets"
      about="Passwords and tokens for connectors. They can be stored and used, but not read back."
      actions={
        <Button icon="key" onClick={() => setAdding(true)}>
          Store a secret
        </Button>
      }
    >
      <List
        polled={polled}
        nameOf={({ name }) => name}
        empty="You have stored none."
        columns={{
          Name: ({ name }) => name,
          "Write it as": ({ name }) => <code>{`\${secret.${name}}`}</code>,
          Changed: ({ changed }) => formatDate(changed),
          "": ({ name }) => (
            <ConfirmButton
              action="Remove"
              subject={name}
              consequence="It cannot be brought back."
              onConfirm={() => request("DELETE", apiPath("secrets", name)).then(polled.refresh)}
            />
          ),
        }}
      />
      {isAdding && (
        <Dialog title="Store a secret" action="Store" onSubmit={store} onClose={() => setAdding(false)}>
          <Labelled label="Name" name="name" autoComplete="off" />
          <Labelled label="Value" name="value" type="password" autoComplete="new-password" />
        </Dialog>
      )}
    </Section>
  );
}
