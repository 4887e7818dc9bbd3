import { useEffect, useState } from "react";

import { Refusal } from "../api/client";
import { eventsOf } from "../api/events";
import { parseExact } from "../api/exact";
import type { Api, Row } from "../api/types";
import { type Reading, Recent } from "../data/recent";
import { cellText } from "../data/series";

const DRAW_EVERY_MS = 250;
const MOST_WARNINGS = 5;

/** The generated type lacks the `kind` of `start`, which stands beside a `$ref` in the schema. */
type Answer = Extract<Api["Answer"], { kind: string }> | (Api["Explanation"] & { kind: "start" });

export interface Answers {
  state: "starting" | "running" | "finished" | "stopped" | "failed" | "refused" | "lost";
  /** Once it has started. */
  explanation?: Api["Explanation"];
  /** The latest, each at the end of its window. */
  readings: Reading[];
  /** Of all that have come. */
  count: number;
  waiting: string;
  warnings: string[];
  failure?: string;
  refusal?: Refusal;
}

const AT_FIRST: Answers = { state: "starting", readings: [], count: 0, waiting: "", warnings: [] };

export function isGoing(answers: Answers | undefined): boolean {
  return answers?.state === "starting" || answers?.state === "running";
}

function changeBy(answer: Answer, { count, warnings }: Answers): Partial<Answers> {
  switch (answer.kind) {
    case "start":
      return { state: "running", explanation: answer };
    case "rows":
      return { count: count + answer.rows.length };
    case "waiting":
      return { waiting: answer.reason };
    case "warning":
      return { warnings: [...warnings, answer.message].slice(-MOST_WARNINGS) };
    case "end":
      return { state: answer.failure ? "failed" : "finished", failure: answer.failure ?? undefined };
  }
}

/** Shows what has come a few times a second, and a last time when the query is over. */
async function follow(question: Api["Question"], stop: AbortSignal, show: (answers: Answers) => void) {
  const recent = new Recent();
  let [answers, hasNews] = [AT_FIRST, false];
  const timer = window.setInterval(() => {
    if (hasNews) show({ ...answers, readings: recent.all() });
    hasNews = false;
  }, DRAW_EVERY_MS);
  let refusal: Refusal | undefined;
  try {
    for await (const data of eventsOf("/api/query", question, stop)) {
      const answer = parseExact(data) as Answer;
      if (answer.kind === "rows") {
        const times = answer.rows.map((row) => cellText((row as Row).window_end));
        recent.add({ rows: answer.rows, times }, data.length);
      }
      [answers, hasNews] = [{ ...answers, ...changeBy(answer, answers) }, true];
    }
  } catch (error) {
    if (!stop.aborted && answers.state === "starting") refusal = Refusal.of(error);
  }
  clearInterval(timer);
  const cutShort = stop.aborted ? "stopped" : refusal ? "refused" : "lost";
  show({ ...answers, readings: recent.all(), refusal, state: isGoing(answers) ? cutShort : answers.state });
}

export interface Asked {
  question: Api["Question"];
  stopper: AbortController;
}

/** A query runs until it is stopped, another is asked, or the page is left. */
export function useAnswers(asked: Asked | undefined): Answers | undefined {
  const [shown, setShown] = useState<{ asked: Asked; answers: Answers }>();
  useEffect(() => {
    if (!asked) return;
    const leaving = new AbortController();
    void follow(asked.question, AbortSignal.any([leaving.signal, asked.stopper.signal]), (answers) => {
      if (!leaving.signal.aborted) setShown({ asked, answers });
    });
    return () => leaving.abort();
  }, [asked]);
  return asked && (shown?.asked === asked ? shown.answers : AT_FIRST);
}
