//! Sorts rows by time in a temporary SQLite database, for a store that cannot sort them.

use std::path::Path;

use rusqlite::OpenFlags;
use tokio::sync::mpsc;

use super::binding::TimeCells;
use super::sqlite::{SqliteConnection, send_pages};
use super::{PageSender, ReadOrder, ReadRequest, ReadSession, Row, StoreError, StoreResult};

/// Reads the request's rows. With `time_cells`, they come in order of time, and rows without a time come first.
pub async fn fetch(
    session: &mut dyn ReadSession,
    request: &ReadRequest,
    time_cells: Option<&TimeCells>,
    since: Option<i64>,
    pages: PageSender,
) -> StoreResult {
    match time_cells.filter(|_| matches!(request.order, ReadOrder::Any) || !session.is_ordered(request)) {
        Some(time_cells) => read_sorted(session, request, time_cells, since, pages).await,
        None => session.read(request, pages).await,
    }
}

async fn read_sorted(
    session: &mut dyn ReadSession,
    request: &ReadRequest,
    time_cells: &TimeCells,
    since: Option<i64>,
    pages: PageSender,
) -> StoreResult {
    let (scratch, (sender, mut unsorted)) = (
        SqliteConnection::open(Path::new(""), OpenFlags::SQLITE_OPEN_READ_WRITE).await?,
        mpsc::channel::<Vec<Row>>(1),
    );
    scratch
        .with(|it| Ok(it.execute_batch("PRAGMA journal_mode = OFF; CREATE TABLE rows (time, cells); BEGIN")?))
        .await?;
    let keeping = async {
        while let Some(page) = unsorted.recv().await {
            let timed = page.into_iter().map(|row| (time_cells.of(&row), row));
            let wanted: Vec<_> = timed.filter(|(time, _)| time.is_none() || *time >= since).collect();
            let kept = scratch.with(move |connection| {
                let mut insert = connection.prepare("INSERT INTO rows VALUES (?, ?)")?;
                for (time, row) in wanted {
                    insert.execute((time, postcard::to_stdvec(&row).map_err(unsortable)?))?;
                }
                Ok(())
            });
            kept.await.inspect_err(|_| unsorted.close())?;
        }
        Ok(())
    };
    let (read, kept) = tokio::join!(session.read(request, sender), keeping);
    read.and(kept)?;
    let sending = scratch.with(move |connection| {
        let mut select = connection.prepare("SELECT cells FROM rows ORDER BY time, rowid")?;
        send_pages(select.query(())?, &pages, |row| {
            postcard::from_bytes(row.get_ref(0)?.as_blob().map_err(unsortable)?).map_err(unsortable)
        })
    });
    sending.await
}

fn unsortable(error: impl std::fmt::Display) -> StoreError {
    StoreError::fatal(format!("its rows cannot be sorted: {error}"))
}
