//! What a node does on its own disk to show whether it sees the same files as the others.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gale_components::matching_files;
use ring::digest;
use serde::{Deserialize, Serialize};

/// Digests of the files that a pattern matches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Their total size.
    pub bytes: u64,
    /// Of their names and sizes.
    pub listing: Vec<u8>,
    /// Of their content after a deep look. Otherwise of their inodes and times, which match for the very same files.
    pub identity: Vec<u8>,
}

/// A step in checking a folder: one node writes a file, the others look for it, and the first removes it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Step {
    Write,
    Look,
    Remove,
}

/// Fails if nothing matches, or something cannot be read.
pub fn inspect(pattern: &str, deep: bool) -> io::Result<Fingerprint> {
    let (mut listing, mut identity) = (digest::Context::new(&digest::SHA256), digest::Context::new(&digest::SHA256));
    let mut bytes = 0;
    let mut chunk = vec![0; 256 << 10];
    for path in matching_files(Path::new("/"), pattern)? {
        let about = fs::metadata(&path)?;
        bytes += about.len();
        listing.update(path.as_os_str().as_bytes());
        listing.update(format!("\0{}\0", about.len()).as_bytes());
        let mut file = File::open(&path)?;
        if deep {
            while let length @ 1.. = file.read(&mut chunk)? {
                identity.update(&chunk[..length]);
            }
        } else {
            identity.update(format!("{} {} {} ", about.ino(), about.ctime(), about.ctime_nsec()).as_bytes());
        }
    }
    Ok(Fingerprint {
        bytes,
        listing: listing.finish().as_ref().to_vec(),
        identity: identity.finish().as_ref().to_vec(),
    })
}

/// A folder that does not exist yet is judged by the one in which it would be made.
pub fn step(folder: &Path, request: &str, step: Step) -> io::Result<()> {
    let name = format!(".gale-probe-{request}");
    let file = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder).join(&name);
    match step {
        Step::Write => File::create_new(file)?.sync_all(),
        Step::Look => fs::metadata(file).map(drop),
        // The folder may have been made in the meantime.
        Step::Remove => folder
            .ancestors()
            .find_map(|folder| fs::remove_file(folder.join(&name)).ok())
            .ok_or(io::ErrorKind::NotFound.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_deep_look_knows_a_copy_and_it_sees_one_changed_byte() {
        let folder = tempfile::tempdir().unwrap();
        let pattern = format!("{}/*.txt", folder.path().display());
        let look_at = |text: &str| {
            fs::write(folder.path().join("new"), text).unwrap();
            fs::rename(folder.path().join("new"), folder.path().join("a.txt")).unwrap();
            [false, true].map(|deep| inspect(&pattern, deep).unwrap())
        };
        assert!(inspect(&pattern, false).is_err());
        let (first, copy, changed) = (look_at("one"), look_at("one"), look_at("onE"));
        assert_ne!(first[0], copy[0]);
        assert_eq!(first[1], copy[1]);
        assert_ne!(first[1], changed[1]);
        assert_eq!(first[0].listing, changed[0].listing);
    }

    #[test]
    fn a_probe_makes_no_folder_and_leaves_nothing() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("not/yet");
        assert!(step(&folder, "1", Step::Look).is_err());
        for next in [Step::Write, Step::Look, Step::Remove] {
            step(&folder, "1", next).unwrap();
        }
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
    }
}
