sources:
  readings: { mqtt: { topic: t }, key: id, time: time, order: time }
sinks:
  out: { from: readings, file: out.csv }
