/** From a change in a part's form to one in the text. `inner` leads from the part to the form's settings. */

import type { Api } from "../api/types";
import type { Change } from "../forms/Form";
import type { Part } from "../topology/model";
import { editSetting } from "../topology/text";
import type { Path } from "../topology/value";
import { blankOf } from "./items";
import type { Edit } from "./useDraft";

export function changing(edit: Edit, part: Part, inner: Path = []): Change {
  return (path, value) => {
    const whole = [...part.path!, ...inner, ...path];
    edit((text) => editSetting(text, whole, value, 2), JSON.stringify(whole));
  };
}

/** The connector's key stays when it is emptied, since nothing else says which connector it is. */
export function changingConnector(
  edit: Edit,
  part: Part,
  connector: Api["ConnectorSchema"],
  inner: Path = [],
): Change {
  return (path, value) => {
    if (path[0] !== connector.key || value !== undefined) return changing(edit, part, inner)(path, value);
    const whole = [...part.path!, ...inner, ...path];
    edit(
      (text) =>
        editSetting(text, whole, path.length === 1 ? blankOf(connector) : undefined, 3 + inner.length),
      JSON.stringify(whole),
    );
  };
}
