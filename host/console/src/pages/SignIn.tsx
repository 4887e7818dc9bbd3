import { useState } from "react";

import { request, session } from "../api/client";
import type { Api } from "../api/types";
import { usePoll } from "../api/usePoll";
import logo from "../logo.svg";
import { Button, Labelled } from "../ui/controls";
import { SubmitForm } from "../ui/Dialog";
import { useTitle } from "../ui/Page";

const WAYS = {
  session: { title: "Sign in", about: "Fuse and analyse your sensor streams." },
  "sign-up": { title: "Make an account", about: "Choose a name, and a password of at least 8 characters." },
  setup: {
    title: "Make the first admin",
    about: "This link works once. The password has at least 8 characters.",
  },
};

export function SignIn() {
  const [way, setWay] = useState<keyof typeof WAYS>(location.pathname === "/setup" ? "setup" : "session");
  const maySignUp = usePoll<Api["SignUp"]>("/api/sign-up", Infinity).data?.role;
  const { title, about } = WAYS[way];
  useTitle(title);
  const submit = async (credentials: Record<string, string>) => {
    const signedIn = await request<Api["Session"]>(
      "POST",
      `/api/${way}`,
      way === "setup" ? { ...credentials, code: location.hash.slice(1) } : credentials,
    );
    if (way === "setup") location.replace("/");
    else session.set(signedIn);
  };
  const other = way === "session" ? "sign-up" : "session";

  return (
    <main className="sign-in">
      <div className="card">
        <img src={logo} alt="" />
        <h1>Contextor</h1>
        <p>{about}</p>
        <SubmitForm action={title} onSubmit={submit}>
          <Labelled
            label="Name"
            name="name"
            defaultValue={way === "setup" ? "admin" : ""}
            autoComplete="username"
            autoCapitalize="none"
            autoFocus
          />
          <Labelled
            label="Password"
            name="password"
            type="password"
            autoComplete={way === "session" ? "current-password" : "new-password"}
          />
        </SubmitForm>
        {(maySignUp || way !== "session") && (
          <Button className="link" onClick={() => setWay(other)}>
            {WAYS[other].title} instead
          </Button>
        )}
      </div>
    </main>
  );
}
