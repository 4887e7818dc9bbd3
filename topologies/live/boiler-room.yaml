description: Four simulated boilers report live, and two detectors watch each for slow drifts and sudden spikes.

sources:
  readings:
    simulate: { sensors: 4, rate: 24, mean: 70, sigma: 0.5, drifts: 0.006, spikes: 0.004 }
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
    with: { field: value, k: 5, warmup: 20 }
  alarms:
    from: spikes
    use: filter
    with: { where: cusum <> 0 or shewhart <> 0 }
  ranges:
    from: readings
    window: { size: 10s, slide: 2s }
    use: aggregate
    with: { field: value, functions: [min, mean, max] }

sinks:
  pager: { from: alarms, file: "-" }
  dashboard: { from: ranges, file: "-" }
