//! Tells from a file's bytes, without running it, whether it is a topology binary that this node can run.

use std::io::{self, Read};

use gale_wire::binary::MARKER_PREFIX;
use gale_wire::frame::PROTOCOL_VERSION;

const CHUNK_BYTES: u64 = 1 << 20;
const VERSION_DIGITS: usize = 4;

/// Why a file is not run.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    /// It is in no format that any system runs.
    #[error("the binary is not an executable; send a topology file, or a program built with the gale crate")]
    NoExecutable,
    /// It is for another system or processor.
    #[error("the binary is built for another platform ({found}); build it for this cluster's ({own})")]
    Platform {
        /// The binary's.
        found: String,
        /// This machine's.
        own: String,
    },
    /// It has no marker.
    #[error("the binary is no topology; it must be a program that builds one with the gale crate and runs it")]
    NoTopology,
    /// Its marker names this other protocol version.
    #[error(
        "the binary speaks protocol version {0} and this cluster {PROTOCOL_VERSION}; build it with the cluster's version of gale"
    )]
    Protocol(u16),
}

/// Reads a file through, in constant memory.
pub fn inspect(mut file: impl Read) -> io::Result<Result<(), Unfit>> {
    let mut window = Vec::new();
    file.by_ref().take(CHUNK_BYTES).read_to_end(&mut window)?;
    let own = format!("{} {}", std::env::consts::OS, std::env::consts::ARCH);
    match platform(&window) {
        None => return Ok(Err(Unfit::NoExecutable)),
        Some(found) if found != own => return Ok(Err(Unfit::Platform { found, own })),
        Some(_) => {}
    }
    loop {
        match version(&window) {
            Some(PROTOCOL_VERSION) => return Ok(Ok(())),
            Some(other) => return Ok(Err(Unfit::Protocol(other))),
            None => {}
        }
        // A marker may lie across two chunks.
        window.drain(..window.len().saturating_sub(MARKER_PREFIX.len() + VERSION_DIGITS));
        if file.by_ref().take(CHUNK_BYTES).read_to_end(&mut window)? == 0 {
            return Ok(Err(Unfit::NoTopology));
        }
    }
}

/// The system and processor that a file's header names, in the words of [`std::env::consts`].
fn platform(header: &[u8]) -> Option<String> {
    let (system, processor) = match header {
        [0x7f, b'E', b'L', b'F', ..] => match header.get(18..20)? {
            [0x3e, 0] => ("linux", "x86_64"),
            [0xb7, 0] => ("linux", "aarch64"),
            [0xf3, 0] => ("linux", "riscv64"),
            [0x15, 0] => ("linux", "powerpc64"),
            [0, 0x16] => ("linux", "s390x"),
            [0x28, 0] => ("linux", "arm"),
            [0x03, 0] => ("linux", "x86"),
            _ => ("linux", "on an unknown processor"),
        },
        [0xcf, 0xfa, 0xed, 0xfe, 0x07, ..] => ("macos", "x86_64"),
        [0xcf, 0xfa, 0xed, 0xfe, 0x0c, ..] => ("macos", "aarch64"),
        [0xca, 0xfe, 0xba, 0xbe, ..] => ("macos", "universal, or Java"),
        [b'M', b'Z', ..] => ("windows", "PE"),
        _ => return None,
    };
    Some(format!("{system} {processor}"))
}

/// The prefix alone is no marker: the `gale` binary has it too, to search with.
fn version(bytes: &[u8]) -> Option<u16> {
    memchr::memmem::find_iter(bytes, MARKER_PREFIX).find_map(|start| {
        let digits = bytes.get(start + MARKER_PREFIX.len()..)?.get(..VERSION_DIGITS)?;
        str::from_utf8(digits).ok().filter(|_| digits.iter().all(u8::is_ascii_digit))?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This platform's header, padding, and then a marker that starts at `offset`.
    fn program(offset: usize, version: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        std::fs::File::open(std::env::current_exe().unwrap()).unwrap().take(64).read_to_end(&mut bytes).unwrap();
        bytes.resize(offset, 0);
        bytes.extend([MARKER_PREFIX, "text", MARKER_PREFIX, version].concat().bytes());
        bytes
    }

    fn verdict(bytes: &[u8]) -> Result<(), Unfit> {
        inspect(bytes).unwrap()
    }

    #[test]
    fn a_marker_is_found_wherever_a_chunk_ends() {
        for offset in CHUNK_BYTES as usize - 60..CHUNK_BYTES as usize {
            assert_eq!(verdict(&program(offset, &format!("{PROTOCOL_VERSION:04}"))), Ok(()), "at {offset}");
        }
    }

    #[test]
    fn each_kind_of_unfit_file_is_told_apart() {
        assert_eq!(verdict(b""), Err(Unfit::NoExecutable));
        assert_eq!(verdict(b"#!/bin/sh\n"), Err(Unfit::NoExecutable));
        assert!(matches!(verdict(b"MZ\x90\0"), Err(Unfit::Platform { .. })));
        assert_eq!(verdict(&program(100, "+001")), Err(Unfit::NoTopology));
        assert_eq!(verdict(&program(100, "9999")), Err(Unfit::Protocol(9999)));
    }
}
