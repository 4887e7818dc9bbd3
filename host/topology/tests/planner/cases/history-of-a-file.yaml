sources:
  readings:
    file: in.csv
    time: time
    history: { file: old.csv }
sinks:
  out: { from: readings, file: out.csv }
