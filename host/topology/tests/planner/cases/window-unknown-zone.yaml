sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  hourly:
    from: readings
    use: mean
    window: { size: 1d, zone: Europe/Berln }
sinks:
  out: { from: hourly, file: out.csv }
