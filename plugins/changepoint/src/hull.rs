//! The rows at which a change may have begun.
//!
//! The likelihood of a change is greatest at a corner of the convex hull of the series' cumulative sum, and a row that
//! has left the hull never returns. Noise keeps about the logarithm of its length there. This is the pruning of FOCuS
//! (Romano, Eckley, Fearnhead and Rigaill, 2023), and it holds for a mean and a variance alike.

use contextor_sdk::{Time, state};

/// A smooth curve has all its rows on the hull. Beyond this number, every other corner is dropped.
const MOST_CORNERS: usize = 64;

/// The totals of the rows before a corner.
#[state]
#[derive(Copy)]
pub struct Totals {
    pub rows: f64,
    pub sum: f64,
    pub squares: f64,
}

#[state]
pub struct Corner {
    pub before: Totals,
    /// Of the first row after the corner.
    pub time: Time,
}

#[state]
pub struct Hull {
    pub all: Totals,
    /// The lower side, where rises begin, and the upper side.
    sides: [Vec<Corner>; 2],
}

impl Hull {
    pub fn add(&mut self, time: Time, value: f64) {
        let before = self.all;
        let all = Totals {
            rows: before.rows + 1.0,
            sum: before.sum + value,
            squares: before.squares + value * value,
        };
        for (side, sign) in self.sides.iter_mut().zip([1.0, -1.0]) {
            if side.len() == MOST_CORNERS {
                *side = side.iter().step_by(2).cloned().collect();
            }
            side.push(Corner { before, time });
            while let [.., Corner { before: a, .. }, Corner { before: b, .. }] = side[..] {
                let turn = (all.sum - b.sum) * (b.rows - a.rows) - (b.sum - a.sum) * (all.rows - b.rows);
                if turn * sign > 0.0 {
                    break;
                }
                side.pop();
            }
        }
        self.all = all;
    }

    /// The corner with the most evidence, given the mean before it and the mean after it.
    pub fn best(&self, evidence: impl Fn(&Totals, f64, f64) -> f64) -> Option<(&Corner, f64)> {
        let corners = self.sides.iter().flat_map(|side| side.iter().skip(1));
        let weighed = corners.map(|corner| {
            let (before, after) = self.means_around(corner);
            (corner, evidence(&corner.before, before, after))
        });
        weighed.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub fn means_around(&self, Corner { before, .. }: &Corner) -> (f64, f64) {
        (before.sum / before.rows, (self.all.sum - before.sum) / (self.all.rows - before.rows))
    }
}
