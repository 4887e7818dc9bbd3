import { useCallback, useEffect, useState } from "react";

import { Refusal, request } from "./client";

export interface Polled<T> {
  /** The last answer, which stays while the server is out of reach. */
  data?: T;
  refusal?: Refusal;
  refresh(): void;
}

const RETRY_MS = 2000;

/** Asks again so long after each answer while the tab is seen; or with `Infinity`, until there is an answer. */
export function usePoll<T>(path: string | undefined, everyMs = 3000): Polled<T> {
  const [answer, setAnswer] = useState<{ path?: string; data?: T; refusal?: Refusal }>({});
  const [round, setRound] = useState(0);

  useEffect(() => {
    if (!path) return;
    let isOver = false;
    let timer: number | undefined;
    const ask = async () => {
      let pause = everyMs;
      try {
        const data = await request<T>("GET", path);
        if (!isOver) setAnswer({ path, data });
      } catch (error) {
        const refusal = Refusal.of(error);
        if (refusal.status === 0) pause = Math.min(pause, RETRY_MS);
        else if (!isOver) setAnswer({ path, refusal });
      }
      if (!isOver && pause < Infinity) timer = window.setTimeout(askIfSeen, pause);
    };
    const askIfSeen = () => {
      if (document.hidden) timer = window.setTimeout(askIfSeen, 500);
      else void ask();
    };
    void ask();
    return () => {
      isOver = true;
      clearTimeout(timer);
    };
  }, [path, everyMs, round]);

  const refresh = useCallback(() => setRound((round) => round + 1), []);
  return answer.path === path ? { data: answer.data, refusal: answer.refusal, refresh } : { refresh };
}
