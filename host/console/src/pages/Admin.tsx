import { useState } from "react";

import { apiPath, request } from "../api/client";
import type { Api } from "../api/types";
import { usePoll } from "../api/usePoll";
import { Button, Choice, Labelled } from "../ui/controls";
import { ConfirmButton, Dialog } from "../ui/Dialog";
import { formatDate } from "../ui/format";
import { notify, wordsOf } from "../ui/notices";
import { List, Page, Section } from "../ui/Page";
import { AMOUNTS, Tokens, Usage } from "./Account";

const LIMITS = Object.keys(AMOUNTS) as (keyof typeof AMOUNTS)[];

export function Admin() {
  return (
    <Page title="Administration" about="Who may use this server, and where their topologies may connect.">
      <Users />
      <Endpoints />
      <Tokens />
    </Page>
  );
}

function UserDialog({ user, onClose }: { user?: Api["User"]; onClose(): void }) {
  const save = (values: Record<string, string>) => {
    if (!user) return request("POST", "/api/users", values);
    // A limit that is left as it is goes on following the server's default.
    const limits = LIMITS.filter((it) => Number(values[it]) !== user.limits[it]).map((it) => [
      it,
      Number(values[it]),
    ]);
    return request("PATCH", apiPath("users", user.name), {
      role: values.role,
      password: values.password || undefined,
      ...Object.fromEntries(limits),
    });
  };
  return (
    <Dialog title={user?.name ?? "New user"} action="Save" onSubmit={save} onClose={onClose}>
      {!user && <Labelled label="Name" name="name" autoComplete="off" />}
      <label className="labelled">
        Role
        <select name="role" defaultValue={user?.role ?? "editor"}>
          <option value="viewer">viewer: sees what is shared with them</option>
          <option value="editor">editor: has topologies of their own</option>
          <option value="admin">admin: sees and changes everything</option>
        </select>
      </label>
      <Labelled
        label={user ? "New password, which signs them out everywhere" : "Password"}
        name="password"
        type="password"
        required={!user}
        autoComplete="new-password"
      />
      {user &&
        LIMITS.map((it) => (
          <Labelled
            key={it}
            label={AMOUNTS[it]}
            name={it}
            type="number"
            min={0}
            defaultValue={user.limits[it]}
          />
        ))}
    </Dialog>
  );
}

function Users() {
  const [polled, signUp] = [
    usePoll<Api["User"][]>("/api/users"),
    usePoll<Api["SignUp"]>("/api/sign-up", Infinity),
  ];
  const [open, setOpen] = useState<{ user?: Api["User"] }>();
  const setSignUp = (role: string) =>
    request("PUT", "/api/sign-up", { role: role || null }).then(signUp.refresh, (error) =>
      notify(wordsOf(error), true),
    );
  return (
    <Section
      title="Users"
      about="With what each uses of their limits."
      actions={
        <>
          <Choice
            label="Sign-up"
            value={signUp.data?.role ?? ""}
            none="closed"
            options={["viewer", "editor"]}
            onChange={setSignUp}
          />
          <Button icon="add" className="primary" onClick={() => setOpen({})}>
            New user
          </Button>
        </>
      }
    >
      <List
        polled={polled}
        nameOf={({ name }) => name}
        empty=""
        columns={{
          Name: ({ name }) => <strong>{name}</strong>,
          Role: ({ role }) => role,
          ...Object.fromEntries(
            LIMITS.map((amount) => [
              AMOUNTS[amount],
              (user: Api["User"]) => <Usage user={user} amount={amount} />,
            ]),
          ),
          Created: ({ created }) => formatDate(created),
          Changed: ({ changed }) => formatDate(changed),
          "": (user) => (
            <>
              <Button
                icon="edit"
                className="quiet"
                aria-label={`Edit ${user.name}`}
                onClick={() => setOpen({ user })}
              />
              <ConfirmButton
                action="Remove"
                subject={user.name}
                consequence="Their files, secrets and tokens go too."
                onConfirm={() => request("DELETE", apiPath("users", user.name)).then(polled.refresh)}
              />
            </>
          ),
        }}
      />
      {open && <UserDialog user={open.user} onClose={() => [setOpen(undefined), polled.refresh()]} />}
    </Section>
  );
}

function Endpoints() {
  const [polled, [isAdding, setAdding]] = [
    usePoll<Api["AllowedEndpoint"][]>("/api/endpoints", Infinity),
    useState(false),
  ];
  const withdraw = (pattern: string) =>
    request("DELETE", `/api/endpoints?${new URLSearchParams({ pattern })}`).then(polled.refresh);
  return (
    <Section
      title="Allowed endpoints"
      about="Topologies connect and listen only here."
      actions={
        <Button icon="add" onClick={() => setAdding(true)}>
          Allow an endpoint
        </Button>
      }
    >
      <List
        polled={polled}
        nameOf={({ pattern, is_fixed }) => `${pattern} ${is_fixed}`}
        empty="None yet, so no topology can reach a broker or a web server."
        columns={{
          Endpoint: ({ pattern }) => <code>{pattern}</code>,
          From: ({ is_fixed }) => (is_fixed ? "the command line" : "an admin"),
          "": ({ pattern, is_fixed }) =>
            !is_fixed && (
              <ConfirmButton
                action="Withdraw"
                subject={pattern}
                consequence="Whatever uses it stops."
                onConfirm={() => withdraw(pattern)}
              />
            ),
        }}
      />
      {isAdding && (
        <Dialog
          title="Allow an endpoint"
          action="Allow"
          onSubmit={(values) => request("POST", "/api/endpoints", values).then(polled.refresh)}
          onClose={() => setAdding(false)}
        >
          <Labelled
            label="Host and port"
            name="pattern"
            placeholder="broker.example.com:1883"
            autoComplete="off"
          />
          <p className="help">
            Either may be <code>*</code>. For an HTTP source, write <code>listen:0.0.0.0:8080</code>.
          </p>
        </Dialog>
      )}
    </Section>
  );
}
