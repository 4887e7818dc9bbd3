use contextor_sdk::*;

/// Groups rows into clusters as they come, such as a machine's modes of operation.
///
/// A key's first `k` distinct rows become its centres. Each later row joins the nearest centre and moves it, so
/// that a centre is the mean of its rows. A row with a null in any of the fields gives null.
///
/// # Adds
///
/// - `cluster` (int): from 0, in the order in which the centres began.
/// - `distance` (float): from the row to that centre, before it moved.
///
/// # Tuning
///
/// Distance is Euclidean, so bring the fields to like scales with `compute` first. A large `distance` marks a
/// row that fits no known mode. If the modes drift, set `decay` to about one over the number of rows that should
/// count.
///
/// # Example
///
/// ```yaml
/// use: kmeans
/// with: { fields: [temperature, humidity], k: 3, decay: 0.001 }
/// ```
#[params]
struct Kmeans {
    /// The readings that place a row.
    #[param(min_items = 1)]
    fields: Vec<Field<f64>>,
    /// How many clusters.
    #[param(min = 1, max = 10000)]
    k: usize,
    /// The share of its weight that every earlier row loses with each new one.
    #[param(default = 0, min = 0, max = 1)]
    decay: f64,
    /// The name of the added field. With another, the distance is `<name>_distance`.
    #[param(rename = "as", default = "cluster")]
    cluster: Added<i64>,

    #[param(skip)]
    distance: Added<f64>,
}

#[state]
struct Clusters {
    /// End to end.
    centres: Vec<f64>,
    weights: Vec<f64>,
    #[serde(skip)]
    point: Vec<f64>,
}

/// Distances are squared, and must not overflow.
const FARTHEST: f64 = 1e150;

impl Clusters {
    /// Its number, and its squared distance from the point.
    fn nearest(&self) -> Option<(usize, f64)> {
        let squared = |centre: &[f64]| centre.iter().zip(&self.point).map(|(a, b)| (a - b) * (a - b)).sum();
        let distances = self.centres.chunks(self.point.len()).map(squared).enumerate();
        distances.reduce(|best: (usize, f64), other| if other.1 < best.1 { other } else { best })
    }

    fn begin_another(&mut self) -> usize {
        self.centres.extend(&self.point);
        self.weights.push(0.0);
        self.weights.len() - 1
    }

    fn absorb(&mut self, cluster: usize, decay: f64) {
        self.weights.iter_mut().for_each(|weight| *weight *= 1.0 - decay);
        self.weights[cluster] += 1.0;
        for (centre, value) in self.centres[cluster * self.point.len()..].iter_mut().zip(&self.point) {
            *centre += (value - *centre) / self.weights[cluster];
        }
    }
}

impl RowPlugin for Kmeans {
    type State = Clusters;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        setup.state_depends_on((self.k, self.fields.len()));
        self.distance = match self.cluster.name() {
            "cluster" => setup.add("distance"),
            name => setup.add(&format!("{name}_distance")),
        };
        Ok(())
    }

    fn row(&self, clusters: &mut Clusters, row: Row, out: &mut Out) -> Result<()> {
        let readings = self.fields.iter().filter_map(|field| row.get(field));
        clusters.point.clear();
        clusters.point.extend(readings.filter(|value| value.abs() < FARTHEST));
        if clusters.point.len() < self.fields.len() {
            return Ok(());
        }
        let complete = clusters.weights.len() == self.k;
        let joined = clusters.nearest().filter(|(_, squared)| complete || *squared == 0.0);
        let (cluster, squared) = joined.unwrap_or_else(|| (clusters.begin_another(), 0.0));
        clusters.absorb(cluster, self.decay);
        out.set(&self.cluster, cluster as i64);
        out.set(&self.distance, squared.sqrt());
        Ok(())
    }
}

export!(Kmeans);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starts_from_distinct_rows_and_follows_their_means() {
        let points = json!([[0, 0], [0, 0], [30, 40], [9, 12], [3, null], [3, 4]]);
        let rows = points.as_array().unwrap().iter().map(|point| json!({ "x": point[0], "y": point[1] }));
        let outcome = Kmeans::trial(json!({ "fields": ["x", "y"], "k": 2 })).rows(rows.collect());
        assert_eq!(outcome.column("cluster"), json!([0, 0, 1, 0, null, 0]));
        assert_eq!(outcome.column("distance"), json!([0.0, 0.0, 0.0, 15.0, null, 0.0]));
    }

    #[test]
    fn decay_favours_recent_rows() {
        let outcome =
            Kmeans::trial(json!({ "fields": ["x"], "k": 1, "decay": 0.5 })).series("x", json!([0, 6, 6]));
        assert_eq!(outcome.column("distance"), json!([0.0, 6.0, 2.0]));
    }
}
