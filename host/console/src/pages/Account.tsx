import { useState } from "react";

import { apiPath, request, session } from "../api/client";
import type { Api } from "../api/types";
import { usePoll } from "../api/usePoll";
import { Alert, Button, Labelled } from "../ui/controls";
import { ConfirmButton, Dialog } from "../ui/Dialog";
import { formatDate } from "../ui/format";
import { notify } from "../ui/notices";
import { List, Page, Section } from "../ui/Page";

export const AMOUNTS = { topologies: "Topologies", memory_mb: "Memory, MB", disk_mb: "Disk, MB" } as const;

export function Usage({ user, amount }: { user: Api["User"]; amount: keyof typeof AMOUNTS }) {
  const [used, most] = [user.usage[amount], user.limits[amount]];
  return (
    <span className="usage">
      <span>
        {used.toLocaleString("en")} <small>of {most.toLocaleString("en")}</small>
      </span>
      <span className="meter">
        <i style={{ width: `${Math.min(100, (used / Math.max(1, most)) * 100)}%` }} />
      </span>
    </span>
  );
}

/** An admin is given everybody's, unless `only` names a user. */
export function Tokens({ only }: { only?: string }) {
  const polled = usePoll<Api["Token"][]>("/api/tokens");
  const [[isAdding, setAdding], [made, setMade]] = [useState(false), useState<Api["Token"]>()];
  const make = ({ label }: Record<string, string>) =>
    request<Api["Token"]>("POST", "/api/tokens", { label }).then(setMade).then(polled.refresh);
  return (
    <Section
      title="API tokens"
      about="For the command line and for programs. A token acts as its user until it is revoked."
      actions={
        <Button icon="key" onClick={() => setAdding(true)}>
          New token
        </Button>
      }
    >
      {made && <Alert kind="note" text={`Copy it now, since it cannot be shown again: \`${made.token}\``} />}
      <List
        polled={{ ...polled, data: polled.data?.filter((token) => !only || token.user === only) }}
        nameOf={({ id, user, label }) => `${id} ${user} ${label}`}
        empty="There are none."
        columns={{
          Label: ({ label }) => label,
          User: ({ user }) => user,
          Created: ({ created }) => formatDate(created),
          "": ({ id, label }) => (
            <ConfirmButton
              action="Revoke"
              subject={label}
              consequence="Whatever uses it is refused from now on."
              onConfirm={() => request("DELETE", apiPath("tokens", String(id))).then(polled.refresh)}
            />
          ),
        }}
      />
      {isAdding && (
        <Dialog title="New token" action="Make it" onSubmit={make} onClose={() => setAdding(false)}>
          <Labelled label="What it is for" name="label" autoComplete="off" />
        </Dialog>
      )}
    </Section>
  );
}

export function Account({ user: signedIn }: { user: Api["User"] }) {
  const user = usePoll<Api["Session"]>("/api/session").data?.user ?? signedIn;
  const [isChanging, setChanging] = useState(false);
  const change = (passwords: Record<string, string>) =>
    request("PUT", "/api/password", passwords).then(() => notify("Your password is changed."));
  return (
    <Page
      title={user.name}
      about={`You are ${user.role === "viewer" ? "a" : "an"} ${user.role}.`}
      actions={
        <>
          <Button onClick={() => setChanging(true)}>Change password</Button>
          <Button onClick={() => request("DELETE", "/api/session").then(() => session.set(null))}>
            Sign out
          </Button>
        </>
      }
    >
      <div className="amounts">
        {(Object.keys(AMOUNTS) as (keyof typeof AMOUNTS)[]).map((amount) => (
          <div key={amount} className="card">
            <h3>{AMOUNTS[amount]}</h3>
            <Usage user={user} amount={amount} />
          </div>
        ))}
      </div>
      <Tokens only={user.name} />
      {isChanging && (
        <Dialog
          title="Change password"
          action="Change it"
          onSubmit={change}
          onClose={() => setChanging(false)}
        >
          <Labelled
            label="Old password"
            name="old_password"
            type="password"
            autoComplete="current-password"
          />
          <Labelled label="New password" name="new_password" type="password" autoComplete="new-password" />
        </Dialog>
      )}
    </Page>
  );
}
