sources:
  readings:
    mqtt: { topic: t }
    time: time
    history: { file: old.csv, last: 30d, since: 2026-01-01 }
sinks:
  out: { from: readings, file: out.csv }
