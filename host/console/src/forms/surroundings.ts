import { createContext } from "react";

import type { Api } from "../api/types";

/** What a form can offer to choose from. */
interface Offers {
  fields: Api["Field"][];
  files: string[];
  /** Whose workspace takes an upload, if the user may put files there. */
  owner?: string;
  onUpload(): void;
  /** By the name of a setting. */
  suggestions: Record<string, string[]>;
}

export const Surroundings = createContext<Offers>({ fields: [], files: [], onUpload() {}, suggestions: {} });
