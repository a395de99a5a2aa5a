//! How a scan's rows are spread over partitions.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Over this many partitions, in any order.
    Parallel(usize),
    /// In one partition, in segment and row order, decoding this many segments, or runs
    /// of small ones, at a time.
    Ordered(usize),
}
