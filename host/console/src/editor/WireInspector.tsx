import { type Change, Form } from "../forms/Form";
import { type Schema, joined, shapesOf } from "../forms/schema";
import { Surroundings } from "../forms/surroundings";
import { disconnect, longForm, rewire } from "../topology/edits";
import { type Input, insertedOn, streamOn } from "../topology/model";
import { type Path, type Value, isEmpty, settingsAt, valueAt, withValue } from "../topology/value";
import { Alert, Button, Select } from "../ui/controls";
import { FieldList, type InspectorProps } from "./PartInspector";

/** A map that a removal leaves empty goes too. */
function pruned(value: Value | undefined, path: Path, inner: Value | undefined): Value | undefined {
  const [changed, parent] = [withValue(value, path, inner), path.slice(0, -1)];
  return parent.length > 0 && isEmpty(valueAt(changed, parent))
    ? pruned(changed, parent, undefined)
    : changed;
}

export function WireInspector({ input, check, toolbox, edit, onSelect }: InspectorProps & { input: Input }) {
  const [written, fields] = [longForm(input), streamOn(input, check.planned)?.fields ?? []];
  const schema = joined(
    [shapesOf((toolbox.catalog?.node as Schema | undefined)?.properties?.from?.items ?? {}).object],
    ["node"],
  );
  const origin = check.planned.find((part) => part.name === input.from);
  const outputs = [
    ...(origin?.outputs.map((it) => it.name) ?? [input.from]),
    ...(origin?.kind === "node" ? [`${input.from}.input`] : []),
  ];
  const inserted = insertedOn(input, check.planned);
  const change: Change = (path, value) =>
    edit(
      (text) => rewire(text, input, settingsAt(pruned(written, path, value))),
      `${input.id} ${path.join()}`,
    );

  return (
    <>
      <header>
        <h2>
          {input.from} → {input.reader}
        </h2>
        {input.path && (
          <Button
            icon="remove"
            className="quiet"
            aria-label="Remove the wire"
            onClick={() => {
              edit((text) => disconnect(text, input));
              onSelect(undefined);
            }}
          />
        )}
      </header>
      {inserted.length > 0 && (
        <Alert
          kind="note"
          text={`\`${inserted.join("` and `")}\` is put in here, so that the two fit together.`}
        />
      )}
      {input.path && (
        <section aria-label="Wire">
          <label className="labelled">
            stream
            <Select value={input.stream} options={outputs} onChange={(stream) => change(["node"], stream)} />
          </label>
          <Surroundings value={{ fields, files: [], onUpload() {}, suggestions: {} }}>
            <Form schema={schema} value={written} onChange={change} />
          </Surroundings>
        </section>
      )}
      <FieldList title="Fields on it" fields={fields} />
    </>
  );
}
