import type { Api } from "../api/types";
import { YamlView } from "../editor/YamlView";
import { Alert } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Prose } from "../ui/notices";

interface Props {
  explanation: Api["Explanation"];
  onClose(): void;
}

export function ExplanationDialog({ explanation: { yaml, reading, notes }, onClose }: Props) {
  return (
    <Dialog title="The topology that it stands for" isWide onClose={onClose}>
      <section aria-label="What it reads">
        <h3>What it reads</h3>
        <ul className="reading">
          {reading.map((line, at) => (
            <li key={at}>
              <Prose text={line} />
            </li>
          ))}
        </ul>
      </section>
      {notes.map((note, at) => (
        <Alert key={at} kind="note" text={note} />
      ))}
      <YamlView yaml={yaml.trimEnd()} />
    </Dialog>
  );
}
