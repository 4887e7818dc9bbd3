use crate::harness::Folder;

/// Chance passes this once in a thousand times, with 19 degrees of freedom.
const CHI_SQUARE_LIMIT: f64 = 43.8;

#[test]
fn samples_merged_from_panes_are_uniform() {
    const WINDOWS: usize = 2000;
    const ROWS: usize = 20;
    let lines = (0..WINDOWS * ROWS).map(|row| format!("{row},{}\n", row % ROWS));
    let rows = format!("time,place\n{}", lines.collect::<String>());
    for plugin in ["sample-bernoulli", "sample-reservoir"] {
        let folder = Folder::with_topology(&format!(
            "
            sources:
              rows: {{ file: rows.csv, fields: {{ time: {{ type: time, unit: s }}, place: int }}, time: time }}
            nodes:
              sample:
                from: rows
                window: {{ size: {ROWS}s, slide: 5s }}
                use: {plugin}
                with: {{ size: 3 }}
              disjoint:
                from: sample
                use: filter
                with: {{ where: 'extract(epoch from window_start) % {ROWS} = 0' }}
            sinks: {{ out: {{ from: disjoint, file: '-', format: json }} }}
            "
        ));
        let sample = folder.write("rows.csv", &rows).run(&[]).succeeded().json_lines();
        assert_eq!(sample.len(), 3 * WINDOWS);
        let mut counts = [0.0; ROWS];
        sample.iter().for_each(|row| counts[row["place"].as_u64().unwrap() as usize] += 1.0);
        let expected = sample.len() as f64 / ROWS as f64;
        let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
        assert!(statistic < CHI_SQUARE_LIMIT, "{plugin}: {counts:?}");
    }
}
