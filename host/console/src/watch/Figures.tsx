import type { Api } from "../api/types";
import { outageOf } from "../topology/model";
import { Alert, Labelled, StateBadge } from "../ui/controls";
import { SubmitForm } from "../ui/Dialog";
import { formatBytes, formatCount, formatDate, formatSeconds } from "../ui/format";
import { Icon } from "../ui/Icon";
import type { Order } from "./useOrder";

function Facts({ facts }: { facts: Record<string, React.ReactNode> }) {
  return (
    <dl className="figures">
      {Object.entries(facts)
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

function unlessAbsent(
  value: number | null | undefined,
  format: (value: number) => string,
): string | undefined {
  return typeof value === "number" ? format(value) : undefined;
}

export function Overview({ status, description }: { status: Api["TopologyStatus"]; description: string }) {
  const sum = (kind: Api["PartKind"], count: "rows_in" | "rows_out") =>
    formatCount(status.parts.filter((it) => it.kind === kind).reduce((sum, it) => sum + it[count], 0));
  const facts = {
    Owner: status.owner,
    Revision: status.revision,
    Since: formatDate(status.since),
    "Rows read": sum("source", "rows_in"),
    "Rows delivered": sum("sink", "rows_out"),
    Failures: status.failures,
  };
  return (
    <>
      <section aria-label="Overview">
        <h3>Overview</h3>
        {description && <p className="about">{description}</p>}
        <Facts facts={facts} />
      </section>
      {status.notes.length > 0 && (
        <section aria-label="Notes">
          {status.notes.map((note, at) => (
            // The buttons above do what those commands would.
            <Alert
              key={at}
              kind={status.state === "failing" ? "error" : "note"}
              text={`${note.replace(/; `contextor .*/, "")}.`}
            />
          ))}
        </section>
      )}
      <p className="help padded">Select a part for its figures, or a wire for its rows.</p>
    </>
  );
}

export function PartFigures({ part, order }: { part: Api["PartStatus"]; order?: Order }) {
  const facts = {
    "Rows in": formatCount(part.rows_in),
    "Rows out": formatCount(part.rows_out),
    Rejected: part.kind === "source" && formatCount(part.rejected),
    Failed: part.kind !== "source" && formatCount(part.failed),
    Late: part.late > 0 && formatCount(part.late),
    Dropped: part.dropped > 0 && formatCount(part.dropped),
    Waiting: part.kind !== "source" && formatCount(part.queued),
    Lag: unlessAbsent(part.lag_seconds, formatSeconds),
    Backlog: unlessAbsent(part.backlog_bytes, formatBytes),
    "Last row's time": formatDate(part.last_time),
    "Time in the plugin": unlessAbsent(part.plugin_seconds, formatSeconds),
    Connection: part.connection && <StateBadge state={part.connection.state} />,
    "Reading its history": part.history && <StateBadge state={part.history.state} />,
  };
  const trouble = outageOf(part) ?? part.last_error?.reason;
  return (
    <>
      <header data-kind={part.kind}>
        <span className="emblem">
          <Icon name={part.kind} />
        </span>
        <h2>
          {part.name} <small>{part.uses}</small>
        </h2>
      </header>
      <section aria-label={`Figures of ${part.name}`}>
        <Facts facts={facts} />
        {trouble && <Alert kind="warning" text={trouble} />}
      </section>
      {order && part.kind === "node" && !part.is_inserted && (
        <section className="rebalance" key={part.parallelism}>
          <SubmitForm
            action="Rebalance"
            onSubmit={({ tasks }) => order("rebalance", { parallelism: { [part.name]: Number(tasks) } })}
          >
            <Labelled
              label="Tasks"
              name="tasks"
              type="number"
              min={1}
              max={128}
              defaultValue={part.parallelism ?? 1}
            />
          </SubmitForm>
        </section>
      )}
    </>
  );
}
