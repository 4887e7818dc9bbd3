import { store } from "../store";
import { parseExact } from "./exact";
import type { Api, ItemName, Kind } from "./types";

/** Undefined until the server has said, and null if nobody is signed in. */
export const session = store<Api["Session"] | null | undefined>(undefined);
export const isOffline = store(false);

/** A look that takes longer counts as a lost connection. A change may take as long as it needs. */
const PATIENCE_MS = 15_000;

export class Refusal extends Error {
  constructor(
    /** 0 if the server was not reached. */
    readonly status: number,
    readonly failure: Api["Failure"],
  ) {
    super(failure.error);
  }

  static of(error: unknown, status = 0): Refusal {
    if (error instanceof Refusal) return error;
    return new Refusal(status, {
      error: error instanceof Error ? error.message : String(error),
      problems: [],
      resets: [],
    });
  }
}

export function apiPath(...steps: string[]): string {
  return `/api/${steps.map(encodeURIComponent).join("/")}`;
}

export function itemPath(kind: Kind, { owner, name }: ItemName, ...rest: string[]): string {
  return apiPath(kind, owner, name, ...rest);
}

/** A `Blob` is sent as it is, and any other body as JSON. */
export async function fetchText(method: string, path: string, body?: unknown): Promise<string> {
  let response: Response, text: string;
  try {
    response = await fetch(path, {
      method,
      headers: { "Content-Type": "application/json", "X-CSRF-Token": session.get()?.csrf_token ?? "" },
      body: body === undefined || body instanceof Blob ? body : JSON.stringify(body),
      signal: method === "GET" ? AbortSignal.timeout(PATIENCE_MS) : undefined,
    });
    text = await response.text();
  } catch {
    isOffline.set(true);
    throw Refusal.of("the server cannot be reached");
  }
  const isOurs = response.ok || response.headers.get("Content-Type") === "application/json";
  isOffline.set(!isOurs);
  if (response.ok) return text;
  if (response.status === 401) session.set(null);
  throw isOurs
    ? new Refusal(response.status, JSON.parse(text))
    : Refusal.of(`the server answered ${response.status}`);
}

export async function request<T = void>(method: string, path: string, body?: unknown): Promise<T> {
  const text = await fetchText(method, path, body);
  return (text ? parseExact(text) : undefined) as T;
}

export function uploadFile(owner: string, file: File): Promise<Api["File"]> {
  return request("PUT", apiPath("files", owner, file.name), file);
}
