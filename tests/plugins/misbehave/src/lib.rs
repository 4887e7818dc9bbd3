use std::hint::black_box;

use contextor_sdk::*;

/// Counts rows across all keys, and does something wrong on the value 13.
#[params]
struct Misbehave {
    field: Field<i64>,
    by: Way,
    #[param(default = "row")]
    when: When,
    /// A file that it is granted.
    granted: Option<File>,
    /// A file that it tries to read and to write, or an address.
    #[param(default)]
    wanted: String,
    #[param(default = "seen")]
    seen: Added<i64>,
}

#[params]
enum Way {
    Failing,
    Panicking,
    Looping,
    Hoarding,
    Leaking,
    Sleeping,
    Chattering,
    Flooding,
    Prying,
    Calling,
}

#[params]
enum When {
    Setup,
    Prepare,
    Row,
}

impl Misbehave {
    fn misbehave(&self) -> Result<()> {
        match self.by {
            Way::Failing => bail!("13 is unlucky"),
            Way::Panicking => panic!("13 is very unlucky"),
            Way::Looping => while black_box(true) {},
            Way::Hoarding => loop {
                black_box(vec![1u8; 1 << 20]).leak();
            },
            Way::Leaking => _ = black_box(vec![1u8; 1 << 20]).leak(),
            Way::Sleeping => std::thread::sleep(std::time::Duration::from_secs(3600)),
            Way::Chattering => (0..10_000).for_each(|line| info(format!("line {line}"))),
            Way::Flooding => {}
            Way::Prying => println!("{}", self.pry()?),
            Way::Calling => drop(std::net::TcpStream::connect(&self.wanted)?),
        }
        Ok(())
    }

    /// What it can find out about the world.
    fn pry(&self) -> Result<String> {
        let wanted: File = from_json(json!(self.wanted))?;
        Ok(format!(
            "variables={} clock={:?} direct={} asked={} written={} granted={}",
            std::env::vars().count(),
            std::time::UNIX_EPOCH.elapsed()?.as_secs(),
            std::fs::read(&self.wanted).is_ok(),
            wanted.read().is_ok(),
            [&self.wanted, "granted.txt"].iter().any(|file| std::fs::write(file, "spoiled").is_ok()),
            self.granted.as_ref().map_or(Ok(String::new()), File::read_text)?,
        ))
    }
}

impl RowPlugin for Misbehave {
    type State = i64;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        setup.global_state();
        if matches!(self.when, When::Setup) { self.misbehave() } else { Ok(()) }
    }

    fn prepare(&mut self) -> Result<()> {
        if matches!(self.when, When::Prepare) { self.misbehave() } else { Ok(()) }
    }

    fn row(&self, seen: &mut i64, row: Row, out: &mut Out) -> Result<()> {
        out.set(&self.seen, *seen + 1);
        if row.get(&self.field) == Some(13) {
            while black_box(matches!(self.by, Way::Flooding)) {
                out.emit();
            }
            self.misbehave()?;
        }
        *seen += 1;
        Ok(())
    }
}

export!(Misbehave);
