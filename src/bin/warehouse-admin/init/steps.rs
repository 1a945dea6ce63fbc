//! Chooses the steps for the sources, and puts each fact about those into `config.sh`.

use rtdw::io::Server;

use super::database::Database;
use super::folder::File;
use super::log::Log;
use super::text::{array, fill, shell};
use super::{Places, Sources, views};

/// These are the very files of the shop in `scripts/`.
const SHARED: [(&str, &str); 4] = [
    ("run.sh", include_str!("../../../../scripts/run.sh")),
    ("step.sh", include_str!("../../../../scripts/step.sh")),
    ("lib.sh", include_str!("../../../../scripts/lib.sh")),
    ("backup.sh", include_str!("../../../../scripts/backup.sh")),
];

const UPKEEP: [(&str, &str); 2] = [
    ("expire.sh", include_str!("../../../../scripts/expire.sh")),
    ("app-report.sh", include_str!("templates/app-report.sh")),
];

const OF_LOG: [(&str, &str); 4] = [
    ("ods-traffic.sh", include_str!("templates/ods-traffic.sh")),
    ("dm-traffic.sh", include_str!("templates/dm-traffic.sh")),
    ("archive.sh", include_str!("templates/archive.sh")),
    ("reconcile.sh", include_str!("../../../../scripts/reconcile.sh")),
];

pub fn files(sources: &Sources, places: &Places, zone: &str) -> Vec<File> {
    let mut config = fill(
        include_str!("templates/config.sh"),
        &[("HOME", &shell(&places.home)), ("ZONE", &shell(zone)), ("BINARIES", &shell(&places.binaries))],
    );
    let mut files: Vec<_> = SHARED.iter().chain(&UPKEEP).map(|(name, text)| File::new(name, *text)).collect();
    if let Some(database) = &sources.database {
        config += &settings_of_database(database);
        files.extend(of_database(database));
    }
    if let Some(log) = &sources.log {
        config += &settings_of_log(log);
        files.extend(OF_LOG.map(|(name, text)| File::new(name, text)));
    }
    for dimension in &sources.dimensions {
        let values =
            [("NAME", &*dimension.name), ("SNAPSHOT", &dimension.snapshot), ("KEY", &shell(&dimension.key))];
        files.push(File::new(
            &format!("dim-{}.sh", dimension.name),
            fill(include_str!("templates/dimension.sh"), &values),
        ));
    }
    files.push(File::new("dm-example.sql", views::example(sources)));
    files.push(File::new("config.sh", config));
    files
}

fn settings_of_database(database: &Database) -> String {
    format!(
        "
# The server, its tables, and the shards that count as one table. Cron has none of your variables, so for a password
# add ?password-file=PATH to the address.
RTDW_MYSQL={}
RTDW_TABLES={}
RTDW_ROUTES={}
",
        shell(&database.address),
        shell(&database.tables),
        array(&database.routes)
    )
}

fn settings_of_log(log: &Log) -> String {
    format!(
        "
# The access log with its rotated files, log-parse's flags for its format, and the field that tells visitors apart.
RTDW_ACCESS_LOG={}
RTDW_LOG_FORMAT={}
RTDW_VISITOR={}
# Where it is archived, and an offline copy to check that against. Without a copy, the log is parsed again.
RTDW_ARCHIVE=$RTDW_HOME/archive
RTDW_OFFLINE=
",
        shell(&log.address),
        array(&log.format),
        shell(&log.visitor)
    )
}

fn of_database(database: &Database) -> Vec<File> {
    let mut files = vec![
        File::new(
            "ods-mysql.sh",
            fill(include_str!("templates/ods-mysql.sh"), &[("NAME", database.name_template)]),
        ),
        File::new("ods-mirrors.sh", include_str!("templates/ods-mirrors.sh")),
    ];
    let mut checks = String::new();
    for mirror in &database.mirrors {
        let table = format!("ods_{}", mirror.name);
        if mirror.schema.key.is_empty() {
            files.push(File::new(&format!("{table}.sql"), views::keyless_mirror(mirror)));
        }
        if mirror.shard_count <= 1 {
            let path = [&mirror.schema.db, &mirror.schema.table]
                .map(|name| Server::escape_path(name).replace('/', "%2F"));
            checks += &format!("check {} {}\n", shell(&table), shell(&path.join("/")));
        }
    }
    if !checks.is_empty() {
        files.push(File::new(
            "check-mirrors.sh",
            fill(include_str!("templates/check-mirrors.sh.in"), &[("CHECKS", &checks)]),
        ));
    }
    files
}
