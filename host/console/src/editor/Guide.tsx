import { Form } from "../forms/Form";
import type { Schema } from "../forms/schema";
import { editSetting } from "../topology/text";
import type { Value } from "../topology/value";
import type { Edit } from "./useDraft";

const OF_THE_WHOLE: Schema = {
  properties: {
    description: { type: "string", description: "What the topology is for." },
    delivery: {
      enum: ["at-least-once", "exactly-once"],
      default: "at-least-once",
      description: "For every destination that can.",
    },
    vars: {
      type: "object",
      additionalProperties: { type: "string" },
      description: "Values that any setting can use as `${name}`.",
    },
  },
};

const KEYS = {
  "/": "Search the palette",
  Enter: "Add it after the selected part",
  "← ↑ → ↓": "Move a part",
  Delete: "Remove it",
  "Ctrl Z": "Undo",
  "Ctrl S": "Deploy",
};

/** For when nothing is selected. */
export function Guide({ topology, edit }: { topology: Value | undefined; edit: Edit }) {
  return (
    <>
      <section>
        <h3>How it works</h3>
        <ol className="steps">
          <li>Drag in a source, algorithms and a destination.</li>
          <li>Wire them, from the dot on one's right to the dot on the next one's left.</li>
          <li>Select a part or a wire to set it up.</li>
          <li>Preview, and then deploy.</li>
        </ol>
      </section>
      <section aria-label="The whole topology">
        <h3>The whole topology</h3>
        <Form
          schema={OF_THE_WHOLE}
          most={1}
          value={topology}
          onChange={(path, value) => edit((text) => editSetting(text, path, value, 0), path.join())}
        />
      </section>
      <section>
        <h3>Keys</h3>
        <dl className="figures">
          {Object.entries(KEYS).map(([key, action]) => (
            <div key={key}>
              <dt>{action}</dt>
              <dd>
                <kbd>{key}</kbd>
              </dd>
            </div>
          ))}
        </dl>
      </section>
    </>
  );
}
