/** What a sweep takes for a signal, and what makes one setting better than another. */

import { useState } from "react";

import type { Api } from "../api/types";
import { Alert, Button, Labelled, Select, UploadButton } from "../ui/controls";
import { wordsOf } from "../ui/notices";
import { type Labels, readLabels } from "./labels";
import type { SignalStream } from "./streams";

/** What is not chosen is left to the server. */
export interface Criteria {
  stream?: string;
  field?: string;
  quiet?: string;
  labels?: Labels;
  list?: string;
  rank?: string;
}

/** The first of each is the server's default. */
const WITHOUT_LABELS: Api["Measure"][] = ["changes", "signals"];
const WITH_LABELS: Api["Measure"][] = [
  "score",
  "nab",
  "caught",
  "false-alarms",
  "delay",
  "settling",
  "changes",
  "signals",
];

export function askedBy({ stream, field, quiet = "", labels, list, rank }: Criteria) {
  return {
    signals: stream ?? "",
    field: field || undefined,
    quiet: quiet
      .split(",")
      .map((it) => it.trim())
      .filter(Boolean),
    labels: labels?.text,
    labels_for: list || undefined,
    rank: WITH_LABELS.find((it) => it === rank),
  };
}

interface Props {
  streams: SignalStream[];
  criteria: Criteria;
  onChange(change: Criteria): void;
}

export function Judging({ streams, criteria, onChange }: Props) {
  const { stream, field, quiet = "", labels, list, rank } = criteria;
  const [failure, setFailure] = useState<string>();
  const fields = streams.find((it) => it.name === stream)?.fields ?? [];
  const measures = labels ? WITH_LABELS : WITHOUT_LABELS;
  const setLabels = (next: Labels | undefined) => {
    setFailure(undefined);
    onChange({ labels: next, list: undefined, rank: labels && next ? rank : undefined });
  };

  return (
    <>
      <section aria-label="What is a signal">
        <h3>What is a signal</h3>
        <div className="thirds">
          <label className="labelled">
            Stream
            <Select
              value={stream}
              options={streams.map((it) => it.name)}
              onChange={(stream) => onChange({ stream, field: undefined, quiet: undefined })}
            />
          </label>
          <label className="labelled">
            Field
            <Select
              value={field}
              none="automatic"
              options={fields.map((it) => it.name)}
              onChange={(field) => onChange({ field })}
            />
          </label>
          <Labelled
            label="Quiet values"
            required={false}
            placeholder="0, false or cleared"
            value={quiet}
            onChange={({ target }) => onChange({ quiet: target.value })}
          />
        </div>
      </section>
      <section aria-label="What is best">
        <h3>What is best</h3>
        <p className="help">
          Labels are known incidents: a table with <code>start</code> and <code>end</code>, or JSON with lists
          of such pairs. Without them, signals can only be counted.
        </p>
        <div className="thirds">
          <div className="line labels">
            <UploadButton
              onFile={(file) => readLabels(file).then(setLabels, (error) => setFailure(wordsOf(error)))}
            >
              Choose labels
            </UploadButton>
            {labels && (
              <span className="input">
                <span title={labels.name}>{labels.name}</span>
                <Button
                  icon="close"
                  className="quiet"
                  aria-label="Remove the labels"
                  onClick={() => setLabels(undefined)}
                />
              </span>
            )}
          </div>
          {labels && labels.lists.length > 1 && (
            <label className="labelled">
              List
              <Select
                value={list}
                none="called like the data's file"
                options={labels.lists}
                onChange={(list) => onChange({ list })}
              />
            </label>
          )}
          <label className="labelled">
            Rank by
            <Select value={rank ?? measures[0]} options={measures} onChange={(rank) => onChange({ rank })} />
          </label>
        </div>
        {failure && <Alert text={failure} />}
      </section>
    </>
  );
}
