import type { Api } from "../api/types";
import { Form } from "../forms/Form";
import { type Schema, joined } from "../forms/schema";
import { Surroundings } from "../forms/surroundings";
import type { Selection } from "../graph/Canvas";
import { canRead, connect, disconnect, removePart, renamePart } from "../topology/edits";
import { type Part, connectorsFor, mainStreamOf, streamOn } from "../topology/model";
import { inline } from "../topology/text";
import { type Settings, textAt, withValue } from "../topology/value";
import { TuneButton } from "../tune/TuneButton";
import { Alert, Button, DeferredInput, Select } from "../ui/controls";
import { Icon } from "../ui/Icon";
import { Prose, notify } from "../ui/notices";
import { PluginHelp } from "../ui/PluginHelp";
import { changing, changingConnector } from "./changes";
import { ConnectionTest } from "./ConnectionTest";
import { Findings } from "./Findings";
import { HistorySettings } from "./HistorySettings";
import { NAMED, OF_EACH_READER } from "./items";
import type { Check } from "./useCheck";
import type { Edit } from "./useDraft";
import { type Toolbox, schemaOfFlow } from "./useToolbox";

export interface InspectorProps {
  draft: Api["Draft"];
  parts: Part[];
  check: Check;
  toolbox: Toolbox;
  edit: Edit;
  onSelect(selection: Selection): void;
}

/** There is nothing on the other side of these to try. */
const UNTESTABLE = [...NAMED, "call", "reply", "publish", "simulate"];

/** For what has no schema here, such as a sub-flow among another user's files. */
const ANY_PARAMETERS: Schema = {
  properties: { with: { type: "object", additionalProperties: { type: "string" } } },
};

export function FieldList({ title, fields }: { title: string; fields: Api["Field"][] }) {
  return fields.length === 0 ? null : (
    <section aria-label={title}>
      <h3>{title}</h3>
      <ul className="fields">
        {fields.slice(0, 200).map(({ name, type }) => (
          <li key={name}>
            {name} <small>{type}</small>
          </li>
        ))}
      </ul>
    </section>
  );
}

export function PartInspector({ part, ...props }: InspectorProps & { part: Part }) {
  const { parts, check, toolbox, edit, onSelect } = props;
  const gives = part.kind === "sink" ? [] : (mainStreamOf(part.name, check.planned)?.fields ?? []);
  const arriving = part.inputs.flatMap((input) => streamOn(input, check.planned)?.fields ?? []);
  const fields =
    part.kind === "source"
      ? gives
      : arriving.filter((it, at) => arriving.findIndex(({ name }) => name === it.name) === at);
  const suggestions = { source: toolbox.sources, destination: toolbox.destinations };
  const offers = {
    fields,
    files: toolbox.files.map((it) => it.path),
    owner: toolbox.workspace,
    onUpload: toolbox.refreshFiles,
    suggestions,
  };

  const rename = (name: string) => {
    if (!/^[^./]+$/.test(name)) notify("A name has no dot and no slash, and is not empty.", true);
    else if (parts.some((other) => other.name === name)) notify(`There is a \`${name}\` already.`, true);
    else {
      edit((text) => renamePart(text, part, name));
      onSelect({ part: name });
    }
  };

  return (
    <>
      <header data-kind={part.kind}>
        <span className="emblem">
          <Icon name={part.isFlow ? "flow" : part.kind} />
        </span>
        <DeferredInput
          aria-label="Name of the part"
          value={part.name}
          disabled={!part.path}
          onCommit={rename}
        />
        {part.path && (
          <Button
            icon="remove"
            className="quiet"
            aria-label={`Remove ${part.name}`}
            onClick={() => edit((text) => removePart(text, part))}
          />
        )}
      </header>
      <Findings findings={check.findings.filter((finding) => finding.part === part.name)} />
      {!part.path && <Alert kind="note" text="It is from an included file, and is changed there." />}
      {part.path && (
        <Surroundings value={offers}>
          {part.kind !== "source" && <Inputs part={part} {...props} />}
          {part.kind === "node" ? (
            <NodeSettings part={part} {...props} />
          ) : (
            <EndSettings part={part} {...props} />
          )}
        </Surroundings>
      )}
      <FieldList title="Fields that it gives" fields={gives} />
    </>
  );
}

function Inputs({ part, parts, edit, onSelect }: InspectorProps & { part: Part }) {
  const isUnread = (other: Part) =>
    other.kind !== "sink" && canRead(part, other) && part.inputs.every((it) => it.stream !== other.name);
  const others = parts.filter(isUnread).map((other) => other.name);
  return (
    <section aria-label="Inputs">
      <h3>Reads from</h3>
      <div className="inputs">
        {part.inputs.map((input) => (
          <span key={input.id} className="input">
            <Button
              className="link"
              aria-label={`Settings of the wire from ${input.stream}`}
              onClick={() => onSelect({ wire: input.id })}
            >
              {input.stream}
            </Button>
            <Button
              icon="close"
              className="quiet"
              aria-label={`Disconnect ${input.stream}`}
              onClick={() => edit((text) => disconnect(text, input))}
            />
          </span>
        ))}
        {others.length > 0 && (
          <Select
            aria-label="Add an input"
            value=""
            none="Add…"
            options={others}
            onChange={(from) => edit((text) => connect(text, from, part))}
          />
        )}
      </div>
    </section>
  );
}

function NodeSettings(props: InspectorProps & { part: Part }) {
  const { part, toolbox, edit } = props;
  const flow = toolbox.flows.get(part.uses) ?? toolbox.flows.get(`./${part.uses}`);
  const plugin = flow ? undefined : toolbox.plugins.find((it) => it.name === part.uses.split("@")[0]);
  const parameters = flow ? schemaOfFlow(flow) : (plugin?.parameters as Schema | undefined);
  const own = joined(
    [toolbox.catalog?.node],
    ["from", "use", "with", ...(flow || part.isFlow ? ["window", "formatter", "lateness"] : [])],
  );
  return (
    <>
      <section aria-label="Parameters">
        <h3>
          {part.uses} {plugin && <PluginHelp plugin={plugin} />}
        </h3>
        <p className="help">
          <Prose text={plugin?.summary ?? textAt(flow, ["description"])} />
        </p>
        {parameters ? (
          <Form schema={parameters} value={part.settings.with} onChange={changing(edit, part, ["with"])} />
        ) : (
          <Form schema={ANY_PARAMETERS} value={part.settings} onChange={changing(edit, part)} />
        )}
        <TuneButton {...props} parameters={parameters} />
      </section>
      <section aria-label="How it runs">
        <h3>How it runs</h3>
        <Form schema={own} most={3} value={part.settings} onChange={changing(edit, part)} />
      </section>
    </>
  );
}

function EndSettings({ part, toolbox: { catalog }, edit }: InspectorProps & { part: Part }) {
  const connector = connectorsFor(catalog, part.kind).find(({ key }) => key === part.uses);
  if (!connector) return null;
  const [change, isSource] = [changing(edit, part), part.kind === "source"];
  const definition = ["from", "delivery", "formatter", ...OF_EACH_READER].reduce(
    (all, name) => withValue(all, [name], undefined) as Settings,
    part.settings,
  );
  return (
    <>
      <section aria-label="Connector">
        <Form
          schema={connector.schema as Schema}
          most={3}
          value={part.settings}
          onChange={changingConnector(edit, part, connector)}
        />
        {!UNTESTABLE.includes(connector.key) && (isSource || connector.key !== "file") && (
          <ConnectionTest
            kind={isSource ? "sources" : "destinations"}
            definition={inline(definition)}
            onFields={
              isSource && !part.settings.fields && connector.key !== "file"
                ? (fields) => change(["fields"], fields)
                : undefined
            }
          />
        )}
      </section>
      <section aria-label={isSource ? "Key and time" : "Delivery"}>
        <h3>{isSource ? "Key and time" : "Delivery"}</h3>
        <Form
          schema={joined([isSource ? catalog?.source : catalog?.sink], ["from", "history"])}
          most={2}
          value={part.settings}
          onChange={change}
        />
      </section>
      {isSource && <HistorySettings {...{ part, catalog, edit }} />}
    </>
  );
}
