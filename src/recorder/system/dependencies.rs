//! Where the dynamic linker finds a name for a library that was loaded privately.

use super::loaded::{self, File};

/// The file and all that it needs, breadth first.
fn group_of(root: File) -> Vec<File> {
    let (mut group, mut done) = (vec![root], 0);
    while let Some(&file) = group.get(done) {
        for needed in file.needed().filter_map(|name| loaded::find(|other| other.is_called(name))) {
            if !group.contains(&needed) {
                group.push(needed);
            }
        }
        done += 1;
    }
    group
}

/// What a file has been loaded with, in the order of the search. A file may use what only its loader names.
pub fn search_list(file: File) -> Vec<File> {
    let mut all = Vec::new();
    loaded::for_each(|other| all.push(*other));
    all.into_iter().map(group_of).filter(|group| group.contains(&file)).flatten().collect()
}
