/** What a question may have beside its text. None of it is kept, since an address may hold a password. */

import type { Api } from "../api/types";
import type { Schema } from "../forms/schema";
import { type Value, settingsAt, textAt } from "../topology/value";

const ADDRESSES = {
  influxdb: "Such as `http://localhost:8086`.",
  influxdb_token: "In place of a user and a password.",
  cassandra: "Such as `localhost:9042`.",
  postgres: "Such as `postgres://user@localhost:5432`.",
  rabbitmq: "Such as `amqp://localhost:5672`.",
  mqtt: "Such as `mqtt://localhost:1883`.",
  kafka: "Such as `localhost:9092`.",
};

export const OPTIONS: Schema = {
  properties: {
    time: { type: "string", description: "The field that holds the time, if there are several." },
    lateness: { type: "string", description: "How long each answer waits for live rows, such as `5s`." },
    addresses: {
      type: "object",
      description:
        "For a system that none of your named sources reads. They are forgotten when you leave the page.",
      properties: Object.fromEntries(
        Object.entries(ADDRESSES).map(([system, description]) => [system, { type: "string", description }]),
      ),
    },
  },
};

export function questionOf(query: string, once: boolean, options: Value | undefined): Api["Question"] {
  const [time, lateness] = ["time", "lateness"].map((name) => textAt(options, [name]).trim() || undefined);
  return {
    query,
    once,
    time,
    lateness,
    addresses: settingsAt(options, ["addresses"]) as Record<string, string>,
  };
}
