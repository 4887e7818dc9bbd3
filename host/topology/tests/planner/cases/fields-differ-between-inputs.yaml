sources:
  readings: { file: in.csv, key: id, time: time }
  alarms: { file: alarms.csv, fields: { id: text, time: time } }
sinks:
  out: { from: [readings, alarms], file: out.csv }
