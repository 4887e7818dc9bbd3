import type { components } from "./schema";

export type Api = components["schemas"];

export type Kind = "topologies" | "sources" | "destinations";

export interface ItemName {
  owner: string;
  name: string;
}

export type Row = Record<string, unknown>;
