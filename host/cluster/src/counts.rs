//! The counts of all the tasks that a host has had, by the parts of the whole plan.

use std::sync::{Arc, Mutex};

use contextor_engine::{Meter, Run};
use contextor_model::plan::{Part, Plan};

use crate::locked;

pub struct Counts {
    plan: Arc<Plan>,
    parts: Mutex<Vec<PartCounts>>,
}

struct PartCounts {
    ended: Meter,
    running: Vec<Arc<Meter>>,
}

/// A run's meters, each with the place of its part. They count as running until it is dropped.
pub struct Counting<'a>(&'a Counts, Vec<(usize, Arc<Meter>)>);

impl Counts {
    pub fn of(plan: Arc<Plan>) -> Self {
        let none = |part| PartCounts { ended: Meter::sum(part, &[], &[]), running: Vec::new() };
        Counts { parts: Mutex::new(plan.parts.iter().map(none).collect()), plan }
    }

    pub fn include(&self, run: &Run) -> Counting<'_> {
        let place = |part: &Part| self.plan.parts.iter().position(|other| other.name() == part.name());
        let (plan, mut parts) = (run.plan(), locked(&self.parts));
        let meters = plan.parts.iter().zip(run.meters());
        let own: Vec<_> = meters.filter_map(|(part, meter)| Some((place(part)?, meter))).collect();
        own.iter().for_each(|(place, meter)| parts[*place].running.push(meter.clone()));
        Counting(self, own)
    }

    pub fn meters(&self) -> Vec<Arc<Meter>> {
        let sum = |(part, PartCounts { ended, running }): (&Part, &PartCounts)| {
            Arc::new(Meter::sum(part, &[ended], &Vec::from_iter(running.iter().map(|meter| &**meter))))
        };
        self.plan.parts.iter().zip(&*locked(&self.parts)).map(sum).collect()
    }
}

impl Drop for Counting<'_> {
    fn drop(&mut self) {
        let mut parts = locked(&self.0.parts);
        for (place, meter) in &self.1 {
            let PartCounts { ended, running } = &mut parts[*place];
            *ended = Meter::sum(&self.0.plan.parts[*place], &[ended, meter], &[]);
            running.retain(|other| !Arc::ptr_eq(other, meter));
        }
    }
}
