sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  drift:
    from: readings
    use: cusum
    with: { field: value }
    parallelism: 500
    state_ttl: soon
    on_error: fial
sinks:
  out: { from: drift, file: out.csv }
