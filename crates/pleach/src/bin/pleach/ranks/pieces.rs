//! Passes a whole array between a file and the ranks' blocks, a piece at a time, so that no rank holds all of it.

use crate::run::Summary;
use pleach::Tensor;
use pleach::ranks::{Share, World};
use pleach_kernel::Array;
use std::ops::Range;

/// The elements of an array that pass between a file and the ranks at a time.
pub const PIECE: usize = 1 << 17;

pub type Pieces = Box<dyn Iterator<Item = (usize, usize)>>;

/// The position and the length of each piece of an array.
pub fn pieces(shape: &[usize], length: usize) -> Pieces {
    let count = shape.iter().fold(1, |count: usize, &length| count.saturating_mul(length));
    Box::new((0..count).step_by(length).map(move |first| (first, length.min(count - first))))
}

/// A written array, as the pieces that all ranks put together.
pub struct Output<'a> {
    pub world: &'a World,
    pub array: &'a Array,
    pub whole: Vec<usize>,
    pub share: &'a Share,
    pub tensor: &'a Tensor,
    pub pieces: Pieces,
    pub summary: Option<Summary>,
}

impl Iterator for Output<'_> {
    type Item = Tensor;

    fn next(&mut self) -> Option<Tensor> {
        let (first, count) = self.pieces.next()?;
        let mut piece = Tensor::zeros(self.array, &[count]).expect("a piece is small");
        if let Some(wanted) = &self.share.owned {
            let boxes = Boxes { whole: &self.whole, held: &self.share.held, wanted, size: self.array.ty.size() };
            let copy = |far: Range<usize>, near: Range<usize>| {
                piece.bytes_mut()[far].copy_from_slice(&self.tensor.bytes()[near])
            };
            boxes.runs(first..first + count, false, copy);
        }
        self.world.merge(piece.bytes_mut());
        self.summary.iter_mut().for_each(|summary| summary.extend(&piece));
        Some(piece)
    }
}

/// A whole array, the box of it that a rank holds, and the box inside that which is to be copied.
pub struct Boxes<'a> {
    pub whole: &'a [usize],
    pub held: &'a [Range<i64>],
    pub wanted: &'a [Range<i64>],
    /// The bytes of an element.
    pub size: usize,
}

impl Boxes<'_> {
    /// Copies what is wanted of a piece, whose first element has this position, into the rank's array.
    pub fn take(&self, first: usize, piece: &[u8], is_fortran: bool, tensor: &mut Tensor) {
        let elements = first..first + piece.len() / self.size;
        self.runs(elements, is_fortran, |far, near| tensor.bytes_mut()[near].copy_from_slice(&piece[far]));
    }

    /// Visits the wanted runs of a piece of the whole array, as bytes of that piece and of the rank's row-major array.
    fn runs(&self, piece: Range<usize>, is_fortran: bool, mut visit: impl FnMut(Range<usize>, Range<usize>)) {
        let mut indices = vec![0; self.whole.len()];
        let mut position = piece.start;
        while position < piece.end {
            let axes = (0..self.whole.len()).map(|axis| if is_fortran { axis } else { self.whole.len() - 1 - axis });
            axes.fold(position, |rest, axis| {
                indices[axis] = (rest % self.whole[axis]) as i64;
                rest / self.whole[axis]
            });
            // A run ends where its row does, or enters or leaves the box.
            let ends = self.wanted.last().zip(self.whole.last()).zip(indices.last()).filter(|_| !is_fortran);
            let count = ends.and_then(|((wanted, &length), &index)| {
                [wanted.start, wanted.end, length as i64]
                    .into_iter()
                    .filter(|&end| end > index)
                    .map(|end| (end - index) as usize)
                    .min()
            });
            let count = count.unwrap_or(1).min(piece.end - position);
            if self.wanted.iter().zip(&indices).all(|(range, index)| range.contains(index)) {
                let near = self
                    .held
                    .iter()
                    .zip(&indices)
                    .fold(0, |near, (held, index)| near * (held.end - held.start) + index - held.start);
                let bytes = |first: usize| first * self.size..(first + count) * self.size;
                visit(bytes(position - piece.start), bytes(near as usize));
            }
            position += count;
        }
    }
}
