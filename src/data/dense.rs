//! A dense table made of ndarray views: one for an array, or one per chunk of each frame column.

use std::ops::Range;

use ndarray::ArrayView2;

use crate::kernels::{Cell, Cells, ColumnsMut};

#[derive(Default)]
pub struct Dense<'a> {
    strips: Vec<Strip<'a>>,
}

/// Adjacent columns, as pieces stacked from top to bottom.
struct Strip<'a> {
    columns: Range<usize>,
    epsilon: f64,
    pieces: Vec<(Range<usize>, Box<dyn Cells + 'a>)>,
}

/// Where a range of the table's rows meets one piece.
pub(super) struct Overlap<'a> {
    pub cells: &'a dyn Cells,
    /// The rows, counted within the piece.
    pub rows: Range<usize>,
    /// How far into the requested range they start.
    pub offset: usize,
    pub columns: Range<usize>,
}

impl Strip<'_> {
    fn height(&self) -> usize {
        self.pieces.last().map_or(0, |(rows, _)| rows.end)
    }
}

impl<'a> Dense<'a> {
    /// Adds a view as new columns on the right or, with `below`, as more rows of the last ones.
    pub fn push<T: Cell>(&mut self, view: ArrayView2<'a, T>, below: bool) {
        let cells = Box::new(view);
        match self.strips.last_mut() {
            Some(strip) if below && strip.columns.len() == view.ncols() => {
                strip.epsilon = strip.epsilon.max(T::EPSILON);
                strip.pieces.push((strip.height()..strip.height() + view.nrows(), cells));
            }
            _ => {
                let columns = self.shape().1..self.shape().1 + view.ncols();
                let pieces = vec![(0..view.nrows(), cells as _)];
                self.strips.push(Strip { columns, epsilon: T::EPSILON, pieces });
            }
        }
    }

    pub(super) fn shape(&self) -> (usize, usize) {
        self.strips.last().map_or((0, 0), |strip| (strip.height(), strip.columns.end))
    }

    pub(super) fn heights(&self) -> impl Iterator<Item = usize> {
        self.strips.iter().map(Strip::height)
    }

    /// The values of a table that is one contiguous column of float64.
    pub(super) fn as_column(&self) -> Option<&[f64]> {
        let [Strip { columns, pieces, .. }] = &self.strips[..] else { return None };
        let [(_, cells)] = &pieces[..] else { return None };
        cells.as_floats().filter(|_| columns.len() == 1)
    }

    pub(super) fn epsilons(&self) -> Vec<f64> {
        self.strips.iter().flat_map(|strip| strip.columns.clone().map(|_| strip.epsilon)).collect()
    }

    #[inline(always)]
    pub(super) fn visit(&self, rows: Range<usize>, mut visit: impl FnMut(Overlap)) {
        for strip in &self.strips {
            strip.visit(&rows, &mut visit);
        }
    }

    pub(super) fn read(
        &self,
        rows: Range<usize>,
        first: usize,
        origin: &[f64],
        mut out: ColumnsMut,
    ) {
        let last = first + origin.len();
        let skipped = self.strips.partition_point(|strip| strip.columns.end <= first);
        for strip in self.strips[skipped..].iter().take_while(|strip| strip.columns.start < last) {
            let (start, end) = (strip.columns.start.max(first), strip.columns.end.min(last));
            strip.visit(&rows, |part| {
                let out = out.at(part.offset, start - first);
                let origin = &origin[start - first..end - first];
                part.cells.read(part.rows, start - part.columns.start, origin, out);
            });
        }
    }
}

impl Strip<'_> {
    #[inline(always)]
    fn visit(&self, rows: &Range<usize>, mut visit: impl FnMut(Overlap)) {
        let skipped = self.pieces.partition_point(|(span, _)| span.end <= rows.start);
        for (span, cells) in &self.pieces[skipped..] {
            if span.start >= rows.end {
                break;
            }
            let (start, end) = (span.start.max(rows.start), span.end.min(rows.end));
            visit(Overlap {
                cells: cells.as_ref(),
                rows: start - span.start..end - span.start,
                offset: start - rows.start,
                columns: self.columns.clone(),
            });
        }
    }
}
