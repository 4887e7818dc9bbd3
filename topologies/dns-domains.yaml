# How often each domain is asked for, minute by minute, and by whom.
# In the second minute, one client starts to call `beacon.test` under ever new names.
name: dns-domains

sources:
  queries:
    file: data/dns-queries.csv
    fields: { timestamp: time, client: text, name: text }
    time: timestamp

nodes:
  domains:
    from: queries
    use: compute
    with:
      set:
        host: "lower(rtrim(name, '.'))"
        domain: "split_part(host, '.', -2) || '.' || split_part(host, '.', -1)"
  frequency:
    from: domains
    key: domain
    window: { size: 1m, lateness: 10s }
    use: aggregate
    with: { field: client, functions: [count, histogram] }
  named:
    from: frequency
    use: select
    with: { rename: { client_count: queries, client_histogram: by_client } }

sinks:
  out: { from: named, file: "-", format: csv }
