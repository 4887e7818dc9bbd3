//! Starts and stops the server: its data folder, its threads and its socket.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::serve::ListenerExt;
use contextor::Workers;
use contextor_connectors::{HttpListener, ServerTls, TimeoutPolicy};
use contextor_engine::ThreadPools;
use contextor_sandbox::PluginLoader;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::accounts::Accounts;
use crate::config::Config;
use crate::error::{ApiError, Result};
use crate::host::Host;
use crate::http::{self, App};
use crate::store::Store;

const DATABASE: &str = "contextor.db";

/// Plugins run on these threads too, when the planner asks them for their fields.
const STACK_BYTES: usize = 8 << 20;

/// A process that was just killed may hold the lock a moment longer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs the server. Returns once the future from `stop` has resolved and every topology has taken a checkpoint. `stop`
/// is called inside a Tokio runtime.
pub fn serve<Stop: Future<Output = ()>>(
    mut config: Config,
    loader: PluginLoader,
    stop: impl FnOnce() -> Stop,
) -> Result {
    let unusable =
        |error| ApiError::conflict(format_args!("cannot keep data in {}: {error}", config.data.display()));
    let (_lock, data) = lock_data_folder(&config.data)
        .and_then(|lock| Ok((lock, config.data.canonicalize()?)))
        .map_err(unusable)?;
    config.data = data;
    // Each topology has a few files and connections open.
    rlimit::increase_nofile_limit(1 << 20).ok();
    let store = Arc::new(Store::open(&config.data.join(DATABASE))?);

    // The API has threads of its own, so that it answers however busy the topologies are.
    let (api, io) = (runtime("api")?, runtime("io")?);
    let workers = Workers::start(config.threads).map_err(ApiError::internal)?;
    let pools = workers.pools(io.handle().clone());
    let outcome = api.block_on(async { run(config, store, loader, pools, stop()).await });
    [api, io].into_iter().for_each(Runtime::shutdown_background);
    outcome
}

fn runtime(name: &str) -> io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).thread_name(name).thread_stack_size(STACK_BYTES).enable_all().build()
}

fn lock_data_folder(data: &Path) -> io::Result<File> {
    fs::create_dir_all(data)?;
    if !data.join(DATABASE).exists() {
        let is_harmless =
            |name: &std::ffi::OsString| ["lock", "lost+found", "plugins"].iter().any(|it| name == it);
        if let Some(other) =
            data.read_dir()?.flatten().map(|it| it.file_name()).find(|name| !is_harmless(name))
        {
            let other = other.display();
            let error =
                format!("it has `{other}` in it, but no {DATABASE}; give `--data` a new or an empty folder");
            return Err(io::Error::other(error));
        }
        // The folder will hold secrets.
        #[cfg(unix)]
        fs::set_permissions(data, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    }
    let (lock, began) = (File::options().create(true).append(true).open(data.join("lock"))?, Instant::now());
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(LOCK_TIMEOUT / 40)
            }
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another server is using it")),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

async fn run(
    config: Config,
    store: Arc<Store>,
    loader: PluginLoader,
    pools: ThreadPools,
    stop: impl Future<Output = ()>,
) -> Result {
    let tls = config.tls.as_ref().map(ServerTls::acceptor).transpose();
    let tls = tls.map_err(|problem| ApiError::invalid(problem.message))?;
    let socket = TcpListener::bind(config.listen).await.map_err(|error| {
        ApiError::conflict(format_args!("cannot listen on {}: {error}", config.listen))
            .help("Give another with `--listen`.")
    })?;
    let (address, is_secure) = (socket.local_addr()?, tls.is_some());
    let url = format!("{}://{address}", if is_secure { "https" } else { "http" });

    let accounts = Accounts::new(store.clone());
    let code = accounts.ensure_admin(config.admin_password.clone()).await?;
    let host = Host::open(Config { listen: address, ..config }, store.clone(), loader, pools).await?;
    let router = http::router(App::new(host.clone(), store, accounts, is_secure));

    if let Err(reason) = host.config.console {
        tracing::warn!("{}", http::without_console(reason));
    }
    if !is_secure && !address.ip().is_loopback() {
        tracing::warn!("Passwords and tokens cross the network unencrypted; see `--tls-certificate`");
    }
    code.inspect(|code| {
        tracing::info!(
            "To make the first admin, open this link, or give it to `contextor login`: {url}/setup#{code}"
        )
    });
    tracing::info!("Listening on {url}");
    let listener = HttpListener::new(socket, tls, TimeoutPolicy::Sliding).tap_io(|_| {});
    let serving = axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>());
    let until_stopped = async {
        stop.await;
        tracing::info!("Stopping: every topology is taking a checkpoint");
        host.close().await;
    };
    tokio::select! {
        served = serving.into_future() => served?,
        () = until_stopped => tracing::info!("Stopped"),
    }
    Ok(())
}
