description: >
  Converts room temperatures to Celsius, picks out the cold and the hot readings on two branches, and unites
  them again in the order of the file. The one line that cannot be read gets a file of its own.

vars: { input: data/rooms.csv, out: out, cold: 8, hot: 28 }

sources:
  readings:
    file: ${input}
    fields: { room: text, fahrenheit: float, time: time }
    key: room
    time: time

nodes:
  converted:
    from: readings
    use: compute
    with: { set: { celsius: "round((fahrenheit - 32) / 1.8, 1)" } }
  tidy:
    from: converted
    use: select
    with: { drop: [fahrenheit] }
  cold:
    from: tidy
    use: threshold
    with: { field: celsius, below: "${cold}" }
  hot:
    from: cold.rest
    use: threshold
    with: { field: celsius, above: "${hot}" }
  uncomfortable:
    from: [cold, hot]
    use: pass
  lines:
    from: readings.rejects
    use: select
    with: { keep: [line, text, reason] }

sinks:
  complaints: { from: uncomfortable, file: "${out}/uncomfortable.csv" }
  others: { from: hot.rest, file: "${out}/others.jsonl" }
  unreadable: { from: lines, file: "${out}/unreadable.csv" }
