import { type ComponentProps, type ReactNode, useRef, useState } from "react";

import type { Api } from "../api/types";
import { Icon, type IconName } from "./Icon";
import { Prose, notify, wordsOf } from "./notices";

interface ButtonProps extends Omit<ComponentProps<"button">, "onClick"> {
  icon?: IconName;
  /** While a promise from it is pending the button is busy, and its failure is shown. */
  onClick?(): unknown;
}

export function Button({ icon, onClick, children, disabled, ...rest }: ButtonProps) {
  const [isBusy, setBusy] = useState(false);
  const click = async () => {
    try {
      const outcome = onClick?.();
      setBusy(outcome instanceof Promise);
      await outcome;
    } catch (error) {
      notify(wordsOf(error), true);
    }
    setBusy(false);
  };
  return (
    <button
      type="button"
      title={rest["aria-label"]}
      aria-busy={isBusy}
      disabled={disabled || isBusy}
      onClick={click}
      {...rest}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

interface UploadProps {
  accept?: string;
  className?: string;
  children: ReactNode;
  onFile(file: File): Promise<unknown>;
}

export function UploadButton({ accept, className, children, onFile }: UploadProps) {
  const [input, [isBusy, setBusy]] = [useRef<HTMLInputElement>(null), useState(false)];
  const take = async (picker: HTMLInputElement) => {
    setBusy(true);
    for (const file of [...(picker.files ?? [])])
      await onFile(file).catch((error) => notify(wordsOf(error), true));
    picker.value = "";
    setBusy(false);
  };
  return (
    <>
      <Button
        icon="upload"
        className={className}
        disabled={isBusy}
        aria-busy={isBusy}
        onClick={() => input.current?.click()}
      >
        {children}
      </Button>
      <input
        ref={input}
        type="file"
        accept={accept}
        multiple
        hidden
        onChange={(event) => take(event.target)}
      />
    </>
  );
}

interface TabsProps<T> {
  label: string;
  kind?: "tabs" | "segments";
  options: readonly T[];
  value: T | undefined;
  counts?: Partial<Record<string, number>>;
  onChange(value: T): void;
}

export function Tabs<T extends string>({
  label,
  kind = "tabs",
  options,
  value,
  counts,
  onChange,
}: TabsProps<T>) {
  return (
    <div className={kind} role="tablist" aria-label={label}>
      {options.map((option) => (
        <button
          key={option}
          type="button"
          role="tab"
          aria-selected={option === value}
          onClick={() => onChange(option)}
        >
          {option}
          {Boolean(counts?.[option]) && <span className="count">{counts?.[option]}</span>}
        </button>
      ))}
    </div>
  );
}

interface SelectProps extends Omit<ComponentProps<"select">, "onChange" | "value"> {
  value: string | undefined;
  options: readonly string[];
  /** What choosing nothing is called. Without it, something must be chosen. */
  none?: string;
  onChange(value: string): void;
}

/** A value that is not among the options is shown all the same. */
export function Select({ value = "", options, none, onChange, ...rest }: SelectProps) {
  return (
    <select
      value={value}
      className={value ? "" : "unset"}
      onChange={(event) => onChange(event.target.value)}
      {...rest}
    >
      {(none !== undefined || !value) && <option value="">{none}</option>}
      {[...new Set([...options, value])].filter(Boolean).map((option) => (
        <option key={option} value={option}>
          {option}
        </option>
      ))}
    </select>
  );
}

export function Choice({ label, ...rest }: SelectProps & { label: string }) {
  return (
    <span className="choice">
      <span aria-hidden>{label}</span>
      <Select aria-label={label} {...rest} />
    </span>
  );
}

interface DeferredProps extends Omit<ComponentProps<"input">, "value"> {
  value: string;
  onCommit(value: string): void;
}

/** For text that means something only once it is whole. It is taken on Enter, or on leaving. */
export function DeferredInput({ value, onCommit, ...rest }: DeferredProps) {
  const [typed, setTyped] = useState<string>();
  const commit = () => {
    if (typed !== undefined && typed !== value) onCommit(typed);
    setTyped(undefined);
  };
  return (
    <input
      value={typed ?? value}
      spellCheck={false}
      onChange={(event) => setTyped(event.target.value)}
      onBlur={commit}
      onKeyDown={(event) => {
        // What is typed here is not in the draft yet, so its undoing is the browser's.
        if (typed !== undefined && event.key.toLowerCase() === "z") event.stopPropagation();
        if (event.key !== "Enter") return;
        event.preventDefault();
        commit();
      }}
      {...rest}
    />
  );
}

export function Labelled({ label, ...rest }: ComponentProps<"input"> & { label: string }) {
  return (
    <label className="labelled">
      {label}
      <input required spellCheck={false} {...rest} />
    </label>
  );
}

export function StateBadge({ state }: { state: Api["State"] | string }) {
  return <span className={`state ${state}`}>{state}</span>;
}

export function Alert({
  kind = "error",
  text,
  children,
}: {
  kind?: "error" | "warning" | "note";
  text: string;
  children?: ReactNode;
}) {
  return (
    <div className={`alert ${kind}`} role={kind === "error" ? "alert" : undefined}>
      <p>
        <Prose text={text} />
      </p>
      {children}
    </div>
  );
}
