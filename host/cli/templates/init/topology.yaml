# Watches two pumps for a lasting rise in their vibration. The readings are made up.
name: pumps
vars: { tolerance: 0.1, threshold: 2 }

sources:
  readings:
    file: readings.csv
    key: pump # one detector for each pump
    time: time

nodes:
  drift:
    from: readings
    use: cusum
    with: { field: vibration, target: 2, tolerance: "${tolerance}", threshold: "${threshold}" }
  alarms:
    from: drift
    use: filter
    with: { where: cusum > 0 }

sinks:
  screen: { from: alarms, file: "-" }

tests:
  - name: a lasting rise raises an alarm, and a knock does not
    given:
      readings:
        - { time: 0m, pump: knocked, vibration: 3.4 }
        - { time: 0m, pump: worn, vibration: 2.9 }
        - { time: 15m, pump: knocked, vibration: 2.0 }
        - { time: 15m, pump: worn, vibration: 2.8 }
        - { time: 30m, pump: worn, vibration: 2.9 }
    expect:
      alarms:
        - { time: 30m, pump: worn }
