import { useEffect, useRef, useState } from "react";

import { reaching, responseTo } from "../api/client";
import type { Api } from "../api/types";

/** One sweep at a time. It is called off when its user goes. */
export function useSweep() {
  const [[swept, setSwept], [isRunning, setRunning]] = [useState<Api["Swept"]>(), useState(false)];
  const running = useRef<AbortController>(undefined);
  const stop = () => running.current?.abort();
  useEffect(() => stop, []);

  const run = async (asked: Api["Sweep"]) => {
    const { signal } = (running.current = new AbortController());
    setRunning(true);
    try {
      const response = await responseTo("POST", "/api/sweep", asked, signal);
      setSwept(JSON.parse(await reaching(response.text(), signal)));
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      setRunning(false);
    }
  };
  return { swept, isRunning, run, stop, forget: () => setSwept(undefined) };
}
