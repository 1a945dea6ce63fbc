//! A damaged file gives an error with its place, never a panic and never another row.

use rtdw::format::Chunk;
use rtdw::io::{Address, Reading, Settings, Source, Step};
use rtdw::record::time::Zone;
use rtdw::systems::mysql::capture::{Capture, Options, Origin, Selection};

use super::{FLAVORS, HEADER_BYTES, events, file_of, recorded, reworded, with_files};
use crate::support::{Dir, for_seeds, records, shared};

/// The records of a folder's files, and the error that ended them. It is called too often to start a process.
fn capture(dir: &Dir) -> (String, Option<String>) {
    let options = Options {
        origin: Origin::Files(vec![dir.path("").display().to_string()]),
        tables: Selection::parse("*.*").unwrap(),
        destination: Address::parse("-").unwrap(),
        snapshot: None,
        start: None,
        server_id: None,
        schemas: Vec::new(),
        emits_ddl: false,
        on_ddl: None,
        takes_as_logged: true,
    };
    let zone = Zone::new(Some("UTC"), None).unwrap();
    let settings = Settings {
        home: dir.path("home"),
        zone,
        memory_bytes: 1 << 30,
        threads: 1,
        allows_truncate: false,
        allows_missing: Vec::new(),
        client_properties: Default::default(),
    };
    let mut chunk = Chunk::default();
    let mut text = String::new();
    let result = Capture::open(options, &Reading::default(), &settings).and_then(|mut capture| {
        while capture.fill(&mut chunk)? != Step::CaughtUp {
            text += chunk.text().unwrap();
        }
        Ok(())
    });
    (text, result.err().map(|error| format!("{error:#}")))
}

#[test]
fn a_file_cut_at_any_byte_stops_the_run() {
    for flavor in FLAVORS {
        let dir = with_files(flavor);
        let file = recorded(flavor, 1);
        let (whole, _) = capture(&dir);
        for len in 0..file.len() {
            dir.write("binlog.000001", &file[..len]);
            let (text, error) = capture(&dir);
            assert!(
                whole.starts_with(&text)
                    && error.as_ref().is_some_and(|error| error.contains("binlog.000001")),
                "{len}: {error:?}"
            );
        }
    }
}

#[test]
fn the_last_file_cut_at_any_byte_gives_whole_transactions() {
    for flavor in FLAVORS {
        let dir = with_files(flavor);
        let file = recorded(flavor, 2);
        let (whole, _) = capture(&dir);
        let ends: Vec<_> = events(&file)
            .iter()
            .scan(4, |end, event| Some(*end + event.len() + 4).inspect(|next| *end = *next))
            .collect();
        for len in 0..file.len() {
            dir.write("binlog.000002", &file[..len]);
            let (text, error) = capture(&dir);
            let rest = whole.strip_prefix(&text).unwrap();
            assert!(
                rest.lines().next().is_none_or(|next| next.ends_with(":0000000000\"}")),
                "{len} parts a transaction"
            );
            assert!(error.is_some() || ends.contains(&len), "a cut at {len} goes unnoticed");
        }
    }
}

#[test]
fn any_flipped_bit_is_noticed() {
    for_seeds(2, |rng| {
        let flavor = FLAVORS[rng.usize(..2)];
        let dir = with_files(flavor);
        let file = recorded(flavor, 1);
        let (whole, _) = capture(&dir);
        // The description, which says whether there are checksums, is passed over.
        for at in (4 + events(&file)[0].len() + 4..file.len()).step_by(3) {
            let mut flipped = file.clone();
            flipped[at] ^= 1 << rng.u8(..8);
            dir.write("binlog.000001", flipped);
            let (text, error) = capture(&dir);
            assert!(whole.starts_with(&text) && error.is_some(), "a flip at {at} goes unnoticed");
        }
    });
}

/// The checksums are made true again, so that the damage reaches the decoders.
fn mutate(files: &[Vec<u8>], rounds: usize, rng: &mut fastrand::Rng) {
    let dir = Dir::new();
    let files = files.iter().map(|file| events(file)).collect::<Vec<_>>();
    for _ in 0..rounds {
        let mut files = files.clone();
        for _ in 0..rng.usize(1..4) {
            let file = rng.usize(..files.len());
            let event = rng.choice(files[file].iter_mut()).unwrap();
            let at = rng.usize(..event.len());
            match rng.u8(..6) {
                0 => event.truncate(at.max(HEADER_BYTES)),
                1 if at >= HEADER_BYTES => _ = event.remove(at),
                2 => event[at] = rng.choice([0, 1, 0x7f, 0x80, 0xfc, 0xfe, 0xff, b'\'', b'`', b'(']).unwrap(),
                3 => event[at] = event[at].wrapping_add(1),
                _ => event[at] = rng.u8(..),
            }
        }
        for (file, number) in files.iter().zip(1..) {
            dir.write(&format!("binlog.00000{number}"), file_of(file));
        }
        let is_record = |record: &serde_json::Value| record["_op"].is_string();
        assert!(records(&capture(&dir).0).iter().all(is_record));
    }
}

#[test]
fn no_mutation_makes_the_decoder_panic() {
    for_seeds(2, |rng| {
        for flavor in FLAVORS.iter() {
            mutate(&[recorded(flavor, 1), recorded(flavor, 2)], 500, rng);
        }
    });
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_no_mutation_of_the_conformance_files_makes_the_decoder_panic() {
    for_seeds(1, |rng| {
        for case in ["types-mysql-full", "types-mariadb", "partial-json", "ddl-midstream", "mariadb-compress"]
        {
            mutate(
                &[std::fs::read(shared(&format!("conformance/binlog/{case}/binlog.000001"))).unwrap()],
                200,
                rng,
            );
        }
    });
}

#[test]
fn what_may_hide_rows_stops_the_run_with_its_place() {
    let dir = with_files("mysql");
    let stops = |file: Vec<u8>, message: &str| {
        dir.write("binlog.000001", file);
        let ran = dir.fail("binlog-to-kafka . --to out.jsonl", 2, message).says("binlog.000001:");
        assert!(!dir.path("out.jsonl").exists(), "{ran}");
        ran
    };
    let mut all = events(&recorded("mysql", 1));
    let rows = all.iter().position(|event| event[4] == 30).unwrap();
    all[rows][4] = 77;
    stops(file_of(&all), "the unknown type 77");
    all[rows][4] = 26;
    stops(file_of(&all), "failed to log some changes");
    let mut flipped = recorded("mysql", 1);
    flipped[1700] ^= 1;
    stops(flipped, "wrong checksum");
    for dml in [
        "UPDATE x JOIN orders ON 1 SET n = 'sesame' #",
        "insert ignore `shop`.orders values ('sesame') #",
        "SELECT f('sesame') #",
        "CREATE TABLE copy AS SELECT 'sesame' #",
    ] {
        let ran = stops(reworded("CREATE USER", dml), "logged as a statement");
        assert!(!ran.stderr.contains("sesame"), "{ran}");
    }
    dir.write(
        "binlog.000001",
        reworded("CREATE USER", "REPLACE INTO percona.checksums SELECT * FROM orders #"),
    );
    dir.run("binlog-to-kafka . --tables 'shop.*'");
}
