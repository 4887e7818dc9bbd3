flows:
  again:
    nodes:
      next: { from: input, use: again }
    outputs: next
sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  first: { from: readings, use: again }
sinks:
  out: { from: first, file: out.csv }
