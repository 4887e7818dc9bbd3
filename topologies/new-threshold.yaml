description: An operator changes one limit for all freezers, which are spread over four tasks.

sources:
  readings: { simulate: { sensors: 6, rows: 360, every: 1m, mean: -18, sigma: 1.5, start: "2026-03-02T08:00:00Z" }, key: id, time: timestamp }
  limits: { file: data/limit-changes.csv, time: at }

nodes:
  limited:
    from: [readings, { node: limits, grouping: all }]
    parallelism: 4
    use: latest
    with: { trigger: readings }
  warm: { from: limited, use: filter, with: { where: readings_value > limits_highest } }
  shown: { from: warm, use: select, with: { keep: [timestamp, id, readings_value, limits_highest] } }

sinks:
  alarms: { from: shown, file: "-" }
