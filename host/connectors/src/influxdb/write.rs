//! Writes points. Each has its own time, so one that is written again only replaces itself.

use std::sync::Arc;

use contextor_model::connector::{Address, BoxFuture, Refusal};

use super::api::{Api, Measurement};
use super::line::Layout;
use crate::field::print::Values;
use crate::store::{Destination, Inserter, Load, Subject, Tried, bisect};

pub struct Writing {
    pub measurement: Measurement,
    pub layout: Arc<Layout>,
}

impl Subject for Writing {
    fn name(&self) -> String {
        self.measurement.name()
    }

    fn peer(&self) -> String {
        self.measurement.peer()
    }

    fn addresses(&self) -> Vec<Address> {
        self.measurement.addresses()
    }
}

impl Destination for Writing {
    fn connect(&self, _: bool) -> BoxFuture<'_, Tried<Box<dyn Inserter>>> {
        Box::pin(async {
            let api = self.measurement.api()?;
            // It shows whether the database is there, and takes no right but that to write.
            api.write(Vec::new()).await?;
            Ok(Box::new(Points { api, layout: self.layout.clone() }) as _)
        })
    }
}

struct Points {
    api: Api,
    layout: Arc<Layout>,
}

impl Inserter for Points {
    fn insert<'a>(&'a mut self, load: &'a Load) -> BoxFuture<'a, Tried<Vec<Refusal>>> {
        let (mut rows, mut lines, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
        for (first, batch) in load.batches() {
            let columns = Values::of_batch(batch);
            for row in first..first + batch.num_rows() {
                match self.layout.line(&columns, row - first, load.positions.get(row)) {
                    Ok(line) => {
                        rows.push(row);
                        lines.push(line);
                    }
                    Err(reason) => refusals.push(Refusal { row, reason }),
                }
            }
        }
        Box::pin(async move {
            let refused =
                bisect(0..lines.len(), |some| Box::pin(self.api.write(lines[some].concat()))).await?;
            refusals.extend(refused.into_iter().map(|refusal| Refusal { row: rows[refusal.row], ..refusal }));
            refusals.sort_by_key(|refusal| refusal.row);
            Ok(refusals)
        })
    }
}
