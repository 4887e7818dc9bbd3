//! `run --metrics`.

use std::net::SocketAddr;
use std::sync::Arc;

use contextor_engine::Meter;
use contextor_model::plan::Plan;
use contextor_server::report::{self, Metrics};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::failure::Failure;
use crate::terminal::failed;

/// Holds the plan and the meters to report, which change with each swap.
#[derive(Default)]
pub struct MetricsEndpoint(watch::Sender<(Arc<Plan>, Vec<Arc<Meter>>)>);

impl MetricsEndpoint {
    pub async fn serve_at(&self, address: SocketAddr) -> Result<(), Failure> {
        let bound = TcpListener::bind(address).await.and_then(|socket| Ok((socket.local_addr()?, socket)));
        let (address, socket) = bound.map_err(|error| {
            failed(
                format_args!("cannot listen on {address}: {error}"),
                Some("Give `--metrics` another port."),
            )
        })?;
        tracing::info!("Metrics are at http://{address}/metrics");
        let endpoint = self.0.subscribe();
        tokio::spawn(contextor_server::serve_metrics(socket, move || {
            let ((plan, meters), mut metrics) = (endpoint.borrow().clone(), Metrics::default());
            metrics
                .add_parts(&[("topology", &plan.name)], &report::parts(&plan, &meters, &Default::default()));
            metrics
        }));
        Ok(())
    }

    pub fn show(&self, plan: Arc<Plan>, meters: Vec<Arc<Meter>>) {
        self.0.send_replace((plan, meters));
    }
}
