sources:
  readings: { file: in.csv, key: id, time: time }
sinks:
  out: { from: readings, mqtt: { topic: t }, delivery: exactly-once }
