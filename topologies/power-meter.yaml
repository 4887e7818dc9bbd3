# Turns a meter's running total into power, and raises an alarm when that is far above the usual for the hour.
# The meter misses two readings on the first day and restarts from zero on the second. On the third night, a
# heater is left on.
name: power-meter
vars: { out: out }

sources:
  meter:
    file: data/energy-meter.csv
    fields: { meter: text, timestamp: time, kwh: float }
    key: meter
    time: timestamp

nodes:
  power:
    from: meter
    use: delta
    with: { field: kwh, per: 1h, counter: true, as: kw }
  usual:
    from: power
    use: baseline
    with: { field: kw, season: 1d, step: 1h, over: 7d }
  rounded:
    from: usual
    use: compute
    with:
      set: { kw: "round(kw, 2)", expected: "round(expected, 2)", ratio: "round(ratio, 2)" }
  waste:
    from: rounded
    use: alarm
    with: { raise: "ratio > 2", clear: "ratio < 1.5" }

sinks:
  hourly: { from: rounded, file: "${out}/power.csv" }
  alarms: { from: waste, file: "${out}/alarms.csv" }
