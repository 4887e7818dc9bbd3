description: The same simulated readings through each kind of window.

vars: { out: out }

sources:
  readings:
    simulate: { sensors: 2, rows: 240, seed: 5, every: 1m, start: "2026-03-02T08:00:00Z" }
    key: id
    time: timestamp

nodes:
  sliding:
    from: readings
    window: { size: 1h, slide: 30m }
    use: aggregate
    with: &summary { field: value, functions: [count, mean, max] }
  counted:
    from: readings
    window: { count: 50 }
    use: aggregate
    with: { field: value, functions: [count, median, p95] }
  so_far:
    from: readings
    window: { since: start, every: 1h }
    use: aggregate
    with: *summary
  high:
    from: readings
    use: threshold
    with: { field: value, above: 51 }
  bursts:
    from: high
    window: { gap: 15m }
    use: aggregate
    with: *summary
  # Windows of windows, across both sensors.
  quarters:
    from: readings
    window: { size: 15m }
    use: aggregate
    with: { field: value, functions: [mean] }
  site:
    from: quarters
    key: []
    window: { size: 1h, lateness: 15m }
    use: aggregate
    with: { field: value_mean, functions: [count, min, max] }

sinks:
  sliding_file: { from: sliding, file: "${out}/sliding.csv" }
  counted_file: { from: counted, file: "${out}/counted.csv" }
  so_far_file: { from: so_far, file: "${out}/so-far.csv" }
  bursts_file: { from: bursts, file: "${out}/bursts.csv" }
  site_file: { from: site, file: "${out}/site.csv" }
