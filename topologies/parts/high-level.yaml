description: Smooths a field, and splits off the rows at which it is above a limit.

parameters:
  field: { description: The field to watch. }
  limit: { description: The highest normal level. }
  weight: { description: The weight of the newest reading., default: 0.5 }

nodes:
  smooth:
    from: input
    use: ewma
    with: { field: "${field}", lambda: "${weight}", as: level }
  high:
    from: smooth
    use: threshold
    with: { field: level, above: "${limit}" }

outputs: { main: high, rest: high.rest }
