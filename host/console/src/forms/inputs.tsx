import { useContext, useId } from "react";

import { uploadFile } from "../api/client";
import { inline, read } from "../topology/text";
import { type Value, listOf } from "../topology/value";
import { DeferredInput, Select, UploadButton } from "../ui/controls";
import { notify } from "../ui/notices";
import type { Schema, Shapes } from "./schema";
import { Surroundings } from "./surroundings";

interface InputProps {
  id?: string;
  /** The setting's own. */
  name: string;
  schema: Schema;
  shapes: Shapes;
  value: Value | undefined;
  onChange(value: Value | undefined): void;
}

/** These name fields, though their schemas cannot say so. */
const NAMING_FIELDS = ["key", "time", "keep", "drop", "direct", "tags"];

function placeholderOf({ schema, shapes }: InputProps): string {
  const example = { duration: "such as 10m", period: "such as 1h", expression: "such as value > 50" }[
    shapes.scalar?.format ?? ""
  ];
  return schema.default === undefined || schema.default === null
    ? (example ?? "")
    : [schema.default].flat().join(", ");
}

export function ScalarInput(props: InputProps) {
  const { id, name, shapes, onChange } = props;
  const { fields, files, owner, onUpload, suggestions } = useContext(Surroundings);
  const [listId, value] = [useId(), typeof props.value === "string" ? props.value : ""];
  const set = (text: string) => onChange(text || undefined);
  const format = shapes.scalar?.format;

  const namesField =
    format === "field" || (NAMING_FIELDS.includes(name) && format !== "path" && !shapes.object);
  const words =
    namesField && fields.length > 0 ? fields.map((it) => it.name) : (suggestions[name] ?? shapes.words);
  const all = [...words, ...(shapes.isSwitch ? ["true", "false"] : [])];
  if (all.length > 0 && (!shapes.scalar || words !== shapes.words)) {
    return (
      <Select
        id={id}
        aria-label={id ? undefined : name}
        value={value}
        options={all}
        none={placeholderOf(props)}
        onChange={set}
      />
    );
  }
  const scheme = shapes.scalar?.["x-file-scheme"];
  const databases = files.filter((path) => /\.(db|sqlite3?)$/.test(path)).map((path) => `${scheme}:${path}`);
  const offered = format === "path" ? files : scheme ? databases : all;
  return (
    <>
      <input
        id={id}
        aria-label={id ? undefined : name}
        className={format === "expression" ? "code" : ""}
        value={value}
        placeholder={placeholderOf(props)}
        list={offered.length > 0 ? listId : undefined}
        spellCheck={false}
        autoComplete="off"
        onChange={(event) => set(event.target.value)}
      />
      <datalist id={listId}>
        {offered.map((option) => (
          <option key={option} value={option} />
        ))}
      </datalist>
      {format === "path" && owner && (
        <UploadButton onFile={(file) => uploadFile(owner, file).then(({ path }) => [set(path), onUpload()])}>
          Upload
        </UploadButton>
      )}
    </>
  );
}

export function ListInput(props: InputProps) {
  const { id, name, shapes, value, onChange } = props;
  const { fields } = useContext(Surroundings);
  const items = listOf(value).map(String);
  const set = (items: string[]) =>
    onChange(
      items.length === 0
        ? undefined
        : items.length === 1 && (shapes.scalar || name === "key")
          ? items[0]
          : items,
    );

  if (fields.length === 0 || (shapes.list?.format !== "field" && !NAMING_FIELDS.includes(name))) {
    const split = (text: string) =>
      text
        .replace(/^\s*\[(.*)\]\s*$/, "$1")
        .split(",")
        .map((item) => item.trim())
        .filter(Boolean);
    const placeholder = placeholderOf(props) || (shapes.scalar ? "" : "a, b, c");
    return (
      <DeferredInput
        id={id}
        aria-label={id ? undefined : name}
        value={items.join(", ")}
        placeholder={placeholder}
        onCommit={(text) => set(split(text))}
      />
    );
  }
  return (
    <div className="chips" role="group" aria-label={name}>
      {[...new Set([...fields.map((it) => it.name), ...items])].map((field) => {
        const isChosen = items.includes(field);
        return (
          <button
            key={field}
            type="button"
            aria-pressed={isChosen}
            onClick={() => set(isChosen ? items.filter((it) => it !== field) : [...items, field])}
          >
            {field}
          </button>
        );
      })}
    </div>
  );
}

/** For what no other input can show, such as a list of lists. */
export function YamlInput({ id, name, value, onChange }: InputProps) {
  const commit = (text: string) => {
    const value = read(text);
    if (value === undefined) notify(`\`${name}\` was not changed, since that is not YAML.`, true);
    else onChange(value || undefined);
  };
  return (
    <DeferredInput
      id={id}
      aria-label={id ? undefined : name}
      className="code"
      value={value ? inline(value) : ""}
      onCommit={commit}
    />
  );
}
