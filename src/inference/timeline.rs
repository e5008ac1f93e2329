//! Scores at their times, and the products of those that are near each other in one series.
//!
//! Under Bartlett's weights, those are the products of the scores' totals over every window of
//! `lags + 1` times, over that length. So their cost doesn't grow with the lags.

use std::ops::Range;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::level_products::LevelProducts;
use super::score_rows::ScoreRows;
use crate::error::{Result, require_memory, reserve};
use crate::kernels::{Triangle, Workers, chunks};
use crate::state::raw_products;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stamp {
    pub series: u32,
    pub time: u64,
    /// How many times just after this one had rows that are no longer kept.
    pub skipped: u64,
}

impl Stamp {
    /// The first time that it doesn't answer for.
    fn end(&self) -> u64 {
        self.time + self.skipped + 1
    }

    /// Whether an earlier row is in its series, and at most so many times before it.
    fn reaches(&self, earlier: &Self, lags: u64) -> bool {
        self.series == earlier.series && self.time <= earlier.time + lags
    }
}

/// All but `sort` and `extend` need the rows in order, by series and then by time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Timeline {
    pub lags: u64,
    pub is_exact: bool,
    pub stamps: Vec<Stamp>,
    pub rows: ScoreRows,
}

impl Timeline {
    /// Adds more rows, each as much later as `delay` says for its series.
    pub fn extend(&mut self, more: &Self, delay: impl Fn(u32) -> u64) -> Result<()> {
        reserve(&mut self.stamps, more.stamps.len())?;
        let delayed = |own: &Stamp| Stamp { time: own.time + delay(own.series), ..*own };
        self.stamps.extend(more.stamps.iter().map(delayed));
        self.rows.extend(&more.rows)
    }

    pub fn picked(&self, rows: &[usize]) -> Result<Self> {
        require_memory(size_of::<Stamp>() * rows.len())?;
        let stamps = rows.iter().map(|&i| self.stamps[i]).collect();
        Ok(Self { stamps, rows: self.rows.picked(rows)?, ..*self })
    }

    pub fn sort(&mut self, workers: &Workers) -> Result<()> {
        if self.stamps.is_sorted_by_key(|own| (own.series, own.time)) {
            return Ok(());
        }
        require_memory(56 * self.stamps.len())?;
        let mut keys: Vec<_> =
            self.stamps.iter().enumerate().map(|(i, own)| (own.series, own.time, i)).collect();
        let order: Vec<_> = workers.opaque(200 * keys.len(), move || {
            #[allow(clippy::stable_sort_primitive)]
            // They come in sorted runs, which this one merges.
            keys.sort();
            keys.into_iter().map(|(.., i)| i).collect()
        })?;
        *self = self.picked(&order)?;
        Ok(())
    }

    /// A row whose series has another at its time.
    pub fn repeat(&self) -> Option<Stamp> {
        let repeats =
            |pair: &&[Stamp]| pair[0].series == pair[1].series && pair[1].time < pair[0].end();
        self.stamps.windows(2).find(repeats).map(|pair| pair[1])
    }

    /// The rows that others could still reach: those near either end of a run of consecutive times.
    /// `None` if that is all of them.
    pub fn ends(&self) -> Result<Option<Self>> {
        // Even with no lags, the ends show which times are taken.
        let reach = self.lags.max(1);
        let mut kept = Vec::new();
        let mut skipped = Vec::new();
        require_memory(32 * self.stamps.len())?;
        let mut first = 0;
        for run in self.stamps.chunk_by(|a, b| a.series == b.series && a.end() == b.time) {
            let inner = run[0].time + reach..run[run.len() - 1].end().saturating_sub(reach);
            for (i, stamp) in run.iter().enumerate() {
                match skipped.last_mut() {
                    Some(count) if inner.contains(&stamp.time) => *count += 1 + stamp.skipped,
                    _ => {
                        kept.push(first + i);
                        skipped.push(stamp.skipped);
                    }
                }
            }
            first += run.len();
        }
        if kept.len() == self.stamps.len() {
            return Ok(None);
        }
        let mut ends = self.picked(&kept)?;
        ends.stamps.iter_mut().zip(skipped).for_each(|(stamp, count)| stamp.skipped = count);
        Ok(Some(ends))
    }

    /// The sum over every two rows of their scores' product, under Bartlett's weights.
    pub fn products(&self, target: usize, workers: &Workers) -> Result<Triangle> {
        /// A job's rows outweigh its products, and its first window.
        const FEWEST_ROWS: usize = 4096;

        let size = self.rows.size;
        let job = FEWEST_ROWS.max(usize::try_from(self.lags).unwrap_or(usize::MAX));
        let of_job = |rows| {
            let windows = self.windows(rows, target)?;
            let shape = (windows.len() / size, size);
            let windows = ArrayView2::from_shape(shape, &windows).expect("it was sized so");
            raw_products(windows, self.is_exact, &workers.serial())
        };
        let mut products = Triangle::zeros(size, size);
        workers.fold(chunks(self.stamps.len(), job), of_job, |own| products.add(&own))?;
        Ok(products)
    }

    /// The totals of the windows whose last row is one of these. Windows that hold the same rows are
    /// one, scaled so that its product counts for them all.
    fn windows(&self, rows: Range<usize>, target: usize) -> Result<Vec<f64>> {
        let Self { stamps, lags, .. } = self;
        let add = |total: &mut [f64], i: usize, sign: f64| {
            let row = self.rows.row(i);
            let factor = sign * row.factors[target];
            total.iter_mut().zip(row.centred).for_each(|(sum, x)| *sum += factor * x);
        };
        let length = (lags + 1) as f64;
        let mut windows = Vec::new();
        let mut total = vec![0.0; self.rows.size];
        let mut first =
            stamps[..rows.start].partition_point(|own| !stamps[rows.start].reaches(own, *lags));
        (first..rows.start).for_each(|i| add(&mut total, i, 1.0));
        reserve(&mut windows, (rows.len() + rows.end - first) * total.len())?;
        for last in rows {
            add(&mut total, last, 1.0);
            let next = stamps.get(last + 1).filter(|next| next.reaches(&stamps[last], *lags));
            let end = next.map_or(stamps[last].time + lags + 1, |next| next.time);
            let mut now = stamps[last].time;
            while now < end {
                let departure = stamps[first].time + lags + 1;
                let until = end.min(departure);
                let scale = ((until - now) as f64 / length).sqrt();
                windows.extend(total.iter().map(|sum| sum * scale));
                now = until;
                if now == departure {
                    add(&mut total, first, -1.0);
                    first += 1;
                }
            }
            if next.is_none() {
                // One series' rounding is not left to the next.
                total.fill(0.0);
            }
        }
        Ok(windows)
    }

    /// Adds `sign` times the same sum, for each target's listed levels.
    pub fn add_level_products(
        &self,
        sign: f64,
        levels: &mut [LevelProducts],
        workers: &Workers,
    ) -> Result<()> {
        /// Each costs a few nanoseconds for each column.
        const PAIRS_BETWEEN_CHECKS: u64 = 1 << 14;

        let mut pairs = 0;
        for (target, products) in levels.iter_mut().enumerate() {
            for (i, stamp) in self.stamps.iter().enumerate() {
                products.add_square(self.rows.row(i), target, sign);
                for j in (0..i).rev().take_while(|&j| stamp.reaches(&self.stamps[j], self.lags)) {
                    let lag = stamp.time - self.stamps[j].time;
                    let weight = 1.0 - lag as f64 / (self.lags + 1) as f64;
                    products.add_pair([self.rows.row(i), self.rows.row(j)], target, sign * weight);
                    pairs += 1;
                    if pairs % PAIRS_BETWEEN_CHECKS == 0 {
                        workers.check()?;
                    }
                }
            }
        }
        Ok(())
    }
}
