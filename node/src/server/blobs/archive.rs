//! Unpacks the files sent with a topology, and nothing outside their folder.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use flate2::bufread::MultiGzDecoder;

use super::incoming::WRITE_BYTES;
use super::space::check_room;

const MAX_UNPACKED_GIB: u64 = 16;
const MAX_ENTRIES: usize = 200_000;

/// Unpacks a gzipped tar archive into a folder that exists.
pub fn unpack(archive: &Path, folder: &Path) -> io::Result<()> {
    let content = MultiGzDecoder::new(BufReader::new(File::open(archive)?));
    let mut archive = tar::Archive::new(content.take((MAX_UNPACKED_GIB + 1) << 30));
    let (mut bytes, mut checked) = (0u64, 0);
    for (number, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        bytes = bytes.saturating_add(entry.size());
        if bytes > MAX_UNPACKED_GIB << 30 || number >= MAX_ENTRIES {
            return Err(invalid(format!("it is past the limit of {MAX_UNPACKED_GIB} GiB or {MAX_ENTRIES} files")));
        }
        if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(invalid(format!("{} is outside the topology's folder", path.display())));
        }
        let mut steps = path.ancestors().filter(|step| step.file_name().is_some());
        if let Some(link) = steps.find(|step| folder.join(step.components().as_path()).is_symlink()) {
            return Err(invalid(format!("{} would be written through the link {}", path.display(), link.display())));
        }
        if bytes - checked >= WRITE_BYTES as u64 {
            check_room(folder, entry.size())?;
            checked = bytes;
        }
        // `unpack_in` refuses a hard link to anything outside the folder.
        entry.unpack_in(folder)?;
        let unpacked = folder.join(path);
        // A read-only folder could be neither filled nor removed.
        if entry.header().entry_type().is_dir() && fs::symlink_metadata(&unpacked)?.is_dir() {
            fs::set_permissions(unpacked, Permissions::from_mode(0o700))?;
        }
    }
    // The checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

fn invalid(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

#[cfg(test)]
mod tests {
    use flate2::write::GzEncoder;
    use tar::EntryType;

    use super::*;

    /// Unpacks entries of a path, a type and a link's target into `inner`, in a folder that is returned.
    fn unpacked(entries: &[(&str, EntryType, &str)]) -> (tempfile::TempDir, io::Result<()>) {
        let outer = tempfile::tempdir().unwrap();
        let (archive, inner) = (outer.path().join("archive"), outer.path().join("inner"));
        let mut builder = tar::Builder::new(GzEncoder::new(File::create(&archive).unwrap(), Default::default()));
        for (path, kind, target) in entries {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(*kind);
            header.set_mode(0o555);
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, io::empty()).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap();
        fs::create_dir(&inner).unwrap();
        let result = unpack(&archive, &inner);
        (outer, result)
    }

    #[test]
    fn files_keep_their_modes_and_folders_become_writable() {
        let (outer, result) = unpacked(&[("./bin", EntryType::Directory, ""), ("./bin/run", EntryType::Regular, "")]);
        result.unwrap();
        let mode = |path| fs::metadata(outer.path().join(path)).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode("inner/bin"), mode("inner/bin/run")), (0o700, 0o555));
    }

    #[test]
    fn nothing_is_written_outside_the_folder() {
        let through_a_link = [("up", EntryType::Symlink, ".."), ("up/stray", EntryType::Regular, "")];
        let onto_a_link = [("up", EntryType::Symlink, ".."), ("up/", EntryType::Directory, "")];
        let hard_link = [("same", EntryType::Link, "../archive")];
        for entries in [&[("../stray", EntryType::Regular, "")][..], &through_a_link, &onto_a_link, &hard_link] {
            let (outer, result) = unpacked(entries);
            assert!(result.is_err());
            assert!(!outer.path().join("stray").exists());
        }
    }
}
