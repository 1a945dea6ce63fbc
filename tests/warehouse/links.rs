//! Every relative link of the manual leads to a file, and every `#anchor` to a heading of that file.
//!
//! Links to other sites are left alone, since no test may need the network.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::ROOT;
use crate::support::Dir;

/// A page without its fenced blocks, where `#` starts a comment and brackets are code.
fn prose(page: &Path) -> String {
    let text = std::fs::read_to_string(page).unwrap_or_else(|error| panic!("{}: {error}", page.display()));
    let mut prose = String::new();
    let mut is_in_block = false;
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            is_in_block = !is_in_block;
        } else if !is_in_block {
            prose += line;
            prose.push('\n');
        }
    }
    prose
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in prose(page).lines().filter(|line| line.starts_with('#')) {
        let mut heading = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        heading.retain(|letter| letter.is_alphanumeric() || letter == '-' || letter == '_');
        let mut anchor = heading.clone();
        let mut repeats = 0;
        while anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{heading}-{repeats}");
        }
        anchors.push(anchor);
    }
    anchors
}

/// Where a page's links and pictures point, whether they are written in Markdown or in HTML.
fn targets(page: &Path) -> Vec<String> {
    // A span of code is matched too, and captures nothing, so that `a[1](x)` is not taken for a link.
    let link =
        Regex::new(r#"(?m)`[^`]*`|\]\(([^)\s]+)|^\[[^\]]+\]: +(\S+)|\b(?:src|href)="([^"]+)""#).unwrap();
    let mut targets = Vec::new();
    for found in link.captures_iter(&prose(page)) {
        targets.extend(found.iter().skip(1).flatten().map(|target| target.as_str().to_owned()));
    }
    targets
}

fn leads_somewhere(page: &Path, target: &str) -> bool {
    if target.contains("://") || target.starts_with("mailto:") {
        return true;
    }
    let (path, anchor) = target.split_once('#').unwrap_or((target, ""));
    let file = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    file.exists() && (anchor.is_empty() || anchors(&file).iter().any(|known| known == anchor))
}

fn broken_links(page: &Path) -> Vec<String> {
    targets(page).into_iter().filter(|target| !leads_somewhere(page, target)).collect()
}

fn pages_of_docs() -> Vec<PathBuf> {
    glob::glob(&format!("{ROOT}/docs/**/*.md")).unwrap().map(Result::unwrap).collect()
}

#[test]
fn every_link_of_the_manual_leads_somewhere() {
    let mut pages = pages_of_docs();
    pages.extend(["README.md", "CONTRIBUTING.md"].map(|name| Path::new(ROOT).join(name)));
    let mut broken = Vec::new();
    for page in &pages {
        broken.extend(broken_links(page).iter().map(|target| format!("{}: {target}", page.display())));
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn the_index_lists_every_page() {
    let docs = Path::new(ROOT).join("docs");
    let index = docs.join("README.md");
    let listed: Vec<_> = targets(&index).iter().map(|target| docs.join(target)).collect();
    let mut unlisted = pages_of_docs();
    unlisted.retain(|page| *page != index && !listed.contains(page));
    assert!(unlisted.is_empty(), "docs/README.md lacks {unlisted:?}");
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let dir = Dir::new();
    dir.write("b.md", "# A job's `--full` run\n## Twice\n## Twice\n```sh\n# comment\n```\n");
    dir.write(
        "docs/a.md",
        "# Top\n[ok](#top) [`ok`](../b.md#a-jobs---full-run) [ok](../b.md#twice-1) `[code](no.md)`\n\
         [gone](b.md) [two\nlines](../b.md#comment) ![picture](flow.svg) <img src=\"report.png\">\n\
         [named]: #bottom\n",
    );
    let broken = broken_links(&dir.path("docs/a.md"));
    assert_eq!(broken, ["b.md", "../b.md#comment", "flow.svg", "report.png", "#bottom"]);
}
