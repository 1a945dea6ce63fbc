//! A test's own folder, which is the working directory of its commands and holds their `--home`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::command::{Command, Ran};

pub struct Dir(tempfile::TempDir);

impl Dir {
    pub fn new() -> Dir {
        Dir(tempfile::tempdir().unwrap())
    }

    /// A folder that holds what an archive in `testdata/stored` holds. Fails if the archive is missing.
    #[track_caller]
    pub fn from_fixture(name: &str) -> Dir {
        let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/stored").join(name);
        let quoted = shlex::try_quote(archive.to_str().unwrap()).unwrap();
        let dir = Dir::new();
        dir.run(&format!("tar xzf {quoted}"));
        dir
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Creates or replaces a file, and the folders above it.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = fs::File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    /// A file that holds one JSON value, as `--stats` writes.
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// `line` is split into words as a shell would split it; its first word names one of our binaries.
    pub fn command(&self, line: &str) -> Command {
        Command::new(line, self.0.path())
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> Ran {
        self.command(line).run().exits(0)
    }

    /// Runs a command that must exit with `code` and say `message` on stderr.
    #[track_caller]
    pub fn fail(&self, line: &str, code: i32, message: &str) -> Ran {
        self.command(line).run().exits(code).says(message)
    }
}

/// Parses JSON Lines.
pub fn records(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {line}"));
    text.lines().map(parse).collect()
}
