//! Scores at their times, and the products of those that are near each other in one series.
//!
//! Under Bartlett's weights, those are the products of the scores' totals over every window of
//! `lags + 1` times, over that length. So their cost doesn't grow with the lags.

use std::ops::Range;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::level_scores::{LevelTerms, Neighbours, SummedByLevel};
use super::products::ScoreProducts;
use super::score_rows::ScoreRows;
use crate::error::{Result, require_memory, reserve};
use crate::kernels::{PaddedRows, Triangle, Workers, chunks, vectorised};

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

    /// The sum over every two rows of their scores' product, under Bartlett's weights. The terms by
    /// level get a `sign`.
    pub fn terms(
        &self,
        target: usize,
        sign: f64,
        split: &SummedByLevel,
        workers: &Workers,
    ) -> Result<ScoreProducts> {
        /// A job's rows outweigh its products, and its first window.
        const FEWEST_ROWS: usize = 4096;

        let size = self.rows.size;
        let job = FEWEST_ROWS.max(usize::try_from(self.lags).unwrap_or(usize::MAX));
        let of_job = |rows: Range<usize>| {
            let earlier = &self.stamps[..rows.start];
            let start =
                earlier.partition_point(|own| !self.stamps[rows.start].reaches(own, self.lags));
            let mut smoothed =
                PaddedRows::zeros(rows.end - start, if split.categories > 0 { size } else { 0 })?;
            let mut windows = Vec::new();
            reserve(&mut windows, (rows.len() + rows.end - start) * size)?;
            vectorised(
                #[inline(always)]
                || self.slide(start, rows.clone(), target, sign, &mut windows, &mut smoothed),
            );
            let windows = ArrayView2::from_shape((windows.len() / size, size), &windows);
            let products = split.products(
                windows.expect("it was sized so"),
                self.is_exact,
                &workers.serial(),
            )?;
            let of_levels = (split.categories > 0)
                .then(|| LevelTerms { rows: self.neighbours(start, rows, target, sign), smoothed });
            Ok((products, of_levels))
        };
        let mut terms =
            ScoreProducts { products: Triangle::zeros(size, size), of_levels: Vec::new() };
        workers.fold(chunks(self.stamps.len(), job), of_job, |(products, of_levels)| {
            terms.products.add(&products);
            terms.of_levels.extend(of_levels);
        })?;
        Ok(terms)
    }

    /// Writes the totals of the windows whose last row is among the `rows`, which reach back to `start`.
    /// Windows that hold the same rows are one, scaled so that its product counts for them all.
    ///
    /// Unless `smoothed` has no width, each row from `start` on gets there `sign` times its share of those that hold it.
    #[inline(always)]
    fn slide(
        &self,
        start: usize,
        rows: Range<usize>,
        target: usize,
        sign: f64,
        windows: &mut Vec<f64>,
        smoothed: &mut PaddedRows,
    ) {
        let Self { stamps, lags, .. } = self;
        let size = self.rows.size;
        let length = (lags + 1) as f64;
        let mut total = vec![0.0; size];
        // The windows so far. A row's own are what this gains between its arrival and its departure.
        let mut passed = vec![0.0; smoothed.width()];
        let mut first = start;
        for last in start..rows.end {
            let row = self.rows.row(last);
            add_scaled(&mut total, row.factors[target], row.centred);
            add_scaled(smoothed.row_mut(last - start), -sign, &passed);
            if last < rows.start {
                continue;
            }
            let next = stamps.get(last + 1).filter(|next| next.reaches(&stamps[last], *lags));
            let end = next.map_or(stamps[last].time + lags + 1, |next| next.time);
            let mut now = stamps[last].time;
            while now < end {
                let departure = stamps[first].time + lags + 1;
                let until = end.min(departure);
                let share = (until - now) as f64 / length;
                let scale = share.sqrt();
                windows.extend(total.iter().map(|sum| sum * scale));
                add_scaled(&mut passed, share, &total);
                now = until;
                if now == departure {
                    let row = self.rows.row(first);
                    add_scaled(&mut total, -row.factors[target], row.centred);
                    add_scaled(smoothed.row_mut(first - start), sign, &passed);
                    first += 1;
                }
            }
            if next.is_none() {
                // One series' rounding is not left to the next.
                total.fill(0.0);
                passed.fill(0.0);
            }
        }
        for i in first..rows.end {
            add_scaled(smoothed.row_mut(i - start), sign, &passed);
        }
    }

    /// The `rows`, after those from `start` on.
    fn neighbours(&self, start: usize, rows: Range<usize>, target: usize, sign: f64) -> Neighbours {
        let lags = self.lags;
        let all = start..rows.end;
        let mut times = vec![0];
        for pair in self.stamps[all.clone()].windows(2) {
            let step = if pair[1].reaches(&pair[0], lags) {
                pair[1].time - pair[0].time
            } else {
                lags + 1
            };
            times.push(times[times.len() - 1] + step);
        }
        let factors = all.clone().map(|i| self.rows.row(i).factors[target]).collect();
        Neighbours {
            sign,
            lags,
            first: rows.start - start,
            times,
            factors,
            levels: self.rows.levels(all),
        }
    }
}

/// Over the shorter of the two.
#[inline(always)]
fn add_scaled(sums: &mut [f64], factor: f64, terms: &[f64]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += factor * term;
    }
}
