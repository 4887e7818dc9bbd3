vars: { input: in.csv }
sources:
  readings: { file: "${inptu}" }
sinks:
  out: { from: readings, file: out.csv }
