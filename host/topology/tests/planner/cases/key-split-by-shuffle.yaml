sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  drift:
    from: { node: readings, grouping: shuffle }
    use: cusum
    with: { field: value }
sinks:
  out: { from: drift, file: out.csv }
