//! Routes for a workspace's files. Files are opened only through the folder's handle, which no path can escape.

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

use super::extract::{Json, LimitedBody, Path};
use super::route::{Permission, Route};
use super::{App, AppState};
use crate::error::{ApiError, Result, blocking};
use crate::host::{ConfirmedLosses, Owner, UPLOAD_PREFIX};
use crate::util::random_hex;
use contextor_api as api;

const BYTES: &str = "application/octet-stream";
const MAX_LISTED: usize = 10_000;
const CHUNK_BYTES: u64 = 256 << 10;
const MAX_DEPTH: usize = 16;

type Workspace = Extension<Arc<Owner>>;

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /api/files/{owner}", Permission::Workspace, list)
            .summary("The first 10,000 files of a workspace")
            .gives::<Vec<api::File>>(),
        Route::new("GET /api/files/{owner}/{*path}", Permission::Workspace, download)
            .summary("Download a file")
            .gives_bytes(BYTES),
        Route::new("PUT /api/files/{owner}/{*path}", Permission::Workspace, upload)
            .summary("Upload a file")
            .confirming()
            .takes_bytes(BYTES)
            .gives::<api::File>(),
        Route::new("DELETE /api/files/{owner}/{*path}", Permission::Workspace, remove)
            .summary("Remove a file")
            .confirming(),
    ]
}

#[derive(Deserialize)]
struct FilePath {
    path: String,
}

impl FilePath {
    fn inside(&self, owner: &Owner) -> Result<PathBuf> {
        let error = |reason| ApiError::invalid(format_args!("`{}` {reason}", excerpt(&self.path, 200)));
        match owner.workspace.confine(self.path.as_ref()).map_err(error)? {
            _ if self.path.contains(char::is_control) => Err(error("has a control character in it")),
            path if !(1..=MAX_DEPTH).contains(&path.components().count()) => {
                Err(error("is no file's name, or lies too deep"))
            }
            path => Ok(path),
        }
    }
}

fn file_error(path: &std::path::Path, error: &io::Error) -> ApiError {
    let shown = excerpt(&path.to_string_lossy(), 200);
    match error.kind() {
        ErrorKind::NotFound => ApiError::not_found(format_args!("there is no file `{shown}`")),
        _ => ApiError::conflict(format_args!("`{shown}`: {error}")),
    }
}

fn describe(path: &std::path::Path, found: &Metadata) -> api::File {
    let changed = found.modified().map(|at| api::format_system_time(at.into_std())).unwrap_or_default();
    api::File {
        path: path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"),
        bytes: found.len(),
        changed,
    }
}

fn collect_files(folder: &Dir, path: &std::path::Path, files: &mut Vec<api::File>) {
    for entry in folder.entries().into_iter().flatten().flatten() {
        let (path, is_hidden) =
            (path.join(entry.file_name()), entry.file_name().as_encoded_bytes().starts_with(b"."));
        match entry.metadata() {
            _ if is_hidden || files.len() == MAX_LISTED => {}
            Ok(found) if found.is_dir() => {
                entry.open_dir().iter().for_each(|inner| collect_files(inner, &path, files))
            }
            found => files.extend(found.map(|found| describe(&path, &found))),
        }
    }
}

/// May block.
pub fn files_of(owner: &Owner) -> Vec<api::File> {
    let mut files = Vec::new();
    collect_files(owner.workspace.folder(), "".as_ref(), &mut files);
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}

async fn list(Extension(owner): Workspace) -> Result<Json<Vec<api::File>>> {
    blocking(move || Ok(Json(files_of(&owner)))).await
}

async fn download(Extension(owner): Workspace, Path(requested): Path<FilePath>) -> Result<impl IntoResponse> {
    let (path, folder) = (requested.inside(&owner)?, owner.workspace.folder());
    // Opening a named pipe would wait for its writer.
    let found = folder
        .metadata(&path)
        .and_then(|found| if found.is_file() { Ok(found) } else { Err(ErrorKind::NotFound.into()) });
    let (length, file) = found
        .and_then(|found| Ok((found.len(), folder.open(&path)?)))
        .map_err(|error| file_error(&path, &error))?;
    // Sends only `length` bytes, since a sink may be appending to the file.
    let chunks = futures_util::stream::try_unfold(file.take(length), async |mut file| {
        let read = move || {
            let mut chunk = Vec::new();
            file.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            io::Result::Ok((!chunk.is_empty()).then(|| (Bytes::from(chunk), file)))
        };
        tokio::task::spawn_blocking(read).await?
    });
    let headers = [(header::CONTENT_TYPE, BYTES), (header::CONTENT_DISPOSITION, "attachment")];
    Ok((headers, [(header::CONTENT_LENGTH, length.to_string())], Body::from_stream(chunks)))
}

/// A temporary file that gets its final name only once it is complete and synced.
pub struct AtomicFile {
    folder: Dir,
    name: String,
    file: File,
}

impl AtomicFile {
    pub fn begin(folder: &Dir) -> Result<Self> {
        let name = format!("{UPLOAD_PREFIX}{}", random_hex::<8>()?);
        Ok(AtomicFile { file: folder.create(&name)?, folder: folder.try_clone()?, name })
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result {
        Ok(self.file.write_all(bytes)?)
    }

    fn content(&self) -> io::Result<File> {
        self.folder.open(&self.name)
    }

    pub fn finish(self, path: &std::path::Path) -> Result<api::File> {
        let parent = std::path::Path::new(".").join(path.parent().unwrap_or(path));
        let finish = || {
            self.file.sync_data()?;
            self.folder.create_dir_all(&parent)?;
            self.folder.rename(&self.name, &self.folder, path)?;
            if cfg!(unix) { self.folder.open(&parent)?.sync_all() } else { Ok(()) }
        };
        finish()
            .and_then(|()| Ok(describe(path, &self.file.metadata()?)))
            .map_err(|error| file_error(path, &error))
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        self.folder.remove_file(&self.name).ok();
    }
}

impl App {
    fn check_unwritten(&self, owner: &Owner, path: &std::path::Path) -> Result {
        let Some(writer) = self.host.writer_of(&owner.workspace.root().join(path)) else { return Ok(()) };
        let whose = if writer.owner.id == owner.id {
            format!("topology `{}`", writer.name)
        } else {
            format!("a topology of {}'s", writer.owner.name)
        };
        Err(ApiError::conflict(format_args!("{whose} writes that file")).help("Change or kill it first."))
    }
}

async fn upload(
    State(app): AppState,
    Extension(owner): Workspace,
    confirmed: ConfirmedLosses,
    Path(requested): Path<FilePath>,
    body: Body,
) -> Result<Json<api::File>> {
    let (path, mut upload) =
        (requested.inside(&owner)?, LimitedBody::new(body, app.host.config.upload_bytes)?);
    app.check_unwritten(&owner, &path)?;
    let mut file = AtomicFile::begin(owner.workspace.folder())?;
    let receiving = async {
        while let Some(chunk) = upload.next().await? {
            owner.charge_disk(chunk.len() as u64)?;
            file = blocking(move || file.add(&chunk).map(|()| file)).await?;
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
    State(app): AppState,
    Extension(owner): Workspace,
    confirmed: ConfirmedLosses,
    Path(requested): Path<FilePath>,
) -> Result<StatusCode> {
    let path = requested.inside(&owner)?;
    app.check_unwritten(&owner, &path)?;
    blocking(move || {
        confirmed
            .check(&app.host, app.host.losses_of_removing(&owner, &owner.workspace.root().join(&path)))?;
        let folder = owner.workspace.folder();
        folder.remove_file(&path).map_err(|error| file_error(&path, &error))?;
        // Removes the folders that are now empty.
        path.ancestors().skip(1).try_for_each(|above| folder.remove_dir(above)).ok();
        owner.measure_disk();
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
