/** A form from a JSON Schema. No plugin and no connector has one of its own. */

import { type ReactNode, useId, useState } from "react";

import {
  type Path,
  type Value,
  isEmpty,
  isSettings,
  listOf,
  settingsAt,
  valueAt,
  withValue,
} from "../topology/value";
import { Button, DeferredInput } from "../ui/controls";
import { Prose } from "../ui/notices";
import { ListInput, ScalarInput, YamlInput } from "./inputs";
import { type Schema, longFormOf, shapesOf, shortFormOf, usualProperties } from "./schema";

export type Change = (path: Path, value: Value | undefined) => void;

interface Props {
  schema: Schema;
  value: Value | undefined;
  onChange: Change;
}

function under(step: string, onChange: Change): Change {
  return (path, value) => onChange([step, ...path], value);
}

export function Form({ schema, value, onChange, most }: Props & { most?: number }) {
  const [showsAll, setShowsAll] = useState(false);
  // What has been set stays in view even while it is emptied to be typed anew.
  const [seen] = useState(() => new Set<string>());
  Object.keys(settingsAt(value)).forEach((name) => seen.add(name));
  const [all, usual] = [Object.entries(schema.properties ?? {}), usualProperties(schema, most)];
  const isRequired = (name: string) => schema.required?.includes(name) ?? false;
  const isRare = ([name]: [string, Schema]) => !usual.includes(name) && !seen.has(name);
  const shown = all
    .filter((it) => showsAll || !isRare(it))
    .sort(([a], [b]) => Number(isRequired(b)) - Number(isRequired(a)));
  const rare = all.filter(isRare).length;

  return (
    <div className="form">
      {shown.map(([name, schema]) => (
        <Setting
          key={name}
          {...{ name, schema }}
          isRequired={isRequired(name)}
          value={valueAt(value, [name])}
          onChange={under(name, onChange)}
        />
      ))}
      {rare > 0 && (
        <Button className="link" onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? "Fewer settings" : `${rare} more ${rare === 1 ? "setting" : "settings"}`}
        </Button>
      )}
    </div>
  );
}

interface SettingProps extends Props {
  name: string;
  isRequired?: boolean;
  /** In place of its name. */
  heading?: ReactNode;
}

function Setting({ name, schema, value, isRequired, heading, onChange }: SettingProps) {
  const [id, shapes, [wantsLong, setWantsLong]] = [useId(), shapesOf(schema), useState(false)];
  const hasShort = shapes.words.length > 0 || shapes.isSwitch || Boolean(shapes.scalar ?? shapes.list);
  const hasLong = Boolean(shapes.object ?? shapes.map);
  // An optional group, such as a window, is folded away until it is wanted.
  const isLong =
    hasLong && (isSettings(value) || wantsLong || (!hasShort && Boolean(isRequired || shapes.map)));
  const input = {
    id: heading ? undefined : id,
    name,
    schema,
    shapes,
    value,
    onChange: (value: Value | undefined) => onChange([], value),
  };

  const toggle = () => {
    setWantsLong(!isLong);
    onChange([], isLong ? shortFormOf(value, shapes) : longFormOf(value, shapes));
  };
  const changeInside: Change = (path, inner) => {
    // It stays open while its last setting is emptied to be typed anew, and `{ csv: {} }` still says `csv`.
    setWantsLong(true);
    const word = path.length > 1 ? shapes.words.find((it) => it === path[0]) : undefined;
    if (word && isEmpty(valueAt(withValue(value, path, inner), [word]))) onChange([word], {});
    else onChange(path, inner);
  };
  const showsShort = isLong ? typeof value === "string" && value !== "" : hasShort || !hasLong;
  const short = () => {
    const isPlainList =
      shapes.list && listOf(value).every((item) => typeof item === "string" && !item.includes(","));
    if (isPlainList && (shapesOf(shapes.list!).scalar || shapesOf(shapes.list!).words.length > 0))
      return <ListInput {...input} />;
    if ((shapes.list && !shapes.scalar) || typeof value === "object" || !hasShort)
      return <YamlInput {...input} />;
    return <ScalarInput {...input} />;
  };
  const canToggle = hasLong && (hasShort || (!isRequired && !shapes.map));

  return (
    <div
      className={heading ? "setting entry" : "setting"}
      role={isLong ? "group" : undefined}
      aria-label={isLong ? name : undefined}
    >
      <div className="heading">
        {heading ?? (
          <label htmlFor={id} className={isRequired ? "required" : ""}>
            {name}
          </label>
        )}
        {heading && !isLong && <div className="control">{short()}</div>}
        {canToggle && (
          <Button className="link" aria-label={`${isLong ? "Less of" : "More of"} ${name}`} onClick={toggle}>
            {hasShort ? (isLong ? "less" : "more") : isLong ? "remove" : "add"}
          </Button>
        )}
      </div>
      {!heading && showsShort && <div className="control">{short()}</div>}
      {!heading && schema.description && (
        <p className="help">
          <Prose text={schema.description} />
        </p>
      )}
      {isLong && (
        <div className="nested">
          {shapes.object ? (
            <Form schema={shapes.object} most={4} value={value} onChange={changeInside} />
          ) : (
            <Entries {...{ name, value }} onChange={changeInside} schema={shapes.map!} />
          )}
        </div>
      )}
    </div>
  );
}

/** A map whose keys are the user's own. `schema` is that of each value. */
function Entries({ name, schema, value, onChange }: Props & { name: string }) {
  const entries = Object.entries(settingsAt(value));
  const isFree = (key: string) => key !== "" && entries.every(([other]) => other !== key);
  const rename = (old: string, key: string) => {
    if (key === "") onChange([old], undefined);
    else if (isFree(key))
      onChange([], Object.fromEntries(entries.map(([other, inner]) => [other === old ? key : other, inner])));
  };
  return (
    <div className="form entries">
      {entries.map(([key, inner]) => (
        <div key={key} className="removable">
          <Setting
            name={key}
            schema={schema}
            value={inner}
            isRequired
            heading={
              <DeferredInput
                aria-label={`Name of ${key}`}
                value={key}
                onCommit={(typed) => rename(key, typed)}
              />
            }
            // An entry that is emptied stays, until it is removed.
            onChange={(path, value) =>
              onChange([key, ...path], path.length === 0 && isEmpty(value) ? "" : value)
            }
          />
          <Button
            icon="close"
            className="quiet"
            aria-label={`Remove ${key}`}
            onClick={() => onChange([key], undefined)}
          />
        </div>
      ))}
      <DeferredInput
        aria-label={`Add to ${name}`}
        placeholder="Add a name, and press Enter"
        value=""
        onCommit={(key) => isFree(key) && onChange([key], shapesOf(schema).words[0] ?? "")}
      />
    </div>
  );
}
