import { Component, type ReactNode, useEffect } from "react";

import { isOffline, request, session } from "./api/client";
import type { Api } from "./api/types";
import { EditorPage } from "./editor/EditorPage";
import logo from "./logo.svg";
import { Account } from "./pages/Account";
import { Admin } from "./pages/Admin";
import { Examples } from "./pages/Examples";
import { Files } from "./pages/Files";
import { Named } from "./pages/Named";
import { Plugins } from "./pages/Plugins";
import { SignIn } from "./pages/SignIn";
import { Topologies } from "./pages/Topologies";
import { QueryPage } from "./query/QueryPage";
import { link, route } from "./route";
import { useStore } from "./store";
import { Alert } from "./ui/controls";
import { Icon, type IconName } from "./ui/Icon";
import { LossDialog } from "./ui/LossDialog";
import { Notices, sentence } from "./ui/notices";
import { Page } from "./ui/Page";
import { WatchPage } from "./watch/WatchPage";

const RECONNECT_MS = 1500;

const PLACES: { place: string; icon: IconName; roles?: Api["Role"][] }[] = [
  { place: "topologies", icon: "topology" },
  { place: "query", icon: "query", roles: ["editor", "admin"] },
  { place: "sources", icon: "source" },
  { place: "destinations", icon: "sink" },
  { place: "plugins", icon: "plugin" },
  { place: "files", icon: "file", roles: ["editor", "admin"] },
  { place: "examples", icon: "example", roles: ["editor", "admin"] },
  { place: "admin", icon: "admin", roles: ["admin"] },
];

function pageAt([place = "topologies", owner, name]: string[], user: Api["User"]): ReactNode {
  const item = owner && name ? { owner, name } : undefined;
  switch (place) {
    case "topologies":
      return item ? <WatchPage item={item} /> : <Topologies user={user} />;
    case "new":
      return <EditorPage user={user} draftId={owner} />;
    case "edit":
      return <EditorPage user={user} item={item} />;
    case "query":
      return <QueryPage user={user} />;
    case "sources":
    case "destinations":
      return <Named kind={place} user={user} />;
    case "plugins":
      return <Plugins user={user} />;
    case "files":
      return <Files />;
    case "examples":
      return <Examples user={user} />;
    case "admin":
      return <Admin />;
    case "account":
      return <Account user={user} />;
    default:
      return (
        <Page title="There is no such page" about="">
          <a href={link("topologies")}>Go to the topologies</a>
        </Page>
      );
  }
}

/** A fault in one page leaves the others, and the way to them. */
class Contained extends Component<{ children: ReactNode }, { fault?: string }> {
  state: { fault?: string } = {};

  static getDerivedStateFromError(error: unknown) {
    return { fault: String(error) };
  }

  render() {
    return this.state.fault ? (
      <Page
        title="This page could not be shown"
        about="Work that was not deployed is still kept in this browser."
      >
        <Alert text={this.state.fault} />
      </Page>
    ) : (
      this.props.children
    );
  }
}

function Navigation({ user, at }: { user: Api["User"]; at: string }) {
  const entry = (place: string, icon: IconName, label: string) => (
    <a key={place} href={link(place)} aria-current={place === at ? "page" : undefined}>
      <Icon name={icon} />
      <span>{label}</span>
    </a>
  );
  return (
    <nav aria-label="Main">
      <img src={logo} alt="Contextor" />
      {PLACES.filter(({ roles }) => roles?.includes(user.role) ?? true).map(({ place, icon }) =>
        entry(place, icon, sentence(place)),
      )}
      <span className="spacer" />
      {entry("account", "user", user.name)}
    </nav>
  );
}

export function App() {
  const [signedIn, steps, isCutOff] = [useStore(session), useStore(route), useStore(isOffline)];
  useEffect(() => {
    const ask = () => request<Api["Session"]>("GET", "/api/session").then(session.set, () => undefined);
    if (!isCutOff && session.get() === undefined) void ask();
    const timer = isCutOff ? window.setInterval(ask, RECONNECT_MS) : undefined;
    return () => clearInterval(timer);
  }, [isCutOff]);
  const place = steps[0] ?? "topologies";

  return (
    <>
      {isCutOff && (
        <div className="offline" role="alert">
          <Icon name="warning" /> The server cannot be reached, so what you see may be old. Trying again…
        </div>
      )}
      {signedIn === null && <SignIn />}
      {signedIn && (
        <div className="shell">
          <Navigation user={signedIn.user} at={place === "new" || place === "edit" ? "topologies" : place} />
          <Contained key={steps.join("/")}>{pageAt(steps, signedIn.user)}</Contained>
        </div>
      )}
      <LossDialog />
      <Notices />
    </>
  );
}
