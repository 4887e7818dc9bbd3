import { type ReactNode, useState } from "react";

import { Refusal, itemPath, request } from "../api/client";
import type { Api, ItemName } from "../api/types";
import { ResetDialog } from "../ui/ResetDialog";
import { notify, sentence } from "../ui/notices";

export type Order = (
  action: "pause" | "resume" | "kill" | "rollback" | "rebalance",
  body?: object,
) => Promise<void>;

/** With the dialog that asks before any state is discarded for an order. */
export function useOrder(item: ItemName, onDone: () => void): [Order, ReactNode] {
  const [asking, setAsking] = useState<{ failure: Api["Failure"]; again(): Promise<void> }>();
  const order: Order = async (action, body = {}) => {
    try {
      notify(
        `${sentence((await request<Api["Applied"]>("POST", itemPath("topologies", item, action), body)).outcome)}.`,
      );
      onDone();
    } catch (error) {
      const { failure } = Refusal.of(error);
      if (failure.resets.length === 0 || "reset" in body || action === "rebalance") throw error;
      setAsking({ failure, again: () => order(action, { ...body, reset: failure.resets }) });
    }
  };
  return [
    order,
    asking && (
      <ResetDialog failure={asking.failure} onConfirm={asking.again} onClose={() => setAsking(undefined)} />
    ),
  ];
}
