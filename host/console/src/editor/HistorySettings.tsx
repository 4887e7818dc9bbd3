import type { Api } from "../api/types";
import { Form } from "../forms/Form";
import { type Schema, joined } from "../forms/schema";
import { type Part, connectorsFor } from "../topology/model";
import { edit as editText, renameKey } from "../topology/text";
import { settingsAt } from "../topology/value";
import { Select } from "../ui/controls";
import { changing, changingConnector } from "./changes";
import { blankOf } from "./items";
import type { Edit } from "./useDraft";

/** A history comes to an end, and has a `since` and an `overlap` of its own. */
const NOT_FOR_THE_PAST = ["follow", "poll", "overlap", "since"];

function schemaForThePast({ key, schema }: Api["ConnectorSchema"]): Schema {
  const whole = joined([schema], NOT_FOR_THE_PAST);
  const own = whole.properties![key]!;
  if (own.properties) whole.properties![key] = { ...own, ...joined([own], NOT_FOR_THE_PAST) };
  return whole;
}

interface Props {
  part: Part;
  catalog: Api["Catalog"] | undefined;
  edit: Edit;
}

export function HistorySettings({ part, catalog, edit }: Props) {
  const [path, history] = [[...part.path!, "history"], settingsAt(part.settings.history)];
  const stores = connectorsFor(catalog, "source").filter((it) => it.has_history);
  const store = stores.find(({ key }) => key in history);
  const common = joined([catalog?.history]);

  const choose = (key: string) => {
    const chosen = stores.find((it) => it.key === key);
    // How far back to read holds for any store. The rest was the old one's.
    const stale = Object.keys(history).filter((name) => name !== store?.key && !(name in common.properties!));
    edit((text) => {
      if (!chosen) return editText(text, path, undefined);
      const renamed = store ? renameKey(text, [...path, store.key], key) : text;
      const blank = editText(renamed, [...path, key], blankOf(chosen));
      return stale.reduce((text, name) => editText(text, [...path, name], undefined), blank);
    });
  };

  return (
    <section aria-label="History">
      <h3>History</h3>
      <p className="help">A live source can read its past from a store or a file, before it goes on live.</p>
      <Select
        aria-label="Connector of the history"
        value={store?.key}
        none="none"
        options={stores.map(({ key }) => key)}
        onChange={choose}
      />
      {store && (
        <>
          <Form
            key={store.key}
            schema={schemaForThePast(store)}
            most={1}
            value={history}
            onChange={changingConnector(edit, part, store, ["history"])}
          />
          <Form schema={common} most={3} value={history} onChange={changing(edit, part, ["history"])} />
        </>
      )}
    </section>
  );
}
