sources:
  readings:
    mqtt: { topic: t }
    history: { file: old.csv }
sinks:
  out: { from: readings, file: out.csv }
