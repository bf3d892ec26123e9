//! Reads, merges and compares measurements.
