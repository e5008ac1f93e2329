//! The estimates of one job's fits, with a column for every level.

use std::ops::Range;

use super::ambiguity::Ambiguity;
use super::columns::SharedColumns;
use crate::error::{Result, reserve};

/// In an anchor, the effect of a level that the fit has no row of. NaN is one that its rows can't tell.
pub const LACKING: f64 = f64::INFINITY;

/// What a warning may have to say of a fit.
#[derive(Clone, Copy)]
pub enum Flaw {
    Unidentified = 1,
    NoBaseline = 2,
    Unconverged = 4,
}

#[derive(Clone, Copy)]
pub struct Head {
    /// Its place among all the fits.
    pub fit: usize,
    pub rows: u64,
    /// A bit for each `Flaw`.
    pub flaws: u8,
    /// Counted from 1, if it has one.
    ambiguity: u32,
}

pub struct Solved {
    /// The columns, and the intercept.
    size: usize,
    heads: Vec<Head>,
    values: Vec<f64>,
    ambiguities: Vec<Vec<f64>>,
}

pub struct Record<Values, Value> {
    /// These two have the intercept first. A fit's own first level stands in as its baseline, with 0.
    pub coef: Values,
    pub std_err: Values,
    /// A point to predict from, and then the prediction there. A solver gives each level its share
    /// of the weight, which `settle` turns into its effect beside the mean one.
    pub anchor: Values,
    pub r2: Value,
}

pub type Draft<'a> = Record<&'a mut [f64], &'a mut f64>;

fn draft(values: &mut [f64], size: usize) -> Draft<'_> {
    let (coef, rest) = values.split_at_mut(size);
    let (std_err, rest) = rest.split_at_mut(size);
    let (anchor, rest) = rest.split_at_mut(size);
    Record { coef, std_err, anchor, r2: &mut rest[0] }
}

impl Draft<'_> {
    /// The entries count the intercept.
    pub fn forget(&mut self, entries: Range<usize>) {
        self.coef[entries.clone()].fill(f64::NAN);
        self.std_err[entries].fill(f64::NAN);
    }
}

impl Solved {
    /// There will be about so many `fits`.
    pub fn new(columns: &SharedColumns, fits: usize) -> Result<Self> {
        let mut solved = Self {
            size: columns.width + 1,
            heads: Vec::new(),
            values: Vec::new(),
            ambiguities: Vec::new(),
        };
        let floats = fits.saturating_mul(solved.stride());
        reserve(&mut solved.heads, fits)?;
        reserve(&mut solved.values, floats)?;
        Ok(solved)
    }

    fn stride(&self) -> usize {
        3 * self.size + 1
    }

    pub fn len(&self) -> usize {
        self.heads.len()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> (Head, Record<&[f64], &f64>) {
        let values = &self.values[index * self.stride()..][..self.stride()];
        let (coef, rest) = values.split_at(self.size);
        let (std_err, rest) = rest.split_at(self.size);
        let (anchor, rest) = rest.split_at(self.size);
        (self.heads[index], Record { coef, std_err, anchor, r2: &rest[0] })
    }

    /// Adds a fit that is all NaN, to be filled in.
    #[inline]
    pub fn push(&mut self, fit: usize, rows: u64) -> Draft<'_> {
        let start = self.values.len();
        self.heads.push(Head { fit, rows, flaws: 0, ambiguity: 0 });
        self.values.resize(start + self.stride(), f64::NAN);
        self.last()
    }

    #[inline]
    pub fn last(&mut self) -> Draft<'_> {
        let start = self.values.len() - self.stride();
        draft(&mut self.values[start..], self.size)
    }

    pub fn clear(&mut self) {
        self.heads.clear();
        self.values.clear();
        self.ambiguities.clear();
    }

    /// Marks the last fit.
    pub fn flag(&mut self, flaw: Flaw) {
        if let Some(head) = self.heads.last_mut() {
            head.flaws |= flaw as u8;
        }
    }

    /// Gives the last fit the floats of an `Ambiguity`.
    pub fn leave_open(&mut self, ambiguity: Vec<f64>) -> Result<()> {
        reserve(&mut self.ambiguities, 1)?;
        self.ambiguities.push(ambiguity);
        if let Some(head) = self.heads.last_mut() {
            head.ambiguity = self.ambiguities.len().try_into().unwrap_or(0);
        }
        Ok(())
    }

    #[inline]
    pub fn ambiguity(&self, head: Head) -> Option<&[f64]> {
        Some(&self.ambiguities[head.ambiguity.checked_sub(1)? as usize])
    }

    /// Makes each level's coefficient mean the same in every fit. If it `needs_rows`, a fit with
    /// fewer than its own levels' parameters is forgotten.
    pub fn settle(&mut self, columns: &SharedColumns, needs_rows: bool) {
        if columns.categories.is_empty() {
            return;
        }
        let stride = self.stride();
        for (head, values) in self.heads.iter_mut().zip(self.values.chunks_exact_mut(stride)) {
            let mut own = draft(values, self.size);
            let levels = columns.levels().filter(|&j| own.anchor[j] > 0.0).count();
            if levels == 0 {
                continue;
            }
            if needs_rows && head.rows < columns.parameters(levels) as u64 {
                values.fill(f64::NAN);
                head.flaws = 0;
                continue;
            }
            let ambiguity =
                head.ambiguity.checked_sub(1).map(|own| &self.ambiguities[own as usize]);
            let coef = ambiguity.map_or(&own.coef[1..], |own| Ambiguity::view(own).coef);
            for category in &columns.categories {
                let shares = &mut own.anchor[category.columns.clone()];
                let effects = &coef[category.columns.clone()];
                let present = shares.iter().zip(effects).filter(|&(&share, _)| share > 0.0);
                let mean: f64 = present.map(|(share, effect)| share * effect).sum();
                for (share, effect) in shares.iter_mut().zip(effects) {
                    *share = if *share > 0.0 { effect - mean } else { LACKING };
                }
                // A gap where the fit had none gets the mean effect.
                if let Some(last @ &mut LACKING) =
                    shares.last_mut().filter(|_| category.has_gap_level)
                {
                    *last = 0.0;
                }
            }
            let entries = |columns: &Range<usize>| columns.start + 1..columns.end + 1;
            for category in columns.categories.iter().filter(|own| own.has_baseline) {
                if own.anchor[category.columns.start] == LACKING {
                    own.forget(entries(&category.columns));
                    own.forget(if columns.has_intercept {
                        0..1
                    } else {
                        entries(&columns.stand_in)
                    });
                    head.flaws |= if category.is_effect { 0 } else { Flaw::NoBaseline as u8 };
                }
            }
        }
    }
}
