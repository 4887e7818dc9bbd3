//! Linear regression of each field on all the others, from the inverse of their covariance matrix.

use contextor_sdk::state;

/// Added to each variance, which is about 1, so that fields that copy each other can be inverted.
const RIDGE: f64 = 1e-3;
/// The rows are smoothed with this weight first, as noise in the other fields would flatten the slopes.
const SMOOTHING: f64 = 0.4;

#[state]
pub struct Relations {
    means: Vec<f64>,
    /// Row after row.
    precision: Vec<f64>,
}

/// Gauss-Jordan elimination in place. The matrix is positive definite, so it needs no pivoting.
fn invert(matrix: &mut [f64], size: usize) {
    for pivot in 0..size {
        let scale = 1.0 / std::mem::replace(&mut matrix[pivot * size + pivot], 1.0);
        matrix[pivot * size..][..size].iter_mut().for_each(|entry| *entry *= scale);
        for row in (0..size).filter(|row| *row != pivot) {
            let factor = std::mem::take(&mut matrix[row * size + pivot]);
            for column in 0..size {
                matrix[row * size + column] -= factor * matrix[pivot * size + column];
            }
        }
    }
}

impl Relations {
    /// The rows have no nulls.
    pub fn fit(rows: &[Vec<f64>]) -> Relations {
        let (size, count) = (rows[0].len(), rows.len() as f64);
        let means: Vec<_> = (0..size).map(|at| rows.iter().map(|row| row[at]).sum::<f64>() / count).collect();
        let (mut smooth, mut matrix) = (vec![0.0; size], vec![0.0; size * size]);
        for row in rows {
            (0..size).for_each(|at| smooth[at] += (row[at] - means[at] - smooth[at]) * SMOOTHING);
            for (entries, factor) in matrix.chunks_mut(size).zip(&smooth) {
                entries.iter_mut().zip(&smooth).for_each(|(entry, other)| *entry += factor * other / count);
            }
        }
        (0..size).for_each(|at| matrix[at * size + at] += RIDGE);
        invert(&mut matrix, size);
        Relations { means, precision: matrix }
    }

    fn weighted_sum(&self, field: usize, row: &[f64]) -> f64 {
        let weights = &self.precision[field * row.len()..];
        row.iter().zip(&self.means).zip(weights).map(|((value, mean), weight)| (value - mean) * weight).sum()
    }

    /// How far a field lies from what the others suggest. The row has no nulls.
    pub fn residual(&self, field: usize, row: &[f64]) -> f64 {
        self.weighted_sum(field, row) / self.precision[field * row.len() + field]
    }

    /// The row's squared Mahalanobis distance from the means.
    pub fn distance(&self, row: &[f64]) -> f64 {
        (0..row.len()).map(|field| (row[field] - self.means[field]) * self.weighted_sum(field, row)).sum()
    }

    /// The part of that distance that is due to one field's residual. The rest is the distance of the other fields.
    pub fn distance_of(&self, field: usize, residual: f64) -> f64 {
        residual * residual * self.precision[field * self.means.len() + field]
    }

    /// Replaces each NaN with its expected value, given the row's other fields.
    pub fn fill(&self, row: &mut [f64]) {
        let missing: Vec<_> = (0..row.len()).filter(|at| row[*at].is_nan()).collect();
        missing.iter().for_each(|at| row[*at] = self.means[*at]);
        let sums: Vec<_> = missing.iter().map(|at| self.weighted_sum(*at, row)).collect();
        let size = row.len();
        let mut block: Vec<_> =
            missing.iter().flat_map(|a| missing.iter().map(move |b| self.precision[a * size + b])).collect();
        invert(&mut block, missing.len());
        for (at, weights) in missing.iter().zip(block.chunks(missing.len().max(1))) {
            row[*at] -= weights.iter().zip(&sums).map(|(weight, sum)| weight * sum).sum::<f64>();
        }
    }
}
