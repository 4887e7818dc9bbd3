sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  hourly:
    from: readings
    use: mean
    window: { size: 1h, every: 10m }
sinks:
  out: { from: hourly, file: out.csv }
