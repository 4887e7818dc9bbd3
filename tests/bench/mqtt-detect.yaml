# The detectors of `detect` without its filter, so that every message comes back to be checked.
sources:
  readings:
    mqtt: { url: "mqtt://127.0.0.1:${port}", topic: out, qos: 1 }
    fields: { id: text, value: float, timestamp: int }
    key: id
nodes:
  drift: { from: readings, use: cusum, with: { field: value, target: 50, tolerance: 1, threshold: 8 } }
  outliers: { from: drift, use: shewhart, with: { field: value, k: 3 } }
sinks:
  back: { from: outliers, mqtt: { url: "mqtt://127.0.0.1:${port}", topic: back, qos: 1 } }
