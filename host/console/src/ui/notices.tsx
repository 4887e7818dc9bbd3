import { Refusal } from "../api/client";
import { store, useStore } from "../store";
import { Icon } from "./Icon";

const notice = store<{ text: string; isError: boolean } | undefined>(undefined);
let timer: number | undefined;

export function notify(text: string, isError = false): void {
  notice.set({ text, isError });
  clearTimeout(timer);
  timer = window.setTimeout(() => notice.set(undefined), isError ? 15_000 : 4000);
}

export function wordsOf(error: unknown): string {
  const { failure } = Refusal.of(error);
  return `${sentence(failure.error)}. ${failure.help ?? ""}`.trim();
}

export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The server's messages put names between backticks. */
export function Prose({ text }: { text: string }) {
  return text.split("`").map((piece, at) => (at % 2 ? <code key={at}>{piece}</code> : piece));
}

export function Notices() {
  const shown = useStore(notice);
  return (
    <div className="notices" role="status">
      {shown && (
        <div className={shown.isError ? "notice error" : "notice"}>
          <Icon name={shown.isError ? "warning" : "done"} />
          <p>
            <Prose text={shown.text} />
          </p>
          <button className="quiet" aria-label="Dismiss" onClick={() => notice.set(undefined)}>
            <Icon name="close" />
          </button>
        </div>
      )}
    </div>
  );
}
