description: >
  Opens a highway's shoulder lane while its loop detectors are occupied for more than 30% of the time, and closes it
  otherwise. Each reading is one tick of the three lanes. `make traffic` closes the loop with a simulated road.

vars:
  brokers: localhost:9092
  readings: traffic.occupancy
  commands: traffic.shoulder
  count: 300
  slide: ${count}
  threshold: 30

sources:
  loops:
    kafka: { brokers: "${brokers}", topic: "${readings}" }
    fields: { tick: int, lane_1: float, lane_2: float, lane_3: float }

nodes:
  across_lanes:
    from: loops
    use: compute
    with: { set: { occupancy: "(lane_1 + lane_2 + lane_3) / 3" } }
  over_time:
    from: across_lanes
    window: { count: "${count}", slide: "${slide}" }
    use: aggregate
    with: { fields: [tick, occupancy], functions: [max, mean] }
  means:
    from: over_time
    use: select
    with: { keep: [tick_max, occupancy_mean], rename: { tick_max: tick, occupancy_mean: occupancy } }
  decide:
    from: means
    use: compute
    with:
      set:
        command: "case when occupancy > ${threshold} then 'open the shoulder lane' else 'close' end"

sinks:
  signs:
    from: decide
    kafka: { brokers: "${brokers}", topic: "${commands}" }
