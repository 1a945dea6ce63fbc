//! The crontab, and the units that keep steps running.

use super::folder::File;
use super::text::{cron, fill, systemd};
use super::{Places, Sources};

pub fn files(sources: &Sources, places: &Places) -> [File; 3] {
    let dir = &places.dir;
    let folder_name = dir.rsplit('/').next().unwrap_or_default();
    // Two warehouses on one machine need units of their own.
    let unit = format!("rtdw-{}", folder_name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let mut followers = vec!["dm-example"];
    if sources.database.is_some() {
        followers.push("ods-mysql");
    }
    if sources.log.is_some() {
        followers.extend(["ods-traffic", "dm-traffic"]);
    }
    let wanted: Vec<_> = followers.iter().map(|step| format!("{unit}@{step}.service")).collect();
    // SAFETY: it takes nothing, and cannot fail.
    let user = unsafe { libc::geteuid() };
    let values = [
        ("RUN", &*cron(&format!("{dir}/run.sh"))),
        ("STEP", &systemd(&format!("{dir}/step.sh"))),
        ("UNIT", &unit),
        ("USER", &user.to_string()),
        ("WANTED", &wanted.join(" ")),
    ];
    [
        File::new("crontab", fill(include_str!("templates/crontab"), &values)),
        File::new(&format!("systemd/{unit}@.service"), fill(include_str!("templates/step.service"), &values)),
        File::new(
            &format!("systemd/{unit}.target"),
            fill(include_str!("templates/followers.target"), &values),
        ),
    ]
}
