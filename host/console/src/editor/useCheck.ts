import { useEffect, useState } from "react";

import { Refusal, isOffline, request } from "../api/client";
import type { Api } from "../api/types";
import { useStore } from "../store";
import { type Finding, findingsOf } from "../topology/model";
import { read } from "../topology/text";

const SETTLE_MS = 200;

export interface Check {
  /** The text that the rest is about. */
  yaml?: string;
  planned: Api["PartPlan"][];
  findings: Finding[];
}

/** The server's word on a draft. It is asked again when the draft or `surroundings` change. */
export function useCheck({ yaml, vars, topology }: Api["Draft"], surroundings: string): Check {
  const [check, setCheck] = useState<Check>({ planned: [], findings: [] });
  const wasOffline = useStore(isOffline);

  useEffect(() => {
    let isOutdated = false;
    const ask = async () => {
      try {
        const { parts, problems } = await request<Api["Checked"]>("POST", "/api/check", {
          yaml,
          vars,
          topology,
        });
        if (!isOutdated) setCheck({ yaml, planned: parts, findings: findingsOf(yaml, read(yaml), problems) });
      } catch (error) {
        const { status, failure } = Refusal.of(error);
        if (!isOutdated && status !== 0)
          setCheck({
            yaml,
            planned: [],
            findings: [{ severity: "error", message: failure.error, help: failure.help }],
          });
      }
    };
    const timer = window.setTimeout(ask, SETTLE_MS);
    return () => {
      isOutdated = true;
      clearTimeout(timer);
    };
  }, [yaml, vars, topology, surroundings, wasOffline]);

  return check;
}
