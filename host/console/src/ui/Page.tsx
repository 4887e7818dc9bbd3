import { type ReactNode, useEffect, useState } from "react";

import type { Polled } from "../api/usePoll";
import { Alert } from "./controls";
import { wordsOf } from "./notices";

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Contextor`;
  }, [title]);
}

interface HeadProps {
  title: string;
  about: string;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, about, actions, children }: HeadProps) {
  useTitle(title);
  return (
    <main className="page">
      <header>
        <div>
          <h1>{title}</h1>
          <p>{about}</p>
        </div>
        {actions}
      </header>
      {children}
    </main>
  );
}

export function Section({ title, about, actions, children }: HeadProps) {
  return (
    <section aria-label={title}>
      <header>
        <div>
          <h2>{title}</h2>
          <p>{about}</p>
        </div>
        {actions}
      </header>
      {children}
    </section>
  );
}

interface ListProps<T> {
  polled: Pick<Polled<T[]>, "data" | "refusal">;
  /** By their headings. The one under "" holds buttons. */
  columns: Record<string, (item: T) => ReactNode>;
  /** It is also what a search looks in. */
  nameOf(item: T): string;
  empty: ReactNode;
}

const SEARCH_FROM = 12;

export function List<T>({ polled: { data, refusal }, columns, nameOf, empty }: ListProps<T>) {
  const [search, setSearch] = useState("");
  if (refusal) return <Alert text={wordsOf(refusal)} />;
  if (!data) return null;
  if (data.length === 0) return <div className="card empty">{empty}</div>;
  return (
    <div className="card list">
      {(data.length >= SEARCH_FROM || search) && (
        <input
          type="search"
          placeholder="Search"
          aria-label="Search"
          value={search}
          onChange={(event) => setSearch(event.target.value)}
        />
      )}
      <table>
        <thead>
          <tr>
            {Object.keys(columns).map((heading) => (
              <th key={heading}>{heading}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {data
            .filter((item) => nameOf(item).toLowerCase().includes(search.toLowerCase()))
            .map((item) => (
              <tr key={nameOf(item)}>
                {Object.entries(columns).map(([heading, cell]) => (
                  <td key={heading} className={heading ? "" : "actions"}>
                    {cell(item)}
                  </td>
                ))}
              </tr>
            ))}
        </tbody>
      </table>
    </div>
  );
}
