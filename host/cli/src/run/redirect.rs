//! `run --replay DIR --out DIR`.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use contextor_model::connector::{
    Connector, ConnectorInfo, Planned, STANDARD, Sink, SinkContext, Source, SourceContext,
};
use serde_json::Value;

/// The `file` connector, with its sinks' files moved into one folder.
pub struct RedirectedFiles {
    pub files: Arc<dyn Connector>,
    /// The topology's folder.
    pub home: PathBuf,
    pub folder: PathBuf,
}

impl Connector for RedirectedFiles {
    fn info(&self) -> ConnectorInfo {
        self.files.info()
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        self.files.plan_source(settings, context)
    }

    fn plan_sink(&self, mut settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        if let Some(file) = settings["file"].as_str().filter(|file| *file != STANDARD).map(Path::new) {
            let parts = file.strip_prefix(&self.home).unwrap_or(file).components();
            let inner: PathBuf = parts.filter(|part| matches!(part, Component::Normal(_))).collect();
            settings["file"] = self.folder.join(inner).to_string_lossy().into();
        }
        // A replay's rows are old, and are wanted all the same.
        settings.as_object_mut().and_then(|settings| settings.remove("keep"));
        self.files.plan_sink(settings, context)
    }
}
