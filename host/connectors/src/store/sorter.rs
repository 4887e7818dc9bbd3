//! Puts rows in order of time, on disk, for a store that cannot.

use std::path::Path;

use rusqlite::OpenFlags;
use tokio::sync::mpsc;

use super::local::{Local, send_pages};
use super::{Pages, Request, Row, Session, Setback, Tried};

/// `time_of` is None for a row that comes first.
pub async fn read_in_order(
    session: &mut dyn Session,
    request: &Request,
    time_of: impl Fn(&Row) -> Option<i64>,
    since: Option<i64>,
    pages: Pages,
) -> Tried {
    let (scratch, (sender, mut unsorted)) =
        (Local::open(Path::new(""), OpenFlags::SQLITE_OPEN_READ_WRITE).await?, mpsc::channel::<Vec<Row>>(1));
    scratch
        .with(|it| Ok(it.execute_batch("PRAGMA journal_mode = OFF; CREATE TABLE rows (time, cells); BEGIN")?))
        .await?;
    let keeping = async {
        while let Some(page) = unsorted.recv().await {
            let timed = page.into_iter().map(|row| (time_of(&row), row));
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

fn unsortable(error: impl std::fmt::Display) -> Setback {
    Setback::fatal(format!("its rows cannot be sorted: {error}"))
}
