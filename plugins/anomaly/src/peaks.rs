//! The largest excursions of one feature in one direction, and the limit that follows from them.

use contextor_sdk::state;

use crate::smoothing::larger;

/// How many peaks are kept. An event that has happened this often is usual.
const KEPT: usize = 12;
/// An event is also usual if it comes more often than once in so many rows.
const USUAL_INTERVAL: u64 = 400;
/// A peak fades, slowly at first, and is gone after so many rows.
pub const MEMORY: f64 = 30_000.0;
/// An excursion that has passed its limit must grow by this factor to pass it again.
const WORSENING: f64 = 1.5;

#[state]
struct Peak {
    value: f64,
    row: u64,
}

/// All values are signed so that larger means further out.
#[state]
pub struct Peaks {
    ended: Vec<Peak>,
    /// The peak of the excursion that has not yet come back to the mean.
    open: Option<f64>,
    pub has_open_passed: bool,
}

/// What one block of rows has shown.
pub struct Block {
    pub row: u64,
    pub highest: f64,
    pub lowest: f64,
    pub has_passed: bool,
}

pub struct Rule {
    pub mean: f64,
    /// A distance from the mean that is surely usual.
    pub usual: f64,
    /// The limit is the largest peak times this.
    pub margin: f64,
    /// Peaks that lie above the usual ones by this factor are outliers, and do not raise the limit.
    pub gap: f64,
}

impl Peaks {
    /// Returns the distance from the mean beyond which a value is unlike the peaks so far.
    pub fn add(&mut self, block: Block, rule: Rule) -> f64 {
        let mut heights = [0.0; KEPT];
        for (height, peak) in heights.iter_mut().zip(&self.ended) {
            let age = (block.row - peak.row) as f64 / MEMORY;
            *height = larger(peak.value - rule.mean, 0.0) * larger(1.0 - age * age * age, 0.0);
        }
        let open = self.open.take().map_or(block.highest, |open| open.max(block.highest));
        let mut open_limit = 0.0;
        if block.lowest > rule.mean {
            self.open = Some(open);
            self.has_open_passed |= block.has_passed;
            open_limit = (open - rule.mean) * if self.has_open_passed { WORSENING } else { 1.0 };
        } else {
            self.has_open_passed = false;
            self.keep(Peak { value: open, row: block.row }, open - rule.mean, &mut heights);
        }
        let largest = heights.into_iter().fold(0.0, larger);
        let mut usual = larger(rule.usual, largest);
        // Mostly no peak can be an outlier, and the sorting is spared.
        if largest > rule.gap * rule.usual {
            heights.sort_unstable_by(f64::total_cmp);
            let rank = (block.row / USUAL_INTERVAL).clamp(2, KEPT as u64) as usize;
            usual = heights[KEPT - rank].max(rule.usual);
            for height in heights {
                if height <= rule.gap * usual {
                    usual = usual.max(height);
                }
            }
        }
        (rule.margin * largest).min(rule.gap * usual).max(open_limit)
    }

    fn keep(&mut self, peak: Peak, height: f64, heights: &mut [f64; KEPT]) {
        if self.ended.len() < KEPT {
            heights[self.ended.len()] = height.max(0.0);
            return self.ended.push(peak);
        }
        let least = (1..KEPT).fold(0, |least, at| if heights[at] < heights[least] { at } else { least });
        if height > heights[least] {
            (self.ended[least], heights[least]) = (peak, height);
        }
    }
}
