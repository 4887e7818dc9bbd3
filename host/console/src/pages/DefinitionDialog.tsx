import { useState } from "react";

import { apiPath, itemPath, request } from "../api/client";
import type { Api } from "../api/types";
import { usePoll } from "../api/usePoll";
import { ConnectionTest } from "../editor/ConnectionTest";
import { NAMED, OF_EACH_READER, blankOf } from "../editor/items";
import { YamlView } from "../editor/YamlView";
import { type Change, Form } from "../forms/Form";
import { joined } from "../forms/schema";
import { Surroundings } from "../forms/surroundings";
import { connectorsFor } from "../topology/model";
import { edit, editSetting, read } from "../topology/text";
import { settingsAt, textAt } from "../topology/value";
import { Labelled, Select } from "../ui/controls";
import { Dialog } from "../ui/Dialog";

export type NamedKind = "sources" | "destinations";

interface Props {
  kind: NamedKind;
  user: Api["User"];
  stored?: [Api["Summary"], Api["Text"]];
  onClose(): void;
}

/** These make sense only inside a topology. */
const OF_TOPOLOGIES = [...NAMED, "call", "reply", "publish"];

export function DefinitionDialog({ kind, user, stored, onClose }: Props) {
  const [[item, text], isSource] = [stored ?? [], kind === "sources"];
  const [yaml, setYaml] = useState(text?.yaml ?? "mqtt: {}\n");
  const catalog = usePoll<Api["Catalog"]>("/api/catalog", Infinity).data;
  const owner = !item || item.owner === user.name ? user.name : undefined;
  const files = usePoll<Api["File"][]>(owner && apiPath("files", owner), Infinity);
  const connectors = connectorsFor(catalog, isSource ? "source" : "sink").filter(
    ({ key }) => !OF_TOPOLOGIES.includes(key),
  );
  const settings = settingsAt(read(yaml));
  const connector = connectors.find(({ key }) => key in settings);
  const fields = Object.entries(settingsAt(settings.fields)).map(([name, it]) => ({
    name,
    type: (textAt(it) || textAt(it, ["type"])) as Api["Kind"],
  }));

  const choose = (key: string) =>
    connectors.filter((it) => it.key === key).forEach((it) => setYaml(edit("", [key], blankOf(it))));
  const change: Change = (path, value) => {
    const isConnector = connector && path[0] === connector.key;
    setYaml(
      editSetting(
        yaml,
        path,
        value ?? (isConnector && path.length === 1 ? blankOf(connector) : undefined),
        isConnector ? 1 : 0,
      ),
    );
  };
  const save = ({ name }: Record<string, string>) =>
    item
      ? request("PUT", itemPath(kind, item), { yaml, revision: text?.number })
      : request("POST", apiPath(kind), { name, yaml });

  return (
    <Dialog
      title={item ? item.name : `New ${kind.slice(0, -1)}`}
      action="Save"
      isWide
      onSubmit={save}
      onClose={onClose}
    >
      <div className="halves">
        <div className="scrolling">
          {!item && <Labelled label="Name" name="name" autoComplete="off" />}
          {!(item && isSource) && (
            <label className="labelled">
              Connector
              <Select value={connector?.key} options={connectors.map(({ key }) => key)} onChange={choose} />
            </label>
          )}
          <Surroundings
            value={{
              fields,
              files: files.data?.map((it) => it.path) ?? [],
              owner,
              onUpload: files.refresh,
              suggestions: {},
            }}
          >
            {connector && (
              <Form
                key={connector.key}
                schema={joined([connector.schema])}
                most={3}
                value={settings}
                onChange={change}
              />
            )}
            {connector && isSource && (
              <Form
                schema={joined([catalog?.source], OF_EACH_READER)}
                most={2}
                value={settings}
                onChange={change}
              />
            )}
          </Surroundings>
        </div>
        <div className="scrolling">
          <YamlView yaml={yaml} onChange={setYaml} />
          {owner && (
            <ConnectionTest
              kind={kind}
              definition={yaml}
              onFields={
                isSource && !settings.fields && !settings.simulate
                  ? (found) => change(["fields"], found)
                  : undefined
              }
            />
          )}
        </div>
      </div>
    </Dialog>
  );
}
