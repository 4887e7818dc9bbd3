sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  hourly:
    from: readings
    use: mean
    state_ttl: 10m
    window: { size: 1h }
sinks:
  out: { from: hourly, file: out.csv }
