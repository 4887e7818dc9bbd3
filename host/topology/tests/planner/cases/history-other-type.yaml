sources:
  readings:
    mqtt: { topic: t }
    time: time
    history: { file: old.csv, fields: { value: text } }
sinks:
  out: { from: readings, file: out.csv }
