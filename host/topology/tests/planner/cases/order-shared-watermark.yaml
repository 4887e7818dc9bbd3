sources:
  readings: { mqtt: { topic: t }, key: id, time: time }
nodes:
  site: { from: readings, key: [], use: mean, window: { size: 1h } }
sinks:
  out: { from: site, file: out.csv }
