# Watches freezers that each have their own limit, and notices one that stops reporting.
# The kitchen's door is open for ten minutes, which is harmless. The vaccines get too warm. The cellar goes silent.
name: freezers
vars: { out: out }

sources:
  readings:
    file: data/freezer-readings.csv
    fields: { freezer: text, timestamp: time, celsius: float }
    key: freezer
    time: timestamp

nodes:
  limits:
    from: readings
    use: lookup
    with: { file: data/freezer-limits.csv, on: freezer, defaults: { high: -18, contents: unknown } }
  too_warm:
    from: limits
    use: alarm
    with: { raise: "celsius > high", clear: "celsius < high - 1", for: 15m }
  silent:
    from: readings
    use: silence
    with: { after: 12m }

sinks:
  warm: { from: too_warm, file: "${out}/too-warm.csv" }
  quiet: { from: silent, file: "${out}/silent.csv" }
