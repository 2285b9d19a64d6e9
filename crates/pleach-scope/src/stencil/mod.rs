//! The questions that compilers of stencils ask: ordered accesses, extents and halos, merges, and vertical sections.

mod accesses;
mod block;
mod dimensions;
mod extents;
mod merge;
mod sections;
mod width;

pub use accesses::{Accesses, Offset, Offsets, Use};
pub use block::{Block, BlockLoop, Part};
pub use extents::{Extents, PerAxis};
pub use merge::{Conflict, Merge, Unmergeable};
pub use sections::{Section, Vertical};
pub use width::{AxisExtent, Width};
