export interface ExampleQuery {
  title: string;
  query: string;
  /** The example topology whose files it reads. Without one it is a pattern, with names to fill in. */
  filesOf?: string;
}

export const EXAMPLES: ExampleQuery[] = [
  {
    title: "Temperature by site",
    query:
      "EVERY 2 minutes compute the mean and max of celsius of the last 10 minutes\nBY site FROM file data/forest-temperature.csv",
    filesOf: "fire-risk",
  },
  {
    title: "Requests by client",
    query:
      "EVERY 10 seconds compute the count of the last 1 minute\nBY client FROM file data/dns-queries.csv",
    filesOf: "dns-domains",
  },
  {
    title: "Median speed so far",
    query:
      "EVERY 20 minutes compute the median of value starting 7 hours ago\nWHERE value > 0 FROM file data/speed.csv",
    filesOf: "traffic-by-hour",
  },
  {
    title: "A live source",
    query: "EVERY 2 seconds compute the count of the last 10 seconds\nFROM streaming source NAME",
  },
  {
    title: "Against other days",
    query:
      "EVERY 20 seconds compute the mean of value of the last 10 minutes\nCOMPARED WITH the same time of the last 30 days\nFROM sqlite readings.db table readings and streaming source NAME",
  },
];
