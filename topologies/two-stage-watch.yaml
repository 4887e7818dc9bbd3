description: >
  Uses one flow twice, for a warning level and an alarm level. Its sensors come from an included file, and the flow
  from a file of its own.

include: parts/boilers.yaml
vars: { out: out }

nodes:
  warm:
    from: readings
    use: ./parts/high-level.yaml
    with: { field: value, limit: 70.9, weight: 0.1 }
  hot:
    from: readings
    use: ./parts/high-level.yaml
    with: { field: value, limit: 71.5 }
  normal:
    from: warm.rest
    window: { count: 100 }
    use: aggregate
    with: { field: value, functions: [min, max] }

sinks:
  warm-log: { from: warm, file: "${out}/warm.csv" }
  hot-log: { from: hot, file: "${out}/hot.csv" }
  ranges: { from: normal, file: "${out}/ranges.csv" }
