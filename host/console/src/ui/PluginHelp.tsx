import { useState } from "react";

import type { Api } from "../api/types";
import type { Schema } from "../forms/schema";
import { Button } from "./controls";
import { Dialog } from "./Dialog";
import { Prose } from "./notices";

/** As much of Markdown as a plugin's help needs. All of it stays text. */
function Markdown({ text }: { text: string }) {
  const block = (text: string, at: number) => {
    if (text.startsWith("#")) return <h3 key={at}>{text.replace(/^#+\s*/, "")}</h3>;
    if (text.startsWith("|")) return <pre key={at}>{text}</pre>;
    const items = text.startsWith("- ") ? text.split(/^- /m).slice(1) : undefined;
    return items ? (
      <ul key={at}>
        {items.map((item, at) => (
          <li key={at}>
            <Prose text={item} />
          </li>
        ))}
      </ul>
    ) : (
      <p key={at}>
        <Prose text={text} />
      </p>
    );
  };
  return text.split(/^```.*\n?/m).map((piece, at) =>
    at % 2 ? (
      <pre key={at}>{piece}</pre>
    ) : (
      piece
        .trim()
        .split(/\n{2,}/)
        .filter(Boolean)
        .map(block)
    ),
  );
}

export function PluginHelp({ plugin, label = "help" }: { plugin: Api["Plugin"]; label?: string }) {
  const [isOpen, setOpen] = useState(false);
  const parameters = Object.entries((plugin.parameters as Schema).properties ?? {}).map(
    ([name, it]) => `- \`${name}\` ${it.description ?? ""}`,
  );
  return (
    <>
      <Button className="link" onClick={() => setOpen(true)}>
        {label}
      </Button>
      {isOpen && (
        <Dialog title={`${plugin.name} ${plugin.version}`} isWide onClose={() => setOpen(false)}>
          <article className="markdown">
            <Markdown
              text={[
                plugin.summary,
                plugin.details,
                ...(parameters.length > 0 ? ["# Parameters", parameters.join("\n")] : []),
              ].join("\n\n")}
            />
          </article>
        </Dialog>
      )}
    </>
  );
}
