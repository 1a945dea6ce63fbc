//! Finds the job that holds each chain of jobs back most.

use anyhow::Result;
use serde::Serialize;

use super::{Job, text};
use crate::graph::Graph;

#[derive(Serialize)]
pub struct Slowest {
    pub job: String,
    /// The jobs that feed it or that it feeds, however far away, and itself.
    pub chain: Vec<String>,
    pub reason: String,
}

impl Job {
    pub fn backlog(&self) -> u64 {
        self.unread(|input| input.unread_bytes.or(input.unread_messages)).unwrap_or(0)
    }

    /// A job that is stuck comes first, then one that is behind, and among the others the one that takes longest.
    fn slowness(&self) -> (bool, u64, u64, u64) {
        let lag = if self.backlog() > 0 { self.lag_seconds.map_or(u64::MAX, |lag| lag + 1) } else { 0 };
        let run_ms =
            self.run_seconds.filter(|_| !self.follows).map_or(0, |seconds| (seconds * 1000.0) as u64);
        (self.state == "failing", lag, self.backlog(), run_ms)
    }

    /// `None` if nothing speaks against it.
    fn why_slow(&self) -> Option<String> {
        match self.slowness() {
            (true, ..) => Some("it is failing".to_owned()),
            (_, 1.., ..) => Some(format!("it has {} unread", self.unread_text()?)),
            (.., 1..) => {
                Some(format!("none is behind, and its last run took {}", text::seconds(self.run_seconds?)))
            }
            _ => None,
        }
    }
}

/// A job that stands alone is no chain.
pub fn slowest(jobs: &[Job], graph: &Graph) -> Result<Vec<Slowest>> {
    let nodes = jobs.iter().map(|job| Ok(&graph.jobs[graph.find(&job.name)?])).collect::<Result<Vec<_>>>()?;
    let mut left: Vec<_> = (0..jobs.len()).rev().collect();
    let mut found = Vec::new();
    while let Some(first) = left.pop() {
        let mut chain = vec![first];
        let mut next = 0;
        while let Some(&at) = chain.get(next) {
            chain.extend(
                left.extract_if(.., |other| nodes[at].feeds(nodes[*other]) || nodes[*other].feeds(nodes[at])),
            );
            next += 1;
        }
        chain.sort_unstable();
        let slowest =
            chain.iter().map(|&at| &jobs[at]).max_by_key(|job| job.slowness()).filter(|_| chain.len() > 1);
        if let Some((job, reason)) = slowest.and_then(|job| Some((job, job.why_slow()?))) {
            let chain = chain.iter().map(|&at| jobs[at].name.clone()).collect();
            found.push(Slowest { job: job.name.clone(), chain, reason });
        }
    }
    Ok(found)
}
