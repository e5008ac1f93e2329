//! A dense table made of ndarray views: one for an array, or one per chunk of each frame column.

use std::ops::Range;

use ndarray::ArrayView2;

use crate::kernels::{Cell, Cells, ColumnsMut, Precision, Prefetch};

#[derive(Default)]
pub struct Dense<'a> {
    /// A category that has no columns still has its strip, through which its gaps reach the rows' sums.
    strips: Vec<Strip<'a>>,
    /// The rows that it has while it has no strips.
    bare_height: usize,
}

/// Adjacent columns, as pieces stacked from top to bottom.
struct Strip<'a> {
    columns: Range<usize>,
    precision: Precision,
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
                strip.precision = strip.precision.or(Precision::of::<T>());
                strip.pieces.push((strip.height()..strip.height() + view.nrows(), cells));
            }
            _ => {
                let columns = self.shape().1..self.shape().1 + view.ncols();
                let pieces = vec![(0..view.nrows(), cells as _)];
                self.strips.push(Strip { columns, precision: Precision::of::<T>(), pieces });
            }
        }
    }

    pub(super) fn shape(&self) -> (usize, usize) {
        self.strips
            .last()
            .map_or((self.bare_height, 0), |strip| (strip.height(), strip.columns.end))
    }

    pub(super) fn heights(&self) -> impl Iterator<Item = usize> {
        self.strips.iter().map(Strip::height)
    }

    /// A view of each strip, if all are float64 and in one piece.
    pub(super) fn as_floats(&self) -> Option<Vec<ArrayView2<'_, f64>>> {
        let views = self.strips.iter().map(|strip| match &strip.pieces[..] {
            [(_, cells)] => cells.as_floats(),
            _ => None,
        });
        views.collect()
    }

    fn strip_of(&self, column: usize) -> &Strip<'a> {
        &self.strips[self.strips.partition_point(|strip| strip.columns.end <= column)]
    }

    pub(super) fn precision(&self, column: usize) -> Precision {
        self.strip_of(column).precision
    }

    pub(super) fn low_word(&self, row: usize, column: usize) -> f64 {
        let mut low = 0.0;
        self.strip_of(column).visit(&(row..row + 1), |part| {
            low = part.cells.low_word(part.rows.start, column - part.columns.start);
        });
        low
    }

    /// Only if it is a view by itself, or its neighbours would come too.
    pub(super) fn prefetch_column(&self, rows: Range<usize>, column: usize, ahead: &mut Prefetch) {
        let strip = self.strip_of(column);
        if strip.columns.len() == 1 {
            strip.visit(&rows, |part| part.cells.prefetch(part.rows, ahead));
        }
    }

    /// Those of some rows, if one piece holds them as codes.
    pub(super) fn as_codes(&self, rows: Range<usize>, column: usize) -> Option<&[u32]> {
        let pieces = &self.strip_of(column).pieces;
        let (span, cells) = pieces.get(pieces.partition_point(|(own, _)| own.end <= rows.start))?;
        cells.as_codes()?.get(rows.start - span.start..rows.end - span.start)
    }

    /// A view of some columns.
    pub(super) fn of_columns(&self, columns: &[usize]) -> Dense<'_> {
        let mut view = Dense::default();
        for run in columns.chunk_by(|&a, &b| b == a + 1) {
            view.push_columns_of(self, run[0]..run[0] + run.len());
        }
        view
    }

    /// Adds views of another table's columns on the right.
    pub(super) fn push_columns_of(&mut self, other: &'a Dense, mut columns: Range<usize>) {
        while !columns.is_empty() {
            let strip = other.strip_of(columns.start);
            let start = self.shape().1;
            let within = columns.start - strip.columns.start
                ..columns.end.min(strip.columns.end) - strip.columns.start;
            let pieces = strip
                .pieces
                .iter()
                .map(|(rows, cells)| (rows.clone(), cells.of_columns(within.clone())));
            self.strips.push(Strip {
                columns: start..start + within.len(),
                precision: strip.precision,
                pieces: pieces.collect(),
            });
            columns.start += within.len();
        }
    }

    /// Adds columns on the right.
    pub(super) fn push_cells(
        &mut self,
        cells: Box<dyn Cells + 'a>,
        (rows, width): (usize, usize),
        precision: Precision,
    ) {
        let columns = self.shape().1..self.shape().1 + width;
        self.strips.push(Strip { columns, precision, pieces: vec![(0..rows, cells)] });
    }

    /// With rows, but no columns yet.
    pub(super) fn of_height(rows: usize) -> Self {
        Self { strips: Vec::new(), bare_height: rows }
    }

    /// Reads every column of some rows.
    pub(super) fn read_picked(&self, picked: &[usize], origin: &[f64], mut out: ColumnsMut) {
        if let Some(&first) = picked.first()
            && picked.iter().copied().eq(first..first + picked.len())
        {
            return self.read(first..first + picked.len(), 0, &origin[..self.shape().1], out);
        }
        for Strip { columns, pieces, .. } in &self.strips {
            let mut done = 0;
            while let Some(&first) = picked.get(done) {
                let (span, cells) = &pieces[pieces.partition_point(|(span, _)| span.end <= first)];
                let rows = &picked[done..];
                let rows = &rows[..rows.iter().take_while(|row| span.contains(row)).count()];
                let out = out.at(done, columns.start);
                cells.read_picked(rows, span.start, &origin[columns.clone()], out);
                done += rows.len();
            }
        }
    }

    /// `out` becomes as long as the row.
    #[inline(always)]
    pub(super) fn read_row(&self, row: usize, out: &mut Vec<f64>) {
        out.resize(self.shape().1, 0.0);
        self.visit(row..row + 1, |part| {
            part.cells.read_row(part.rows.start, &mut out[part.columns]);
        });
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
            let start = strip.columns.start.max(first);
            let end = strip.columns.end.min(last);
            if start == end {
                continue;
            }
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
            let start = span.start.max(rows.start);
            let end = span.end.min(rows.end);
            visit(Overlap {
                cells: cells.as_ref(),
                rows: start - span.start..end - span.start,
                offset: start - rows.start,
                columns: self.columns.clone(),
            });
        }
    }
}
