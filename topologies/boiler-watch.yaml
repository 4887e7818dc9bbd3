description: Watches three simulated boilers for a slow drift and for sudden spikes, and prints the alarms.

sources:
  readings:
    simulate: { sensors: 3, rows: 3000, seed: 7, mean: 70, sigma: 0.5 }
    key: id # one detector for each boiler
    time: timestamp

nodes:
  drift:
    from: readings
    use: cusum
    with: { field: value, target: 70, tolerance: 0.5, threshold: 6 }
  spikes:
    from: drift
    use: shewhart
    with: { field: value, k: 6, warmup: 30 }
  alarms:
    from: spikes
    use: filter
    with: { where: cusum <> 0 or shewhart <> 0 }

sinks:
  screen: { from: alarms, file: "-", format: csv }
