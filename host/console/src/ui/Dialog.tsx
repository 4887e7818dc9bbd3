import { type FormEvent, type ReactNode, useEffect, useRef, useState } from "react";

import { Alert, Button } from "./controls";
import { wordsOf } from "./notices";

interface FormProps {
  action?: string;
  isDangerous?: boolean;
  /** Its failure is shown above the buttons. */
  onSubmit?(values: Record<string, string>): Promise<unknown>;
  buttons?: ReactNode;
  children: ReactNode;
}

export function SubmitForm({ action, isDangerous, onSubmit, buttons, children }: FormProps) {
  const [{ isBusy, failure }, setProgress] = useState<{ isBusy?: boolean; failure?: string }>({});
  const submit = async (event: FormEvent<HTMLFormElement>) => {
    event.preventDefault();
    const values = Object.fromEntries(
      [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value)]),
    );
    setProgress({ isBusy: true });
    try {
      await onSubmit?.(values);
      setProgress({});
    } catch (error) {
      setProgress({ failure: wordsOf(error) });
    }
  };
  return (
    <form onSubmit={submit}>
      <div className="body">{children}</div>
      {failure && <Alert text={failure} />}
      <footer>
        {buttons}
        {action && (
          <button className={isDangerous ? "danger" : "primary"} disabled={isBusy} aria-busy={isBusy}>
            {action}
          </button>
        )}
      </footer>
    </form>
  );
}

interface Props extends FormProps {
  title: string;
  isWide?: boolean;
  /** Its action leads to a further step. */
  staysOpen?: boolean;
  onClose(): void;
}

/** It closes once its action has worked. */
export function Dialog({ title, isWide, staysOpen, onClose, onSubmit, buttons, ...rest }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} className={isWide ? "wide" : ""} aria-label={title} onClose={onClose}>
      <h2>{title}</h2>
      <SubmitForm
        {...rest}
        onSubmit={(values) => Promise.resolve(onSubmit?.(values)).then(staysOpen ? undefined : onClose)}
        buttons={
          <>
            {buttons}
            <Button onClick={onClose}>{rest.action ? "Cancel" : "Close"}</Button>
          </>
        }
      />
    </dialog>
  );
}

interface ConfirmProps extends Pick<Parameters<typeof Button>[0], "icon" | "className"> {
  /** The verb, and what it is done to. */
  action: string;
  subject: string;
  consequence: string;
  isLabelled?: boolean;
  onConfirm(): Promise<unknown>;
}

/** A button for what cannot be undone. */
export function ConfirmButton({
  action,
  subject,
  consequence,
  isLabelled,
  onConfirm,
  icon = "remove",
  className = "quiet",
}: ConfirmProps) {
  const [isAsking, setAsking] = useState(false);
  return (
    <>
      <Button
        icon={icon}
        className={className}
        aria-label={`${action} ${subject}`}
        onClick={() => setAsking(true)}
      >
        {isLabelled && action}
      </Button>
      {isAsking && (
        <Dialog
          title={`${action} ${subject}?`}
          action={action}
          isDangerous
          onSubmit={onConfirm}
          onClose={() => setAsking(false)}
        >
          <p>{consequence}</p>
        </Dialog>
      )}
    </>
  );
}
