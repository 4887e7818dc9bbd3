import { type Ref, useState } from "react";

import { DRAGGED } from "../graph/Canvas";
import { Icon } from "../ui/Icon";
import { GROUPS, type Item } from "./items";

interface Props {
  items: Item[];
  searchRef: Ref<HTMLInputElement>;
  onAdd(item: Item): void;
}

/** Algorithms come last, since they are many. */
const ORDER = [GROUPS[0], GROUPS[3], GROUPS[2], GROUPS[1]];

export function Palette({ items, searchRef, onAdd }: Props) {
  const [search, setSearch] = useState("");
  const words = search.toLowerCase().split(/\s+/);
  const found = items.filter((item) =>
    words.every((word) => `${item.label} ${item.summary} ${item.group}`.toLowerCase().includes(word)),
  );
  const best =
    found.find((item) => item.label === search.trim()) ??
    found.find((item) => item.label.startsWith(search.trim())) ??
    found[0];

  return (
    <aside className="palette" aria-label="Palette">
      <input
        ref={searchRef}
        type="search"
        placeholder="Search, or press /"
        aria-label="Search the palette"
        value={search}
        onChange={(event) => setSearch(event.target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || !best || !search) return;
          onAdd(best);
          setSearch("");
        }}
      />
      <div className="scrolling">
        {ORDER.filter((group) => found.some((item) => item.group === group)).map((group) => (
          <section
            key={group}
            aria-label={group}
            className={search || group === "Algorithms" || group === "Sub-flows" ? "" : "compact"}
          >
            <h3>{group}</h3>
            {found
              .filter((item) => item.group === group)
              .map((item) => (
                // Not a button, which Firefox would not let be dragged.
                <div
                  key={item.id}
                  className="item"
                  data-kind={item.kind}
                  role="button"
                  tabIndex={0}
                  aria-label={item.label}
                  title={item.summary.replaceAll("`", "")}
                  draggable
                  onDragStart={(event) => event.dataTransfer.setData(DRAGGED, item.id)}
                  onClick={() => onAdd(item)}
                  onKeyDown={(event) => event.key === "Enter" && onAdd(item)}
                >
                  <Icon name={group === "Sub-flows" ? "flow" : item.kind} />
                  <strong>{item.label}</strong>
                  <small>{item.summary.replaceAll("`", "")}</small>
                </div>
              ))}
          </section>
        ))}
        {found.length === 0 && search && <p className="nothing">Nothing has those words.</p>}
      </div>
    </aside>
  );
}
