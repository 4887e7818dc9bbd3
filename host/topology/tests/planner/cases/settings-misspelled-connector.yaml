sources:
  readings: { mqqt: { topic: t } }
sinks:
  out: { from: readings, file: out.csv }
