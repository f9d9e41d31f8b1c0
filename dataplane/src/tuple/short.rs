//! Hashes and copies short text with no branch on its length.
//!
//! Keys are mostly a few bytes long and of unpredictable length, so the branches in a general hash or `memcpy`
//! are mispredicted about once a tuple, which costs more than all the rest of an emit.

use std::hint::select_unpredictable;

/// Text of 1 to 16 bytes, read as overlapping pieces that between them cover every byte.
#[derive(Clone, Copy)]
pub(crate) struct ShortText {
    length: usize,
    /// Zeros if it is shorter than four bytes.
    quads: [u32; 4],
    /// Its first, middle and last bytes.
    singles: [u8; 3],
}

impl ShortText {
    pub const LONGEST: usize = 16;

    /// Where the quads lie in `length` bytes, which are at least four.
    #[inline(always)]
    fn offsets(length: usize) -> [usize; 4] {
        let step = (length >> 3) << 2;
        [0, step, length - 4 - step, length - 4]
    }

    #[inline(always)]
    pub fn read(text: &str) -> Option<Self> {
        let (bytes, length) = (text.as_bytes(), text.len());
        if !(1..=Self::LONGEST).contains(&length) {
            return None;
        }
        let wide = select_unpredictable(length >= 4, bytes, &[0; 4]);
        let quad = |at: usize| wide.get(at..)?.first_chunk().copied().map(u32::from_le_bytes);
        let [a, b, c, d] = Self::offsets(wide.len());
        let singles = [bytes[0], bytes[length / 2], bytes[length - 1]];
        Some(Self { length, quads: [quad(a)?, quad(b)?, quad(c)?, quad(d)?], singles })
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.length
    }

    #[inline(always)]
    pub fn hash(self) -> u64 {
        let ([a, b, c, d], [first, middle, last]) = (self.quads, self.singles);
        let fold = |x: u64, y: u64| {
            let product = u128::from(x) * u128::from(y);
            product as u64 ^ (product >> 64) as u64
        };
        let low = u64::from(a) | u64::from(d) << 32;
        let high = u64::from(b) | u64::from(c) << 32;
        let rest = u64::from(first) | u64::from(middle) << 8 | u64::from(last) << 16 | (self.length as u64) << 24;
        fold(fold(low ^ 0xa076_1d64_78bd_642f, high ^ 0xe703_7ed1_a0b4_28db) ^ rest, 0x9e37_79b9_7f4a_7c15)
            .wrapping_mul(0xd6e8_feb8_6659_fd93)
    }

    /// Writes the text at the start of `out`. What follows it there is undefined.
    #[inline(always)]
    pub fn write(self, out: &mut [u8; Self::LONGEST]) {
        for (quad, at) in self.quads.into_iter().zip(Self::offsets(self.length.max(4))) {
            out[at..at + 4].copy_from_slice(&quad.to_le_bytes());
        }
        [out[0], out[self.length / 2], out[self.length - 1]] = self.singles;
    }
}
