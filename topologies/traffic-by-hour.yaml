description: >
  Merges a road's occupancy and its speed by the hour. The occupancy sensor is silent for one hour, which
  shows as an empty cell. Any two files with `timestamp,value` will do, such as the Numenta Anomaly Benchmark's:
  --set occupancy=occupancy_6005.csv --set speed=speed_6005.csv

vars: { occupancy: data/occupancy.csv, speed: data/speed.csv }

sources:
  occupancy:
    file: ${occupancy}
    fields: &reading { timestamp: time, value: float }
    time: timestamp
  speed:
    file: ${speed}
    fields: *reading
    time: timestamp

nodes:
  hourly:
    from: [occupancy, speed]
    window: { size: 1h }
    use: merge
  means:
    from: hourly
    formatter: { use: flatten, with: { pick: mean } }
    use: select
    with: { keep: [window_start, window_end, occupancy_value, speed_value] }

sinks:
  screen: { from: means, file: "-", format: csv }
