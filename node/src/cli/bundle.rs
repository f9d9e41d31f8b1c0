//! Gathers the files that travel with a topology, and streams them as a tar.gz.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, PipeReader, Read, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use flate2::Compression;
use flate2::write::GzEncoder;
use gale_components::matching_files;
use gale_topology::{PathAccess, Topology, bundled_path};
use indicatif::ProgressBar;

use super::error::{Error, Result};
use super::progress;

/// Files and folders, by their names in the archive.
#[derive(Clone, Default)]
pub struct Bundle(BTreeMap<String, PathBuf>);

impl Bundle {
    /// Adds the files that the topology reads by a relative path or glob.
    pub fn add_inputs(&mut self, topology: &Topology, root: &Path) -> Result<()> {
        for component in &topology.components {
            let inputs = component.paths.iter().filter(|path| path.access == PathAccess::Read);
            let patterns = inputs.filter_map(|input| component.options.get(&input.option)?.as_str());
            for pattern in patterns.filter(|pattern| Path::new(pattern).is_relative()) {
                self.add_matches(pattern, root)
                    .map_err(|error| Error::Usage(format!("the input of `{}`: {error}", component.id)))?;
            }
        }
        Ok(())
    }

    fn add_matches(&mut self, pattern: &str, root: &Path) -> Result<()> {
        let files = matching_files(root, pattern).map_err(|error| Error::Usage(error.to_string()))?;
        files.iter().try_for_each(|file| self.add(file.strip_prefix(root).unwrap_or(file), file))
    }

    /// Adds all of a folder as `resources/`, with what its symbolic links lead to.
    pub fn add_resources(&mut self, folder: &Path) -> Result<()> {
        for entry in walkdir::WalkDir::new(folder).follow_links(true) {
            let entry = entry.map_err(|error| Error::Usage(format!("cannot send {}: {error}", folder.display())))?;
            // Sockets and pipes have no content to send.
            if entry.file_type().is_file() || entry.file_type().is_dir() {
                let inside = entry.path().strip_prefix(folder).unwrap_or(entry.path());
                self.add(&Path::new("resources").join(inside), entry.path())?;
            }
        }
        Ok(())
    }

    fn add(&mut self, relative: &Path, path: &Path) -> Result<()> {
        // An unreadable file is better found now than halfway through the upload.
        File::open(path).map_err(Error::file("read", path))?;
        self.0.insert(bundled_path(utf8(relative)?), path.into());
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The archive, which is packed as it is read.
    pub fn stream(self, bar: ProgressBar) -> io::Result<Archive> {
        self.0.values().for_each(|path| progress::expect(&bar, path));
        let (bytes, pipe) = io::pipe()?;
        Ok(Archive { bytes, packer: Some(thread::Builder::new().spawn(move || self.pack(pipe, &bar))?) })
    }

    fn pack(&self, into: impl Write, bar: &ProgressBar) -> io::Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(into, Compression::fast()));
        for (name, path) in &self.0 {
            let named = |error: io::Error| io::Error::other(format!("cannot send {}: {error}", path.display()));
            append(&mut archive, name, path, bar).map_err(named)?;
        }
        archive.into_inner()?.finish().map(drop)
    }
}

fn append(archive: &mut tar::Builder<impl Write>, name: &str, path: &Path, bar: &ProgressBar) -> io::Result<()> {
    // This mode keeps only the executable bit, so the same files make the same blob whoever sends them.
    let mut header = tar::Header::new_gnu();
    header.set_metadata_in_mode(&fs::metadata(path)?, tar::HeaderMode::Deterministic);
    // A file that grows meanwhile is sent as far as the header says.
    let mut content = File::open(path)?.take(header.size()?);
    archive.append_data(&mut header, name, bar.wrap_read(&mut content))?;
    if content.limit() > 0 { Err(io::Error::other("it shrank while it was being read")) } else { Ok(()) }
}

fn utf8(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| Error::Usage(format!("cannot send {}: its name is not UTF-8", path.display())))
}

/// A tar.gz that ends in an error unless all of it was packed, so that a part is never taken for the whole.
pub struct Archive {
    bytes: PipeReader,
    packer: Option<JoinHandle<io::Result<()>>>,
}

impl Read for Archive {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        if let Some(packer) = self.packer.take_if(|_| count == 0 && !buffer.is_empty()) {
            packer.join().map_err(|_| io::Error::other("packing stopped"))??;
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    /// A folder whose files each hold their own name.
    fn folder_with(names: &[&str]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for name in names {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, name).unwrap();
        }
        folder
    }

    /// Each entry as `name mode content`.
    fn unpacked(bundle: Bundle) -> Vec<String> {
        let mut archive =
            tar::Archive::new(flate2::read::GzDecoder::new(bundle.stream(ProgressBar::hidden()).unwrap()));
        let describe = |entry: io::Result<tar::Entry<'_, _>>| {
            let entry = entry.unwrap();
            let start = format!("{} {:o} ", entry.path().unwrap().display(), entry.header().mode().unwrap());
            start + &io::read_to_string(entry).unwrap()
        };
        archive.entries().unwrap().map(describe).collect()
    }

    #[test]
    fn globs_start_at_the_root_whatever_it_is_called() {
        let folder = folder_with(&["job[1]/a.txt", "job[1]/b[2].csv", "job[1]/old.txt/c", "data/d.txt", "data/.env"]);
        let (mut bundle, root) = (Bundle::default(), folder.path().join("job[1]"));
        let found = ["./*.txt", "b[2].csv", "../data/*", "none*"].map(|glob| bundle.add_matches(glob, &root).is_ok());
        assert_eq!(found, [true, true, true, false]);
        let expected =
            ["__parent__/data/d.txt 644 data/d.txt", "a.txt 644 job[1]/a.txt", "b[2].csv 644 job[1]/b[2].csv"];
        assert_eq!(unpacked(bundle), expected);
    }

    #[test]
    fn resources_keep_executable_bits_and_follow_links() {
        let folder = folder_with(&["r/run", "common/lib"]);
        fs::set_permissions(folder.path().join("r/run"), fs::Permissions::from_mode(0o700)).unwrap();
        symlink("../common", folder.path().join("r/link")).unwrap();
        let mut bundle = Bundle::default();
        bundle.add_resources(&folder.path().join("r")).unwrap();
        let expected =
            ["resources 755 ", "resources/link 755 ", "resources/link/lib 644 common/lib", "resources/run 755 r/run"];
        assert_eq!(unpacked(bundle), expected);
    }

    #[test]
    fn a_loop_of_links_is_refused() {
        let folder = folder_with(&["file"]);
        symlink(".", folder.path().join("again")).unwrap();
        assert!(Bundle::default().add_resources(folder.path()).unwrap_err().to_string().contains("loop"));
    }

    #[test]
    fn a_file_that_vanishes_fails_the_stream() {
        let folder = folder_with(&["a", "b"]);
        let mut bundle = Bundle::default();
        bundle.add_matches("*", folder.path()).unwrap();
        fs::remove_file(folder.path().join("b")).unwrap();
        assert!(io::copy(&mut bundle.stream(ProgressBar::hidden()).unwrap(), &mut io::sink()).is_err());
    }
}
