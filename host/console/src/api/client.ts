import { store } from "../store";
import { parseExact } from "./exact";
import type { Api, ItemName, Kind } from "./types";

/** Undefined until the server has said, and null if nobody is signed in. */
export const session = store<Api["Session"] | null | undefined>(undefined);
export const isOffline = store(false);

interface Question {
  losses: Api["Loss"][];
  /** Only the first answer counts. */
  answer(isConfirmed: boolean): void;
}

/** The requests that wait for the user to confirm what they would lose. */
export const unconfirmed = store<Question[]>([]);

function isConfirmed(losses: Api["Loss"][]): Promise<boolean> {
  return new Promise((resolve) => {
    const question: Question = {
      losses,
      answer(isConfirmed) {
        unconfirmed.set(unconfirmed.get().filter((other) => other !== question));
        resolve(isConfirmed);
      },
    };
    unconfirmed.set([...unconfirmed.get(), question]);
  });
}

/** A look that takes longer counts as a lost connection. A change may take as long as it needs. */
export const PATIENCE_MS = 15_000;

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
      losses: [],
    });
  }
}

export function apiPath(...steps: string[]): string {
  return `/api/${steps.map(encodeURIComponent).join("/")}`;
}

export function itemPath(kind: Kind, { owner, name }: ItemName, ...rest: string[]): string {
  return apiPath(kind, owner, name, ...rest);
}

/** Its failure is a lost connection, unless `stop` has called it off. */
export async function reaching<T>(transfer: Promise<T>, stop?: AbortSignal): Promise<T> {
  try {
    return await transfer;
  } catch {
    stop?.throwIfAborted();
    isOffline.set(true);
    throw Refusal.of("the server cannot be reached");
  }
}

/**
 * One that is no refusal, with its body still to be read. A `Blob` is sent as it is, and any other body as JSON.
 * A request that would lose something is sent again once the user has confirmed that.
 */
export async function responseTo(
  method: string,
  path: string,
  body?: unknown,
  stop?: AbortSignal,
): Promise<Response> {
  const sending = fetch(path, {
    method,
    headers: { "Content-Type": "application/json", "X-CSRF-Token": session.get()?.csrf_token ?? "" },
    body: body === undefined || body instanceof Blob ? body : JSON.stringify(body),
    signal: method === "GET" ? AbortSignal.timeout(PATIENCE_MS) : stop,
  });
  const response = await reaching(sending, stop);
  const isOurs = response.ok || response.headers.get("Content-Type") === "application/json";
  isOffline.set(!isOurs);
  if (response.ok) return response;
  if (response.status === 401) session.set(null);
  if (!isOurs) throw Refusal.of(`the server answered ${response.status}`);
  const failure: Api["Failure"] = JSON.parse(await reaching(response.text(), stop));
  if (failure.losses.length === 0) throw new Refusal(response.status, failure);
  if (!(await isConfirmed(failure.losses))) throw Refusal.of("nothing has changed");
  const names = new URLSearchParams(failure.losses.map(({ name }) => ["confirm", name]));
  return responseTo(method, `${path}${path.includes("?") ? "&" : "?"}${names}`, body, stop);
}

export async function fetchText(method: string, path: string, body?: unknown): Promise<string> {
  return reaching((await responseTo(method, path, body)).text());
}

export async function request<T = void>(method: string, path: string, body?: unknown): Promise<T> {
  const text = await fetchText(method, path, body);
  return (text ? parseExact(text) : undefined) as T;
}

export function uploadFile(owner: string, file: File): Promise<Api["File"]> {
  return request("PUT", apiPath("files", owner, file.name), file);
}
