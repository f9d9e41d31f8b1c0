//! Where the files that travel with a topology are kept in its archive.

/// The folder that stands for `..`, so that nothing in an archive points outside it.
const PARENT: &str = "__parent__";

/// The place in a topology's archive of a path or glob that is relative to the topology's file.
///
/// ```
/// use gale_topology::bundled_path;
///
/// assert_eq!(bundled_path("./old/../book.txt"), "book.txt");
/// assert_eq!(bundled_path("../../logs//*.txt"), "__parent__/__parent__/logs/*.txt");
/// ```
pub fn bundled_path(relative: &str) -> String {
    let mut parents = 0;
    let mut parts = Vec::new();
    for part in relative.split('/') {
        match part {
            "" | "." => {}
            ".." => parents += usize::from(parts.pop().is_none()),
            name => parts.push(name),
        }
    }
    let path = [vec![PARENT; parents], parts].concat().join("/");
    if path.is_empty() { ".".to_owned() } else { path }
}
