import { PATIENCE_MS, reaching, responseTo } from "./client";

/** Cuts text, which may come in any pieces, into server-sent events. */
export class EventSplitter {
  #rest = "";

  /** The data of those that are whole now. */
  add(piece: string): string[] {
    const events = (this.#rest + piece).split("\n\n");
    this.#rest = events.pop()!;
    const dataOf = (event: string) =>
      event.split("\n").flatMap((line) => /^data: ?(.*)/s.exec(line)?.[1] ?? []);
    return events.map((event) => dataOf(event).join("\n")).filter(Boolean);
  }
}

/** The data of the events that answer a POST, which `EventSource` cannot send. */
export async function* eventsOf(path: string, body: unknown, stop: AbortSignal): AsyncGenerator<string> {
  const [silence, splitter] = [new AbortController(), new EventSplitter()];
  const response = await responseTo("POST", path, body, stop);
  const reader = response.body!.pipeThrough(new TextDecoderStream(), { signal: silence.signal }).getReader();
  for (;;) {
    // The server sends a comment whenever it has had nothing to say for a few seconds.
    const timer = window.setTimeout(() => silence.abort(), PATIENCE_MS);
    const { done, value } = await reaching(reader.read(), stop).finally(() => clearTimeout(timer));
    if (done) return;
    yield* splitter.add(value);
  }
}
