sources:
  readings: { file: in.csv, fields: { stamp: int }, time: stamp }
sinks:
  out: { from: readings, file: out.csv }
