//! The manual's pages, and the blocks of code in them.

use super::project;
use std::path::PathBuf;

/// The README, and all under `docs`.
pub fn pages() -> Vec<PathBuf> {
    let in_folder = |folder| std::fs::read_dir(project(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<_> = ["docs", "docs/verdicts", "docs/findings"].into_iter().flat_map(in_folder).collect();
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.push(project("README.md"));
    pages.sort();
    pages
}

/// Each with its language.
pub fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

pub fn blocks_in<'a>(page: &'a str, language: &str) -> impl Iterator<Item = &'a str> {
    blocks(page).filter(move |(own, _)| *own == language).map(|(_, code)| code)
}
