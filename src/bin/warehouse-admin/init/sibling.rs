//! Runs the tools that were installed beside this one, so that a source is tried just as its step will read it.

use std::io::{BufRead, BufReader, Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use rtdw::state::durable::{self, At};
use tempfile::TempDir;

pub struct Siblings {
    pub folder: PathBuf,
    zone: String,
    /// Their home, so that a trial leaves nothing behind.
    scratch: TempDir,
}

pub struct Trial {
    pub first_line: String,
    pub line_count: u64,
    pub warnings: String,
}

impl Siblings {
    pub fn new(zone: &str) -> Result<Siblings> {
        let folder = durable::parent(&std::env::current_exe()?).to_owned();
        Ok(Siblings { folder, zone: zone.to_owned(), scratch: tempfile::tempdir()? })
    }

    /// Fails with the tool's own message.
    pub fn run(&self, tool: &str, arguments: &[&str]) -> Result<Trial> {
        let path = self.folder.join(tool);
        let mut stderr = durable::spill_file()?;
        let mut command = Command::new(&path);
        command.args(arguments).env("RTDW_HOME", self.scratch.path()).env("RTDW_TZ", &self.zone);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(stderr.try_clone()?);
        let mut child = command.spawn().at("run", &path)?;

        let mut stdout = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut first_line = String::new();
        let mut line_count = u64::from(stdout.read_line(&mut first_line)? > 0);
        while stdout.skip_until(b'\n')? > 0 {
            line_count += 1;
        }
        let status = child.wait()?;
        let mut said = String::new();
        stderr.rewind()?;
        stderr.read_to_string(&mut said)?;
        let warnings = said.replace(&format!("{tool}: "), "").trim_end().to_owned();
        ensure!(status.success(), "{}", warnings.replace('\n', "\n  "));
        Ok(Trial { first_line, line_count, warnings })
    }
}
