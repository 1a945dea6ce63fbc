//! The report, as a real browser lays it out.

use serde_json::json;

use super::{Shop, events};
use crate::support::Dir;
use crate::support::browser::{MARKUP, measure};

/// Follows each line of the diagram as it is drawn: what it joins, and what is in its way.
const DIAGRAM: &str = "diagram: (() => {
    const origin = all('.flow')[0].getBoundingClientRect();
    const onPage = (path, length) => path.getPointAtLength(length).matrixTransform(path.getScreenCTM());
    const isIn = (point, element, slack) => {
        const box = element.getBoundingClientRect();
        return point.x > box.left - slack && point.x < box.right + slack && point.y > box.top && point.y < box.bottom;
    };
    const nameAt = (point, query) => all(query).find(element => isIn(point, element, 2))?.firstChild.textContent;
    const lines = all('.flow path').map(path => {
        const length = path.getTotalLength();
        const points = [...Array(101).keys()].map(step => onPage(path, length * step / 100));
        return {points, from: nameAt(points[0], '.store'), to: nameAt(points[100], '.job')};
    });
    const heightAt = (line, x) => line.points.find(point => point.x >= x).y;
    const cross = (a, b) => {
        const shared = a.points.filter(point => point.x >= b.points[0].x && point.x <= b.points[100].x);
        const gaps = shared.map(point => point.y - heightAt(b, point.x));
        return a.from != b.from && a.to != b.to && gaps.some(gap => gap > 2) && gaps.some(gap => gap < -2);
    };
    const cards = all('.card').map(card => card.getBoundingClientRect());
    const overlap = (a, b) => a != b && a.left == b.left && a.top <= b.top && a.bottom > b.top;
    return {
        lines: lines.map(line => line.from + ' > ' + line.to).sort(),
        backward: lines.filter(line => line.points[100].x < line.points[0].x).length,
        hidden: lines.filter(line => line.points.some(point => all('.card').some(card => isIn(point, card, -2)))).length,
        crossings: lines.flatMap((a, at) => lines.slice(at + 1).filter(b => cross(a, b))).length,
        misplaced: cards.filter(a => cards.some(b => overlap(a, b)) || a.top < origin.top || a.bottom > origin.bottom).length,
    };
})()";

#[test]
#[ignore = "needs chromium"]
fn it_charts_the_marts_draws_the_jobs_and_keeps_text_as_text() {
    let shop = Shop::new();
    shop.run_quietly("run.sh nightly minutely archive");
    shop.script("reconcile.sh 2026-01-01 2026-01-02").run().exits(0);
    let dir = &shop.0;
    let rows = [(MARKUP, 1), ("plain", 2)].map(|(name, n)| json!({"name": name, MARKUP: n}).to_string());
    dir.command("table-sync --key name --to table:app_hostile").stdin(rows.join("\n")).run().exits(0);
    dir.write("bad.jsonl", format!("{MARKUP}\n"));
    dir.fail("stream-copy bad.jsonl --job broken --to stream:broken", 2, "bad.jsonl:1");
    dir.run("warehouse-admin report --html report.html");

    let page = measure(
        dir,
        "report.html",
        &format!(
            "{DIAGRAM},
             title: all('h1')[0].textContent,
             jobs: all('.job').length,
             clipped: all('.job b, .job small, .store').filter(text => text.scrollWidth > text.clientWidth).length,
             failing: all('.job.failing b').map(text => text.textContent),
             paces: all('.pace td:first-child').map(cell => cell.textContent),
             marts: all('h3').map(title => title.firstChild.textContent.trim()),
             lines: all('polyline').length,
             bars: all('.charts rect').slice(0, 2).map(bar => bar.getBoundingClientRect().width),
             cells: all('td').map(cell => cell.textContent),
             on_a_phone: (() => {{
                 this.width = 360;
                 return page.documentElement.scrollWidth;
             }})()"
        ),
    );
    assert_eq!(page["title"], "1 thing is wrong");
    assert_eq!(page["failing"], json!(["broken"]));
    assert_eq!(page["paces"][0], "broken");
    assert!(page["on_a_phone"].as_u64().unwrap() <= 360, "{}", page["on_a_phone"]);
    assert_eq!([&page["jobs"], &page["clipped"]], [17, 0]);

    let diagram = &page["diagram"];
    assert_eq!([&diagram["backward"], &diagram["hidden"], &diagram["misplaced"]], [0, 0, 0], "{diagram}");
    assert!(diagram["crossings"].as_u64().unwrap() <= 1, "{diagram}");
    let lines = diagram["lines"].as_array().unwrap();
    assert_eq!(lines.len(), 22, "{diagram}");
    // Sources, a stream among several of its job, a lookup, and a table's changelog over a long way.
    for line in [
        "binlog > ods-shop",
        "items > dim-items",
        "ods_users > dim-users",
        "dim_items > dwd-traffic",
        "dwd_coupons > dm-marketing",
    ] {
        assert!(lines.contains(&json!(line)), "{line} is not in {diagram}");
    }
    assert_eq!(page["marts"].as_array().unwrap().len(), Shop::MARTS.len() + 1);
    assert!(page["lines"].as_u64() > Some(20), "{page}");
    let bars: Vec<f64> = serde_json::from_value(page["bars"].clone()).unwrap();
    assert!((bars[1] / bars[0] - 2.0).abs() < 0.02, "{bars:?}");
    let cells: Vec<String> = serde_json::from_value(page["cells"].clone()).unwrap();
    for text in [MARKUP, "match", "access.log:301"] {
        assert!(cells.iter().any(|cell| cell.ends_with(text)), "{text}");
    }
}

#[test]
fn a_table_that_cannot_be_read_is_trouble_and_the_page_is_still_written() {
    let dir = Shop::new().0;
    dir.run("table-sync items --key item_id --job dm-items --to table:dm_items");
    dir.fail(
        "warehouse-admin report --html page.html --table table:dm_items --table table:gone",
        2,
        "lacks 1 of",
    );
    let page = dir.read("page.html");
    assert!(page.contains("200 rows") && page.contains("table:gone does not exist"), "{page}");
}

#[test]
#[ignore = "needs chromium"]
fn jobs_in_a_circle_are_drawn_and_a_source_s_name_stays_text() {
    let dir = Dir::new();
    let name = "\"><img src=x onerror=alert(1)> 订单.jsonl";
    dir.write(name, events(0..2));
    dir.run(&format!("stream-copy '{name}' --job load --to stream:a"));
    dir.run("stream-copy stream:a --job there --to stream:b");
    dir.run("stream-copy stream:b --job back --to stream:a");
    dir.run("warehouse-admin report --html report.html");

    let diagram = &measure(&dir, "report.html", DIAGRAM)["diagram"];
    assert_eq!(diagram["lines"], json!([format!("{name} > load"), "a > there", "a > there", "b > back"]));
    assert_eq!([&diagram["backward"], &diagram["misplaced"]], [1, 0], "{diagram}");
}

/// The page down to its first section.
fn top_of_report(dir: &Dir) -> String {
    let page = dir.run("warehouse-admin report").stdout;
    page.split("<body>").nth(1).unwrap().split("<h2>").next().unwrap().to_owned()
}

#[track_caller]
fn assert_leads_with(dir: &Dir, texts: &[&str]) {
    let top = top_of_report(dir);
    for text in texts {
        assert!(top.contains(text), "{text} is not in {top}");
    }
}

#[test]
fn the_page_leads_with_what_is_wrong_until_it_is_mended() {
    let dir = Dir::new();
    dir.run("mkdir warehouse");
    assert_leads_with(&dir, &["No job has run here"]);

    let load = "stream-copy in.jsonl --job load --to stream:a";
    dir.write("in.jsonl", events(0..2));
    dir.run(load);
    dir.run("stream-copy stream:a --job next --to stream:b");
    dir.run("stream-copy stream:b --job last --to stream:c");
    assert_leads_with(&dir, &["Nothing is wrong"]);

    let check = "realtime-vs-offline-check --realtime stream:c --offline offline.jsonl --record daily";
    dir.write("offline.jsonl", events(0..3));
    dir.command(check).run().exits(1);
    dir.append("in.jsonl", "no JSON\n");
    dir.fail(load, 2, "in.jsonl:3");
    assert_leads_with(
        &dir,
        &[
            "2 things are wrong",
            "Job load failed",
            "in.jsonl:3",
            "It holds up next, last.",
            "check daily found",
        ],
    );

    dir.run(&format!("{load} --rejects rejects.jsonl"));
    dir.write("offline.jsonl", events(0..2));
    dir.run(check);
    assert_leads_with(&dir, &["Nothing is wrong"]);
}

#[test]
#[ignore = "needs faketime"]
fn a_job_that_is_behind_or_has_stopped_needs_a_look() {
    let dir = Dir::new();
    dir.write("grows.jsonl", events(0..2));
    dir.write("stays.jsonl", events(0..2));
    dir.run("faketime -f -3d stream-copy stays.jsonl --job old --to stream:a");
    dir.run("faketime -f -3h stream-copy stays.jsonl --job idle --to stream:b");
    dir.run("faketime -f -3h stream-copy grows.jsonl --job slow --to stream:c");
    dir.append("grows.jsonl", events(2..3));
    assert_leads_with(
        &dir,
        &["2 things need a look", "old last succeeded 3 d ago", "slow is 3 h behind", "9 B unread"],
    );
}

#[test]
fn of_many_outputs_the_diagram_names_those_that_are_read_and_counts_the_rest() {
    let dir = Dir::new();
    let records: String =
        (10..30).map(|n| format!("{}\n", json!({"_table": format!("t{n}"), "id": n}))).collect();
    dir.write("in.jsonl", records);
    dir.run("stream-copy in.jsonl --job split --to 'stream:{table}'");
    dir.run("stream-copy stream:t29 --job one --to stream:copy");
    let page = dir.run("warehouse-admin report").stdout;
    assert!(page.contains(">t29</div>") && page.contains(">and 14 more</div>"), "{page}");
}
