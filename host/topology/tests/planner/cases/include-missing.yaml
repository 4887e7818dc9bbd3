include: included/nowhere.yaml
sources:
  readings: { file: in.csv, key: id, time: time }
sinks:
  out: { from: readings, file: out.csv }
