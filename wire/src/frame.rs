//! Versioned values as bytes, and length-prefixed frames of them on a stream.
//!
//! A value is [`PROTOCOL_VERSION`] (two bytes, big-endian) and then bincode. A frame is the value's length (four
//! bytes, big-endian) and then the value. bincode is positional: add enum variants only at the end, and raise the
//! version for any other change.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The version that opens every value.
pub const PROTOCOL_VERSION: u16 = 1;

/// The most bytes that one value may take.
pub const MAX_BYTES: usize = 64 << 20;

/// bincode counts decoded widths, and one byte may decode to a `u64`.
const MAX_DECODED_BYTES: usize = MAX_BYTES * 8;

const LENGTH_BYTES: usize = size_of::<u32>();

/// Why a value could not be written or read.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// The stream ended between two frames.
    #[error("the connection was closed")]
    Closed,
    /// The value is from another version of Gale.
    #[error("found protocol version {found} where this build uses {PROTOCOL_VERSION}; use one version of Gale")]
    Version {
        /// The version that it starts with.
        found: u16,
    },
    /// The value is past [`MAX_BYTES`].
    #[error("a message of {0} bytes is past the limit of {MAX_BYTES}")]
    TooLarge(usize),
    /// The bytes are not a value of the expected type, or the type has no encoding.
    #[error("malformed message: {0}")]
    Malformed(String),
    /// The stream failed, or ended inside a frame.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Turns a value into bytes that start with the version.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, FrameError> {
    let mut bytes = Vec::new();
    append(&mut bytes, value)?;
    Ok(bytes)
}

/// Reads back exactly what [`encode`] made.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, FrameError> {
    let (version, body) = bytes.split_first_chunk().ok_or_else(|| malformed("it has no version"))?;
    let found = u16::from_be_bytes(*version);
    if found != PROTOCOL_VERSION {
        return Err(FrameError::Version { found });
    }
    let config = bincode::config::standard().with_limit::<MAX_DECODED_BYTES>();
    let (value, used) = bincode::serde::decode_from_slice(body, config).map_err(malformed)?;
    match body.len() - used {
        0 => Ok(value),
        extra => Err(malformed(format!("{extra} bytes follow the value"))),
    }
}

/// Sends one frame and flushes it. If the call is dropped midway, the stream must be dropped too.
pub async fn write<T: Serialize + ?Sized>(stream: &mut (impl AsyncWrite + Unpin), value: &T) -> Result<(), FrameError> {
    let mut frame = vec![0; LENGTH_BYTES];
    let length = append(&mut frame, value)? as u32;
    frame[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
    stream.write_all(&frame).await?;
    Ok(stream.flush().await?)
}

/// Receives one frame, and no byte beyond it. If the call is dropped midway, the stream must be dropped too.
pub async fn read<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> Result<T, FrameError> {
    let mut length = [0; LENGTH_BYTES];
    // TLS also reports a peer that left without saying goodbye as an unexpected end.
    length[0] = stream.read_u8().await.map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => FrameError::Closed,
        _ => error.into(),
    })?;
    stream.read_exact(&mut length[1..]).await?;
    let length = within_limit(u32::from_be_bytes(length) as usize)?;

    // The length is only a claim, so memory grows as the bytes arrive.
    let mut bytes = Vec::with_capacity(length.min(16 << 10));
    if stream.take(length as u64).read_to_end(&mut bytes).await? < length {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection ended inside a message").into());
    }
    decode(&bytes)
}

/// Returns the number of bytes added.
fn append<T: Serialize + ?Sized>(bytes: &mut Vec<u8>, value: &T) -> Result<usize, FrameError> {
    let start = bytes.len();
    bytes.extend(PROTOCOL_VERSION.to_be_bytes());
    bincode::serde::encode_into_std_write(value, bytes, bincode::config::standard()).map_err(malformed)?;
    within_limit(bytes.len() - start)
}

fn within_limit(length: usize) -> Result<usize, FrameError> {
    if length > MAX_BYTES { Err(FrameError::TooLarge(length)) } else { Ok(length) }
}

fn malformed(cause: impl ToString) -> FrameError {
    FrameError::Malformed(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: &[u8] = &[0, 0, 0, 8, 0, 1, 251, 44, 1, 2, b'h', b'i'];

    async fn read_from(mut bytes: &[u8]) -> Result<(u32, String), FrameError> {
        read(&mut bytes).await
    }

    #[tokio::test]
    async fn frames_keep_their_bytes_and_their_borders() {
        let mut bytes = Vec::new();
        write(&mut bytes, &(300u32, "hi")).await.unwrap();
        assert_eq!(bytes, FRAME);
        write(&mut bytes, &true).await.unwrap();

        let mut stream = bytes.as_slice();
        assert_eq!(read::<(u32, String)>(&mut stream).await.unwrap(), (300, "hi".into()));
        assert!(read::<bool>(&mut stream).await.unwrap());
        assert!(matches!(read::<bool>(&mut stream).await, Err(FrameError::Closed)));
    }

    #[tokio::test]
    async fn an_end_inside_a_frame_is_not_a_clean_close() {
        for cut in 1..FRAME.len() {
            assert!(matches!(read_from(&FRAME[..cut]).await, Err(FrameError::Io(_))), "cut at {cut}");
        }
    }

    #[tokio::test]
    async fn the_limit_holds_both_ways() {
        assert!(matches!(read_from(&[255; 4]).await, Err(FrameError::TooLarge(_))));
        assert!(matches!(encode(&"x".repeat(MAX_BYTES)), Err(FrameError::TooLarge(_))));
    }

    #[test]
    fn another_version_is_named() {
        assert!(matches!(decode::<bool>(&[0, 9, 1]), Err(FrameError::Version { found: 9 })));
    }

    #[test]
    fn short_long_and_forged_values_are_malformed() {
        let terabyte_of_text = [0, 1, 253, 0, 0, 0, 0, 0, 1, 0, 0];
        for bytes in [&[0][..], &[0, 1, 2, b'a'], &[0, 1, 1, b'a', b'b'], &terabyte_of_text] {
            assert!(matches!(decode::<String>(bytes), Err(FrameError::Malformed(_))), "{bytes:?}");
        }
    }
}
