# Is there a fire? Three kinds of sensor report at their own pace, and a Bayesian network weighs them together.
# The ridge burns. The campsite only has a barbecue, whose smoke alone raises no alarm.
name: fire-risk

sources:
  temperature:
    file: data/forest-temperature.csv
    fields: { site: text, timestamp: time, celsius: float }
    key: site
    time: timestamp
  humidity:
    file: data/forest-humidity.csv
    fields: { site: text, timestamp: time, percent: float }
    key: site
    time: timestamp
  smoke:
    file: data/forest-smoke.csv
    fields: { site: text, timestamp: time, ppm: float }
    key: site
    time: timestamp

nodes:
  together:
    from: [temperature, humidity, smoke]
    use: latest
    with: { trigger: temperature, max_age: 10m }
  graded:
    from: together
    use: classify
    with: { field: temperature_celsius, bounds: [32, 45], labels: [normal, warm, hot], as: heat }
  risk:
    from: graded
    use: bayes
    with:
      network:
        air: { states: [dry, damp], table: [0.3, 0.7] }
        fire: { states: [burning, none], parents: [air], table: [[0.02, 0.98], [0.002, 0.998]] }
        heat:
          states: [normal, warm, hot]
          parents: [fire]
          table: [[0.1, 0.3, 0.6], [0.85, 0.14, 0.01]]
        smoke: { states: [clear, smoky], parents: [fire], table: [[0.05, 0.95], [0.97, 0.03]] }
      evidence:
        heat: heat
        air: { field: humidity_percent, bounds: [30] }
        smoke: { field: smoke_ppm, bounds: [100] }
      query: [fire]
  rounded:
    from: risk
    use: compute
    with: { set: { chance: "round(p_fire_burning, 3)" } }
  brief:
    from: rounded
    use: select
    with: { keep: [site, timestamp, temperature_celsius, humidity_percent, smoke_ppm, chance] }
  alarms:
    from: brief
    use: alarm
    with: { raise: "chance > 0.8", clear: "chance < 0.2", for: 2m }

sinks:
  out: { from: alarms, file: "-", format: csv }
