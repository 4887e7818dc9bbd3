//! `contextor query`.

mod local;
mod print;

use std::collections::BTreeMap;

use clap::Args;
use contextor_api::{self as api, Answer, Question};

use self::print::{Printer, document_of};
use crate::failure::Failure;
use crate::terminal::Format;
use crate::{client, terminal};

const EXAMPLE: &str = "\
A query reads like this:

  EVERY 20 seconds compute the mean and max of download_speed of the last 10 minutes
  WHERE country = 'IT' BY provider COMPARED WITH the same time of the last 30 days
  FROM influxdb database neubot series speedtest and streaming rabbitmq queue neubotspeed

In place of `of the last`: starting 10 days ago
The past:  influxdb database D series S | cassandra database K series T | postgres database D table T
           | sqlite PATH table T | file PATH
Streaming: rabbitmq queue Q | mqtt topic T | kafka topic T | file PATH";

const ADDRESSES: &str =
    "Addresses, each with any user and password in it [default: this machine, at the usual port]";

#[derive(Args)]
#[command(after_help = EXAMPLE)]
pub struct QueryArguments {
    /// The query, as one argument or as several.
    #[arg(required = true)]
    query: Vec<String>,
    /// Give one answer, for now, and end.
    #[arg(long)]
    once: bool,
    /// Print the topology that it stands for, and run nothing.
    #[arg(long)]
    explain: bool,
    /// How to print the answers. [default: a table on a terminal, and else CSV]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The field that holds the time, if there are several.
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// How long each answer waits for live rows. [default: 1s, or 2s for a store alone]
    #[arg(long, value_name = "DURATION")]
    lateness: Option<String>,
    /// Run it on the server that you are signed in to, with that one's named sources and files.
    #[arg(long)]
    server: bool,
    /// Such as http://localhost:8086.
    #[arg(long, value_name = "URL", env = "CONTEXTOR_INFLUXDB", hide_env_values = true, help_heading = ADDRESSES)]
    influxdb: Option<String>,
    /// In place of a user and a password.
    #[arg(long, value_name = "TOKEN", env = "CONTEXTOR_INFLUXDB_TOKEN", hide_env_values = true, help_heading = ADDRESSES)]
    influxdb_token: Option<String>,
    /// Such as localhost:9042.
    #[arg(long, value_name = "NODES", env = "CONTEXTOR_CASSANDRA", hide_env_values = true, help_heading = ADDRESSES)]
    cassandra: Option<String>,
    /// Such as postgres://user@localhost:5432.
    #[arg(long, visible_alias = "postgresql", value_name = "URL", env = "CONTEXTOR_POSTGRES", hide_env_values = true, help_heading = ADDRESSES)]
    postgres: Option<String>,
    /// Such as amqp://localhost:5672.
    #[arg(long, visible_alias = "amqp", value_name = "URL", env = "CONTEXTOR_RABBITMQ", hide_env_values = true, help_heading = ADDRESSES)]
    rabbitmq: Option<String>,
    /// Such as mqtt://localhost:1883.
    #[arg(long, value_name = "URL", env = "CONTEXTOR_MQTT", hide_env_values = true, help_heading = ADDRESSES)]
    mqtt: Option<String>,
    /// Such as localhost:9092.
    #[arg(long, value_name = "BROKERS", env = "CONTEXTOR_KAFKA", hide_env_values = true, help_heading = ADDRESSES)]
    kafka: Option<String>,
}

impl QueryArguments {
    fn question(&self) -> Question {
        let addresses = [
            ("influxdb", &self.influxdb),
            ("influxdb_token", &self.influxdb_token),
            ("cassandra", &self.cassandra),
            ("postgres", &self.postgres),
            ("rabbitmq", &self.rabbitmq),
            ("mqtt", &self.mqtt),
            ("kafka", &self.kafka),
        ];
        let addresses: BTreeMap<_, _> =
            addresses.into_iter().filter_map(|(system, it)| Some((system.into(), it.clone()?))).collect();
        let query = self.query.join(" ").replace('\r', " ");
        Question {
            query,
            once: self.once,
            time: self.time.clone(),
            lateness: self.lateness.clone(),
            addresses,
        }
    }
}

fn explain(api::Explanation { yaml, reading, notes, .. }: &api::Explanation) -> Result<(), Failure> {
    let remark = |line: &String| {
        format!("# {}\n", terminal::without_secrets(&contextor_model::wording::excerpt(line, usize::MAX)))
    };
    terminal::print(&format!("{yaml}\n{}", reading.iter().chain(notes).map(remark).collect::<String>()))
}

pub fn query(arguments: &QueryArguments) -> Result<(), Failure> {
    let (question, mut printer) = (arguments.question(), Printer::new(arguments.format));
    let take = |answer: Answer| printer.print(answer);
    match (arguments.server, arguments.explain) {
        (true, true) => explain(&client::explain(&question, &document_of(&question))?),
        (true, false) => client::ask(&question, &document_of(&question), take),
        (false, true) => explain(&local::explain(&question)?),
        (false, false) => local::ask(&question, take),
    }
}
