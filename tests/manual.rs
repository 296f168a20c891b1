//! What can be checked of the manual without an MPI. `live/manual.rs` runs its examples.

mod common;

use common::manual::{blocks, blocks_in, pages};
use common::project;
use std::fs::read_to_string;

fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter_map(|line| line.strip_prefix('#')).map(|rest| rest.trim_matches(['#', ' ']));
    let anchor = |heading: &str| heading.replace(|letter: char| letter.is_ascii_punctuation() && letter != '-', "");
    headings.map(|heading| anchor(heading).to_lowercase().replace(' ', "-")).collect()
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages() {
        let text = read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{link} in {page:?}");
            let has_anchor = || anchors(&read_to_string(&target).unwrap()).contains(&anchor.to_owned());
            assert!(anchor.is_empty() || has_anchor(), "{link} in {page:?}");
        }
    }
}

#[test]
fn output_is_shown_only_where_it_is_checked() {
    for page in pages() {
        for (language, code) in blocks(&read_to_string(&page).unwrap()) {
            assert!(["console", "sh", "python", "gdb", "json"].contains(&language), "{code} in {page:?}");
        }
    }
}

#[test]
fn each_verdict_and_finding_of_the_schema_has_a_page_with_an_example() {
    let schema: serde_json::Value =
        serde_json::from_str(&read_to_string(project("docs/schema.json")).unwrap()).unwrap();
    let (diagnosis, finding) = (&schema["$defs"]["diagnosis"]["properties"], &schema["$defs"]["finding"]["properties"]);
    for (folder, names) in [("verdicts", &diagnosis["verdict"]), ("findings", &finding["kind"])] {
        for name in names["enum"].as_array().unwrap() {
            let page = read_to_string(project(&format!("docs/{folder}/{}.md", name.as_str().unwrap()))).unwrap();
            assert!(blocks_in(&page, "console").count() > 0 && page.contains("## What to do"), "{name}");
        }
    }
}
