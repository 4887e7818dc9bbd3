//! Chooses the data centre whose nodes get all requests. `LOCAL_QUORUM` is local to the node that is asked, so a read
//! through another data centre could miss what was written through this one.

use std::collections::BTreeSet;

use contextor_model::wording::quoted_list;
use scylla::client::session::Session;
use tokio::net::lookup_host;

use super::cluster::missing;
use crate::net::Endpoint;
use crate::store::{StoreError, StoreResult};

pub async fn local_datacenter(
    session: &Session,
    named: Option<&str>,
    nodes: &[Endpoint],
) -> StoreResult<String> {
    let cluster = session.get_cluster_state();
    let members =
        || cluster.get_nodes_info().iter().filter_map(|it| Some((it.address.ip(), it.datacenter.clone()?)));
    let all = Vec::from_iter(members().map(|(_, datacenter)| datacenter).collect::<BTreeSet<_>>());
    match (named, &all[..]) {
        (Some(name), _) if all.iter().any(|it| it == name) => return Ok(name.into()),
        (Some(name), _) => return Err(missing("data centre", name, &all)),
        (None, [only]) => return Ok(only.clone()),
        (None, _) => {}
    }
    for node in nodes {
        for address in lookup_host(node.address().to_string()).await.into_iter().flatten() {
            if let Some((_, datacenter)) = members().find(|(ip, _)| *ip == address.ip()) {
                return Ok(datacenter);
            }
        }
    }
    Err(StoreError::fatal(format!(
        "it knows none of `nodes` by that address, so set `datacenter` to one of {}",
        quoted_list(all.iter().map(String::as_str))
    )))
}
