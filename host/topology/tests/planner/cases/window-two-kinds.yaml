sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  hourly:
    from: readings
    use: mean
    window: { size: 1h, count: 100 }
sinks:
  out: { from: hourly, file: out.csv }
