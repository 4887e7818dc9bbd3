import { useState } from "react";

import { Refusal, apiPath, request } from "../api/client";
import type { Api } from "../api/types";
import { Findings } from "../editor/Findings";
import { useShortcuts } from "../editor/useShortcuts";
import { Form } from "../forms/Form";
import { rangeOf } from "../topology/model";
import { type Value, withValue } from "../topology/value";
import { Alert, Button } from "../ui/controls";
import { wordsOf } from "../ui/notices";
import { Page } from "../ui/Page";
import { AnswerView } from "./AnswerView";
import { EXAMPLES, type ExampleQuery } from "./examples";
import { ExplanationDialog } from "./ExplanationDialog";
import { OPTIONS, questionOf } from "./options";
import { Progress } from "./Progress";
import { QueryBox } from "./QueryBox";
import { type Asked, isGoing, useAnswers } from "./useAnswers";
import { useKeptText } from "./useKeptText";

export function QueryPage({ user }: { user: Api["User"] }) {
  const [text, setText] = useKeptText(user.name);
  const [once, setOnce] = useState(false);
  const [options, setOptions] = useState<Value>();
  const [asked, setAsked] = useState<Asked>();
  const [explained, setExplained] = useState<{
    query: string;
    explanation?: Api["Explanation"];
    refusal?: Refusal;
  }>();
  const [answers, isBlank] = [useAnswers(asked), text.trim() === ""];

  const run = (question = questionOf(text, once, options)) => {
    setExplained(undefined);
    setAsked({ question, stopper: new AbortController() });
  };
  const explain = async () => {
    try {
      const explanation = await request<Api["Explanation"]>(
        "POST",
        "/api/query/explain",
        questionOf(text, once, options),
      );
      setExplained({ query: text, explanation });
    } catch (error) {
      setExplained({ query: text, refusal: Refusal.of(error) });
    }
  };
  const take = async ({ query, filesOf }: ExampleQuery) => {
    setText(query);
    if (!filesOf) return;
    await request("POST", apiPath("examples", filesOf));
    // The options were meant for other data.
    run(questionOf(query, once, undefined));
  };
  useShortcuts({ "Mod+enter": () => isBlank || run() });

  const [refusal, refusedText] = explained
    ? [explained.refusal, explained.query]
    : [answers?.refusal, asked?.question.query];
  const problems = refusal?.failure.problems ?? [];
  // Once the text is changed, the place no longer holds.
  const marked = problems[0] && refusedText === text ? rangeOf(text, problems[0]) : undefined;

  return (
    <Page title="Query" about="Ask about the past and the live stream, and get an answer for each period.">
      <div className="card question">
        <QueryBox text={text} marked={marked} onChange={setText} />
        {refusal && (
          <div role={problems.length > 0 ? "alert" : undefined}>
            {problems.length > 0 ? <Findings findings={problems} /> : <Alert text={wordsOf(refusal)} />}
          </div>
        )}
        <div className="actions">
          <Button icon="play" className="primary" title="Ctrl-Enter" disabled={isBlank} onClick={() => run()}>
            Run
          </Button>
          <Button icon="stop" disabled={!isGoing(answers)} onClick={() => asked?.stopper.abort()}>
            Stop
          </Button>
          <Button icon="topology" disabled={isBlank} onClick={explain}>
            Explain
          </Button>
          <label className="check" title="Give one answer, for now, and end">
            <input type="checkbox" checked={once} onChange={(event) => setOnce(event.target.checked)} /> Once
          </label>
          <div className="chips" role="group" aria-label="Examples">
            {EXAMPLES.map((example) => (
              <Button key={example.title} title={example.query} onClick={() => take(example)}>
                {example.title}
              </Button>
            ))}
          </div>
        </div>
        <details>
          <summary>Time, lateness and addresses</summary>
          <Form
            schema={OPTIONS}
            value={options}
            onChange={(path, value) => setOptions(withValue(options, path, value))}
          />
        </details>
      </div>
      {!answers && <p className="nothing">Choose an example, or type a query and press Ctrl-Enter.</p>}
      {answers && answers.state !== "refused" && (
        <section className="answers" aria-label="Answers">
          <Progress answers={answers} />
          {answers.explanation && answers.count > 0 && (
            <AnswerView explanation={answers.explanation} readings={answers.readings} />
          )}
        </section>
      )}
      {explained?.explanation && (
        <ExplanationDialog
          explanation={explained.explanation}
          onClose={() => setExplained({ query: explained.query })}
        />
      )}
    </Page>
  );
}
