//! Adds up the meters of all partitions that have run on this host, for each part of the whole plan.

use std::sync::Arc;

use contextor_engine::{Meter, Run};
use contextor_model::plan::{Part, Plan};
use parking_lot::Mutex;

pub struct HostMeters {
    plan: Arc<Plan>,
    parts: Mutex<Vec<PartMeters>>,
}

struct PartMeters {
    ended: Meter,
    running: Vec<Arc<Meter>>,
}

/// One run's meters, each with the index of its part. On drop, their counts move to the total of ended runs.
pub struct Registration<'a>(&'a HostMeters, Vec<(usize, Arc<Meter>)>);

impl HostMeters {
    pub fn new(plan: Arc<Plan>) -> Self {
        let none = |part| PartMeters { ended: Meter::sum(part, &[], &[]), running: Vec::new() };
        HostMeters { parts: Mutex::new(plan.parts.iter().map(none).collect()), plan }
    }

    pub fn register(&self, run: &Run) -> Registration<'_> {
        let index = |part: &Part| self.plan.parts.iter().position(|other| other.name() == part.name());
        let (plan, mut parts) = (run.plan(), self.parts.lock());
        let meters = plan.parts.iter().zip(run.meters());
        let own: Vec<_> = meters.filter_map(|(part, meter)| Some((index(part)?, meter))).collect();
        own.iter().for_each(|(index, meter)| parts[*index].running.push(meter.clone()));
        Registration(self, own)
    }

    pub fn totals(&self) -> Vec<Arc<Meter>> {
        let sum = |(part, PartMeters { ended, running }): (&Part, &PartMeters)| {
            Arc::new(Meter::sum(part, &[ended], &Vec::from_iter(running.iter().map(|meter| &**meter))))
        };
        self.plan.parts.iter().zip(&*self.parts.lock()).map(sum).collect()
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut parts = self.0.parts.lock();
        for (index, meter) in &self.1 {
            let PartMeters { ended, running } = &mut parts[*index];
            *ended = Meter::sum(&self.0.plan.parts[*index], &[ended, meter], &[]);
            running.retain(|other| !Arc::ptr_eq(other, meter));
        }
    }
}
