//! Black-box tests of real Gale processes.
