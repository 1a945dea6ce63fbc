//! The top of the page: what is wrong, and then what needs a look.

use rtdw::format::html::escape;

use super::pace;
use crate::graph::Graph;
use crate::status::text::span;
use crate::status::{Job, Status};

#[derive(Default)]
pub struct Findings {
    /// What has failed, differs or cannot be read.
    faults: Vec<String>,
    /// What may well be in order, such as a job that is behind.
    doubts: Vec<String>,
}

fn item(class: &str, headline: &str, detail: &str) -> String {
    format!("<li class=\"{class}\"><b>{}</b> <span>{}</span></li>\n", escape(headline), escape(detail))
}

impl Findings {
    pub fn fault(&mut self, headline: &str, detail: &str) {
        self.faults.push(item("fault", headline, detail));
    }

    fn doubt(&mut self, headline: &str, detail: &str) {
        self.doubts.push(item("doubt", headline, detail));
    }

    pub fn of(graph: &Graph, status: &Status) -> Findings {
        let mut findings = Findings::default();
        for (at, job) in status.jobs.iter().enumerate() {
            // A job that cannot be read is among the problems below.
            if graph.jobs[at].saved.store_error.is_some() {
                continue;
            }
            findings.add_job(job, at, graph, status);
            for input in &job.inputs {
                let Some(error) = &input.error else { continue };
                if input.has_position {
                    findings.doubt(&format!("The backlog of {} is not known.", job.name), error);
                } else if job.state != "failing" {
                    findings.fault(&format!("Job {} cannot read on.", job.name), error);
                }
            }
        }
        for problem in &status.problems {
            findings.fault(&format!("The {} {} cannot be read.", problem.kind, problem.name), &problem.error);
        }
        for warning in &status.warnings {
            findings.doubt("Warning:", warning);
        }
        findings
    }

    fn add_job(&mut self, job: &Job, at: usize, graph: &Graph, status: &Status) {
        let name = &job.name;
        let ago = |then: Option<_>| span(status.now_ms - then.unwrap_or(status.now_ms));
        match pace::class_of(job, status.now_ms) {
            "failing" => {
                let mut detail = job.last_error.clone().unwrap_or_default();
                let behind = jobs_behind(graph, at);
                if !behind.is_empty() {
                    detail += &format!("\nIt holds up {}.", behind.join(", "));
                }
                self.fault(&format!("Job {name} failed {} ago.", ago(job.last_error_ms)), &detail);
            }
            "rewinding" => self.fault(
                &format!("A rewind of {name} has not ended."),
                "If it was interrupted, give the same warehouse-admin rewind again.",
            ),
            "replaying" => self.doubt(&format!("Job {name} is replaying."), "Its outputs are not whole yet."),
            "new" => self.doubt(&format!("Job {name} has not succeeded yet."), ""),
            "behind" => self.doubt(
                &format!("Job {name} is {} behind.", pace::lag_text(job).unwrap_or_default()),
                &format!("It has {} unread.", job.unread_text().unwrap_or_default()),
            ),
            "stopped" => {
                self.doubt(&format!("Job {name} last succeeded {} ago.", ago(job.last_success_ms)), "")
            }
            _ => {}
        }
    }

    /// The page's heading, then `summary`, then the findings.
    pub fn section(&self, has_jobs: bool, summary: &str) -> String {
        let (class, title) = match (self.faults.len(), self.doubts.len()) {
            (0, 0) if has_jobs => ("match", "Nothing is wrong".to_owned()),
            (0, 0) => ("doubt", "No job has run here".to_owned()),
            (0, 1) => ("doubt", "1 thing needs a look".to_owned()),
            (0, doubts) => ("doubt", format!("{doubts} things need a look")),
            (1, _) => ("differ", "1 thing is wrong".to_owned()),
            (faults, _) => ("differ", format!("{faults} things are wrong")),
        };
        let mut page = format!("<h1 class=\"{class}\">{title}</h1>\n<p>{}</p>\n", escape(summary));
        let items = self.faults.concat() + &self.doubts.concat();
        if !items.is_empty() {
            page += &format!("<ul class=\"findings\">\n{items}</ul>\n");
        }
        page
    }
}

/// The jobs that one feeds, however far away, the nearest first.
fn jobs_behind(graph: &Graph, first: usize) -> Vec<&str> {
    let mut found = vec![first];
    let mut next = 0;
    while let Some(&feeder) = found.get(next) {
        for (at, job) in graph.jobs.iter().enumerate() {
            if !found.contains(&at) && graph.jobs[feeder].feeds(job) {
                found.push(at);
            }
        }
        next += 1;
    }
    found[1..].iter().map(|&at| graph.jobs[at].name()).collect()
}
