//! The declaration of one operation of the API.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::App;
use crate::store::ItemKind;
use contextor_api::{Access, Role};

/// Who may use a route.
#[derive(Clone, Copy)]
pub enum Permission {
    Public,
    Role(Role),
    /// This access to the item that `{owner}` and `{name}` name.
    Access(ItemKind, Access),
    /// The caller is the editor that `{owner}` names, or an admin.
    Workspace,
}

pub type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

#[derive(Clone, Copy)]
pub enum Content {
    Nothing,
    Json(SchemaOf),
    /// Bytes of this media type.
    Other(&'static str),
    /// Server-sent events, whose data has this schema.
    Events(SchemaOf),
}

pub struct Route {
    pub method: Method,
    pub path: String,
    pub permission: Permission,
    /// The route only reads, although its method is not GET. So it is cancelled if the client hangs up.
    pub changes_nothing: bool,
    /// Only the console uses the route, so it may change in any release.
    pub is_internal: bool,
    /// The route may fail with `losses`, and takes `confirm`.
    pub takes_confirmation: bool,
    pub summary: String,
    pub handler: MethodRouter<Arc<App>>,
    pub query: Option<SchemaOf>,
    pub takes: Content,
    pub gives: Content,
}

impl Route {
    /// `line` is a method and a path, as in `GET /healthz`.
    pub fn new<T: 'static>(line: &str, permission: Permission, handler: impl Handler<T, Arc<App>>) -> Self {
        let (method, path) = line.split_once(' ').unwrap_or_default();
        let method: Method = method.parse().unwrap_or_default();
        let handler = on(MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::GET), handler);

        Route {
            method,
            path: path.into(),
            permission,
            changes_nothing: false,
            is_internal: false,
            takes_confirmation: false,
            summary: String::new(),
            handler,
            query: None,
            takes: Content::Nothing,
            gives: Content::Nothing,
        }
    }

    /// Declares a route below one item. `line` has the method and the rest of the path, as in `POST /pause`.
    pub fn of_item<T: 'static>(
        kind: ItemKind,
        line: &str,
        access: Access,

        handler: impl Handler<T, Arc<App>>,
    ) -> Self {
        let (method, rest) = line.split_once(' ').unwrap_or((line, ""));
        let line = format!("{method} /api/{}/{{owner}}/{{name}}{rest}", kind.plural());
        Route::new(&line, Permission::Access(kind, access), handler)
    }

    pub fn summary(self, summary: &str) -> Self {
        Route { summary: summary.into(), ..self }
    }

    pub fn changing_nothing(self) -> Self {
        Route { changes_nothing: true, ..self }
    }

    pub fn confirming(self) -> Self {
        Route { takes_confirmation: true, ..self }
    }

    pub fn internal(self) -> Self {
        Route { is_internal: true, ..self }
    }

    pub fn query<T: JsonSchema>(self) -> Self {
        Route { query: Some(T::json_schema), ..self }
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Route { takes: Content::Json(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn gives<T: JsonSchema>(self) -> Self {
        Route { gives: Content::Json(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn takes_bytes(self, media_type: &'static str) -> Self {
        Route { takes: Content::Other(media_type), ..self }
    }

    pub fn gives_bytes(self, media_type: &'static str) -> Self {
        Route { gives: Content::Other(media_type), ..self }
    }

    pub fn gives_events<T: JsonSchema>(self) -> Self {
        Route { gives: Content::Events(SchemaGenerator::subschema_for::<T>), ..self }
    }
}
