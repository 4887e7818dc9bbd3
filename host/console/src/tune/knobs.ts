/** The settings of a node that a sweep can vary, and how they are written into the text. */

import { type Schema, shapesOf } from "../forms/schema";
import type { Part } from "../topology/model";
import { edit, read } from "../topology/text";
import { type Path, isSettings, settingsAt, textAt, valueAt } from "../topology/value";
import { freeName } from "../ui/format";
import { isAmount, valuesAround } from "./suggestions";

export interface Knob {
  /** As the user knows it, such as `threshold` or `window.size`. */
  name: string;
  /** What the sweep varies. */
  variable: string;
  /** The setting is that variable in the user's own text too. */
  isVariable: boolean;
  /** The topology was submitted with a value for it, which wins over any default. */
  isOverridden: boolean;
  path: Path;
  current: string;
  suggested: string;
  /** The others are folded away. */
  isUsual: boolean;
}

interface NodeSchemas {
  parameters: Schema | undefined;
  node: Schema | undefined;
}

function scalarsOf(part: Part, { parameters, node }: NodeSchemas) {
  const [own, window] = [part.settings.with, part.settings.window];
  const unknown = Object.fromEntries(Object.keys(settingsAt(own)).map((it) => [it, { type: "string" }]));
  const groups: Record<string, Schema["properties"]> = {
    with: !own || isSettings(own) ? (parameters?.properties ?? unknown) : {},
    window: isSettings(window) ? shapesOf(node?.properties?.window ?? {}).object?.properties : {},
  };
  return Object.entries(groups)
    .flatMap(([group, properties = {}]) =>
      Object.entries(properties).map(([name, schema]) => ({
        name: group === "with" ? name : `${group}.${name}`,
        inner: [group, name],
        schema,
      })),
    )
    .filter(({ inner, schema }) => {
      const { scalar, words, isSwitch } = shapesOf(schema);
      return (scalar || isSwitch || words.length > 0) && typeof valueAt(part.settings, inner) !== "object";
    });
}

export function knobsOf(
  part: Part,
  schemas: NodeSchemas,
  yaml: string,
  given: Record<string, string> = {},
): Knob[] {
  const vars = { ...settingsAt(read(yaml), ["vars"]), ...given };
  const taken = [...Object.keys(vars), ...[...yaml.matchAll(/\$\{([^}]*)\}/g)].map((it) => it[1]!)];
  const knobs: Knob[] = [];
  for (const { name, inner, schema } of scalarsOf(part, schemas)) {
    const written = textAt(part.settings, inner);
    // One from the environment, a secret or an included file has no default here to change.
    const own = Object.keys(vars).find((it) => written === `\${${it}}`);
    const twin = knobs.find((it) => it.variable === own);
    if (twin) {
      twin.name += `, ${name}`;
      continue;
    }
    const current = own ? textAt(vars, [own]) : written || String(schema.default ?? "");
    // The report shows this name.
    const variable = own ?? freeName(`${part.name}_${name}`.replace(/\W/g, "_"), taken);
    taken.push(variable);
    knobs.push({
      name,
      variable,
      isVariable: own !== undefined,
      isOverridden: Object.hasOwn(given, variable),
      path: [...part.path!, ...inner],
      current,
      suggested: valuesAround(current, schema).join(", "),
      isUsual: own !== undefined || (written !== "" && isAmount(current)),
    });
  }
  return knobs.some((it) => it.isUsual) ? knobs : knobs.map((it) => ({ ...it, isUsual: true }));
}

/** The copy that is swept. */
export function withVariables(yaml: string, knobs: Knob[]): string {
  return knobs.reduce((text, it) => (it.isVariable ? text : edit(text, it.path, `\${${it.variable}}`)), yaml);
}

/** `values` are by variable, as a trial has them. */
export function withValues(yaml: string, knobs: Knob[], values: Record<string, string>): string {
  return knobs.reduce((text, { variable, isVariable, path }) => {
    // The sweep took it literally.
    const literal = values[variable]!.replaceAll("${", () => "$${");
    return edit(text, isVariable ? ["vars", variable] : path, literal);
  }, yaml);
}

/** Those of `values` that take the place of what the topology was submitted with. Undefined if none does. */
export function overridesIn(
  knobs: Knob[],
  values: Record<string, string>,
): Record<string, string> | undefined {
  const entries = knobs.filter((it) => it.isOverridden).map(({ variable }) => [variable, values[variable]!]);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

export function settingInWords(knobs: Knob[], values: Record<string, string>): string {
  return knobs.map(({ name, variable }) => `${name} ${values[variable]}`).join(", ");
}
