//! One commit, as its file `snapshot/snapshot-N` has it.

use serde::{Deserialize, Serialize};

use crate::record::time::Millis;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    pub id: i64,
    pub schema_id: i64,
    /// What the table held before this commit, and what the commit added and removed.
    pub base_manifest_list: String,
    pub delta_manifest_list: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog_manifest_list: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_manifest: Option<String>,
    pub commit_user: String,
    pub commit_identifier: i64,
    pub commit_kind: CommitKind,
    pub time_millis: Millis,
    pub total_record_count: Option<i64>,
    pub delta_record_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog_record_count: Option<i64>,
    /// These three are other engines', and pass from one snapshot to the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statistics: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum CommitKind {
    Append,
    /// It rearranges rows that were there.
    Compact,
    Overwrite,
    /// It only adds statistics.
    Analyze,
}

impl Snapshot {
    pub const VERSION: u32 = 3;

    pub fn path(id: i64) -> String {
        format!("snapshot/snapshot-{id}")
    }

    /// Every manifest list that it names.
    pub fn lists(&self) -> impl Iterator<Item = &String> {
        [&self.base_manifest_list, &self.delta_manifest_list].into_iter().chain(&self.changelog_manifest_list)
    }
}
