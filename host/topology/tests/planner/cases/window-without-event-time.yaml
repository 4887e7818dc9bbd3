sources:
  readings: { file: in.csv }
nodes:
  hourly:
    from: readings
    use: mean
    window: { size: 1h }
sinks:
  out: { from: hourly, file: out.csv }
