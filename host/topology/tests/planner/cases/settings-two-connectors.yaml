sources:
  readings: { file: in.csv, mqtt: { topic: t } }
sinks:
  out: { from: readings, file: out.csv }
