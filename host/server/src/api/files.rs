//! The files of a workspace. They are reached only through its folder's handle, which no path can leave.

use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use cap_std::fs::{Dir, File, Metadata};
use contextor_model::wording::excerpt;
use serde::Deserialize;

use super::json::{Json, Path, Upload};
use super::route::{Needs, Route};
use super::{App, Shared};
use crate::accounts::random_hex;
use crate::host::{Confirmed, Owner, UNFINISHED};
use crate::refusal::{Outcome, Refusal, blocking};
use crate::wire;

const BYTES: &str = "application/octet-stream";
const MOST_LISTED: usize = 10_000;
const PIECE_BYTES: u64 = 256 << 10;
const DEEPEST: usize = 16;

type Workspace = Extension<Arc<Owner>>;

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /api/files/{owner}", Needs::Workspace, "The first 10,000 files of a workspace", list)
            .gives::<Vec<wire::File>>(),
        Route::new("GET /api/files/{owner}/{*path}", Needs::Workspace, "Download a file", download)
            .gives_bytes(BYTES),
        Route::new("PUT /api/files/{owner}/{*path}", Needs::Workspace, "Upload a file", upload)
            .confirming()
            .takes_bytes(BYTES)
            .gives::<wire::File>(),
        Route::new("DELETE /api/files/{owner}/{*path}", Needs::Workspace, "Remove a file", remove)
            .confirming(),
    ]
}

#[derive(Deserialize)]
struct Named {
    path: String,
}

impl Named {
    fn inside(&self, owner: &Owner) -> Outcome<PathBuf> {
        let refusal = |reason| Refusal::invalid(format_args!("`{}` {reason}", excerpt(&self.path, 200)));
        match owner.workspace.admit(self.path.as_ref()).map_err(refusal)? {
            _ if self.path.contains(char::is_control) => Err(refusal("has a control character in it")),
            path if !(1..=DEEPEST).contains(&path.components().count()) => {
                Err(refusal("is no file's name, or lies too deep"))
            }
            path => Ok(path),
        }
    }
}

fn failure(path: &std::path::Path, error: &io::Error) -> Refusal {
    let shown = excerpt(&path.to_string_lossy(), 200);
    match error.kind() {
        ErrorKind::NotFound => Refusal::missing(format_args!("there is no file `{shown}`")),
        _ => Refusal::conflict(format_args!("`{shown}`: {error}")),
    }
}

fn shown(path: &std::path::Path, found: &Metadata) -> wire::File {
    let changed = found.modified().map(|at| wire::moment_of(at.into_std())).unwrap_or_default();
    wire::File {
        path: path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"),
        bytes: found.len(),
        changed,
    }
}

fn gather(folder: &Dir, path: &std::path::Path, files: &mut Vec<wire::File>) {
    for entry in folder.entries().into_iter().flatten().flatten() {
        let (path, is_hidden) =
            (path.join(entry.file_name()), entry.file_name().as_encoded_bytes().starts_with(b"."));
        match entry.metadata() {
            _ if is_hidden || files.len() == MOST_LISTED => {}
            Ok(found) if found.is_dir() => {
                entry.open_dir().iter().for_each(|inner| gather(inner, &path, files))
            }
            found => files.extend(found.map(|found| shown(&path, &found))),
        }
    }
}

/// It may block.
pub fn files_of(owner: &Owner) -> Vec<wire::File> {
    let mut files = Vec::new();
    gather(owner.workspace.folder(), "".as_ref(), &mut files);
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}

async fn list(Extension(owner): Workspace) -> Outcome<Json<Vec<wire::File>>> {
    blocking(move || Ok(Json(files_of(&owner)))).await
}

async fn download(Extension(owner): Workspace, Path(named): Path<Named>) -> Outcome<impl IntoResponse> {
    let (path, folder) = (named.inside(&owner)?, owner.workspace.folder());
    // Opening a named pipe would wait for its writer.
    let found = folder
        .metadata(&path)
        .and_then(|found| if found.is_file() { Ok(found) } else { Err(ErrorKind::NotFound.into()) });
    let (length, file) = found
        .and_then(|found| Ok((found.len(), folder.open(&path)?)))
        .map_err(|error| failure(&path, &error))?;
    // A sink may be adding to it.
    let pieces = futures_util::stream::try_unfold(file.take(length), async |mut file| {
        let read = move || {
            let mut piece = Vec::new();
            file.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)?;
            io::Result::Ok((!piece.is_empty()).then(|| (Bytes::from(piece), file)))
        };
        tokio::task::spawn_blocking(read).await?
    });
    let headers = [(header::CONTENT_TYPE, BYTES), (header::CONTENT_DISPOSITION, "attachment")];
    Ok((headers, [(header::CONTENT_LENGTH, length.to_string())], Body::from_stream(pieces)))
}

/// A file that gets its name only once it is whole and on disk.
pub struct Unfinished {
    folder: Dir,
    name: String,
    file: File,
}

impl Unfinished {
    pub fn begin(folder: &Dir) -> Outcome<Self> {
        let name = format!("{UNFINISHED}{}", random_hex::<8>()?);
        Ok(Unfinished { file: folder.create(&name)?, folder: folder.try_clone()?, name })
    }

    pub fn add(&mut self, bytes: &[u8]) -> Outcome {
        Ok(self.file.write_all(bytes)?)
    }

    fn content(&self) -> io::Result<File> {
        self.folder.open(&self.name)
    }

    pub fn finish(self, path: &std::path::Path) -> Outcome<wire::File> {
        let parent = std::path::Path::new(".").join(path.parent().unwrap_or(path));
        let finish = || {
            self.file.sync_data()?;
            self.folder.create_dir_all(&parent)?;
            self.folder.rename(&self.name, &self.folder, path)?;
            if cfg!(unix) { self.folder.open(&parent)?.sync_all() } else { Ok(()) }
        };
        finish().and_then(|()| Ok(shown(path, &self.file.metadata()?))).map_err(|error| failure(path, &error))
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.folder.remove_file(&self.name).ok();
    }
}

impl App {
    fn check_unwritten(&self, owner: &Owner, path: &std::path::Path) -> Outcome {
        let Some(writer) = self.host.writer_of(&owner.workspace.root().join(path)) else { return Ok(()) };
        let whose = if writer.owner.id == owner.id {
            format!("topology `{}`", writer.name)
        } else {
            format!("a topology of {}'s", writer.owner.name)
        };
        Err(Refusal::conflict(format_args!("{whose} writes that file")).help("Change or kill it first."))
    }
}

async fn upload(
    State(app): Shared,
    Extension(owner): Workspace,
    Extension(confirmed): Extension<Confirmed>,
    Path(named): Path<Named>,
    body: Body,
) -> Outcome<Json<wire::File>> {
    let (path, mut upload) = (named.inside(&owner)?, Upload::new(body, app.host.config.upload_bytes)?);
    app.check_unwritten(&owner, &path)?;
    let mut file = Unfinished::begin(owner.workspace.folder())?;
    let receiving = async {
        while let Some(piece) = upload.next().await? {
            owner.charge_disk(piece.len() as u64)?;
            file = blocking(move || file.add(&piece).map(|()| file)).await?;
        }
        let owner = owner.clone();
        blocking(move || {
            app.check_unwritten(&owner, &path)?;
            let losses =
                app.host.losses_of_replacing(&owner, &owner.workspace.root().join(&path), file.content()?);
            confirmed.check(&app.host, losses).and_then(|()| file.finish(&path))
        })
        .await
    };
    let received = receiving.await;
    blocking(move || {
        owner.measure_disk();
        received.map(Json)
    })
    .await
}

async fn remove(
    State(app): Shared,
    Extension(owner): Workspace,
    Extension(confirmed): Extension<Confirmed>,
    Path(named): Path<Named>,
) -> Outcome<StatusCode> {
    let path = named.inside(&owner)?;
    app.check_unwritten(&owner, &path)?;
    blocking(move || {
        confirmed
            .check(&app.host, app.host.losses_of_removing(&owner, &owner.workspace.root().join(&path)))?;
        let folder = owner.workspace.folder();
        folder.remove_file(&path).map_err(|error| failure(&path, &error))?;
        // Only an empty folder goes.
        path.ancestors().skip(1).try_for_each(|above| folder.remove_dir(above)).ok();
        owner.measure_disk();
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
