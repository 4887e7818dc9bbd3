import { useState } from "react";

import { itemPath, request } from "../api/client";
import type { Api, ItemName, Kind } from "../api/types";
import { usePoll } from "../api/usePoll";
import { Button } from "./controls";
import { Dialog } from "./Dialog";

interface Props {
  kind: Kind;
  item: ItemName;
}

export function ShareButton(props: Props) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button
        icon="share"
        className="quiet"
        aria-label={`Share ${props.item.name}`}
        onClick={() => setOpen(true)}
      />
      {isOpen && <Shares {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function Shares({ kind, item, onClose }: Props & { onClose(): void }) {
  const { data: shares, refresh } = usePoll<Api["Share"][]>(itemPath(kind, item, "shares"), Infinity);
  const share = ({ user = "", access }: Record<string, string>) =>
    request("PUT", itemPath(kind, item, "shares", user), { access });
  return (
    <Dialog title={`Share ${item.name}`} action="Share" onSubmit={share} onClose={onClose}>
      <div className="inputs">
        {shares?.map(({ user, access }) => (
          <span key={user} className="input">
            {user} may {access}
            <Button
              icon="close"
              className="quiet"
              aria-label={`Stop sharing with ${user}`}
              onClick={() => request("DELETE", itemPath(kind, item, "shares", user)).then(refresh)}
            />
          </span>
        ))}
      </div>
      <label className="labelled">
        With the user
        <input name="user" required autoComplete="off" spellCheck={false} />
      </label>
      <label className="labelled">
        Who may
        <select name="access">
          <option value="view">{kind === "topologies" ? "see it and its rows" : "use it"}</option>
          <option value="edit">also change, start and stop it</option>
        </select>
      </label>
    </Dialog>
  );
}
